#include "runtime/load/text_parts.h"

#include <algorithm>

#include "base/error.h"
#include "weights/checkpoint/json_settings.h"

namespace puna {
namespace {

// For a model that says nothing about sampling. They are llama.cpp's, which users know.
SamplerSettings usual_sampling() {
  return {.temperature = 0.8, .top_k = 40, .top_p = 0.95, .min_p = 0.05};
}

struct SamplingKeys {
  std::string temperature, top_k, top_p, min_p, repeat_penalty;
  // Settings that Puna lacks, each with the value that switches it off.
  std::vector<std::pair<std::string, double>> unsupported;
};

int clamp_to_int(int64_t value) { return int(std::clamp<int64_t>(value, -1, INT32_MAX)); }

GenerationDefaults read_defaults(const Metadata& settings, const SamplingKeys& keys) {
  GenerationDefaults defaults;
  SamplerSettings& sampler = defaults.sampler;
  // An author who sets any of these has tuned them on transformers' defaults for the others.
  const bool is_tuned = settings.has(keys.temperature) || settings.has(keys.top_k) ||
                        settings.has(keys.top_p) || settings.has(keys.min_p);
  sampler = is_tuned ? SamplerSettings{.top_k = 50} : usual_sampling();
  sampler.temperature = settings.find_number(keys.temperature).value_or(sampler.temperature);
  sampler.top_k = clamp_to_int(settings.find_integer(keys.top_k).value_or(sampler.top_k));
  sampler.top_p = settings.find_number(keys.top_p).value_or(sampler.top_p);
  sampler.min_p = settings.find_number(keys.min_p).value_or(sampler.min_p);
  sampler.repeat_penalty = settings.find_number(keys.repeat_penalty).value_or(1);
  for (const auto& [key, off] : keys.unsupported) {
    if (settings.find_number(key).value_or(off) != off) defaults.unsupported.push_back(key);
  }
  return defaults;
}

void read_fields(const Metadata& settings, const std::string& prefix,
                 std::initializer_list<std::string_view> names, SamplerSettings& sampler) {
  SamplerValues values;
  for (const SamplerField& field : sampler_fields()) {
    if (std::ranges::count(names, field.name) == 0) continue;
    if (const auto value = settings.find_number(prefix + field.name)) {
      values.emplace_back(&field, std::clamp<double>(*value, INT32_MIN, INT32_MAX));
    }
  }
  sampler = overridden(sampler, values);
}

GenerationDefaults gguf_defaults(const Metadata& metadata) {
  const std::string prefix = "general.sampling.";
  GenerationDefaults defaults = read_defaults(metadata, {prefix + "temp",
                                                         prefix + "top_k",
                                                         prefix + "top_p",
                                                         prefix + "min_p",
                                                         prefix + "penalty_repeat",
                                                         {}});
  SamplerSettings& sampler = defaults.sampler;
  sampler.repeat_last_n =
      clamp_to_int(metadata.find_integer(prefix + "penalty_last_n").value_or(-1));
  read_fields(metadata, prefix,
              {"xtc_probability", "xtc_threshold", "mirostat", "mirostat_tau", "mirostat_eta"},
              sampler);
  if (const auto names = metadata.find_string(prefix + "sequence")) {
    try {
      sampler.order = sampler_order(*names);
    } catch (const Error&) {
      defaults.unsupported.push_back(prefix + "sequence");
    }
  }
  return defaults;
}

GenerationDefaults folder_defaults(const Metadata& config) {
  GenerationDefaults defaults = read_defaults(config, {"temperature",
                                                       "top_k",
                                                       "top_p",
                                                       "min_p",
                                                       "repetition_penalty",
                                                       {{"epsilon_cutoff", 0},
                                                        {"eta_cutoff", 0},
                                                        {"num_beams", 1},
                                                        {"no_repeat_ngram_size", 0},
                                                        {"min_new_tokens", 0},
                                                        {"min_length", 0}}});
  read_fields(config, "", {"typical_p", "presence_penalty", "frequency_penalty"}, defaults.sampler);
  if (!config.find_flag("do_sample").value_or(true)) defaults.sampler.temperature = 0;
  if (const auto most = config.find_integer("max_new_tokens")) {
    defaults.max_tokens = clamp_to_int(*most);
  }
  if (config.has("suppress_tokens")) {
    for (const int64_t token : config.integers("suppress_tokens")) {
      defaults.sampler.banned.push_back(clamp_to_int(token));
    }
  }
  if (config.has("stop_strings")) {
    const Metadata::Value& stops = config.entries().at("stop_strings");
    if (const auto* one = std::get_if<std::string>(&stops)) defaults.stops = {*one};
    if (const auto* many = std::get_if<Metadata::Strings>(&stops)) defaults.stops = *many;
  }
  for (const char* key : {"bad_words_ids", "begin_suppress_tokens", "sequence_bias",
                          "forced_bos_token_id", "forced_eos_token_id"}) {
    if (config.has(key)) defaults.unsupported.emplace_back(key);
  }
  return defaults;
}

}  // namespace

Tokenizer load_tokenizer(const Checkpoint& checkpoint, std::string_view family) {
  if (checkpoint.is_folder && !family.empty()) {
    fail("--tokenizer-pre is for GGUF files; a folder's tokenizer.json says it all");
  }
  if (checkpoint.is_folder) return Tokenizer::from_folder(checkpoint.path);
  return with_context(checkpoint.path.string(),
                      [&] { return Tokenizer::from_gguf(checkpoint.metadata, family); });
}

std::optional<ChatTemplate> load_chat_template(const Checkpoint& checkpoint, const Path& file) {
  if (checkpoint.is_folder) {
    return file.empty() ? ChatTemplate::from_folder(checkpoint.path)
                        : ChatTemplate::from_file(file, checkpoint.path);
  }
  return file.empty() ? ChatTemplate::from_gguf(checkpoint.metadata)
                      : ChatTemplate::from_file(file, checkpoint.metadata);
}

ChatTemplate built_in_chat_template(std::string_view name, const Tokenizer& tokenizer) {
  const std::vector<Token> ends = tokenizer.encode("");
  const bool adds_bos = !ends.empty() && ends.front() == tokenizer.bos();
  return ChatTemplate::built_in(name, std::string(adds_bos ? tokenizer.piece(ends.front()) : ""));
}

std::optional<std::string> left_out_notice(const Tokenizer& tokenizer, std::string_view text) {
  std::string list;
  for (const uint8_t byte : tokenizer.bytes_left_out(text)) list += fmt::format(" {:02X}", byte);
  if (list.empty()) return std::nullopt;
  return "The model has no token for these bytes of the text, so they are left out:" + list;
}

GenerationDefaults load_generation_defaults(const Checkpoint& checkpoint) {
  if (!checkpoint.is_folder) {
    return with_context(checkpoint.path.string(),
                        [&] { return gguf_defaults(checkpoint.metadata); });
  }
  const Path path = checkpoint.path / "generation_config.json";
  if (!exists(symlink_status(path))) return {usual_sampling()};
  const Metadata config = read_json_settings(path);
  return with_context(path.string(), [&] { return folder_defaults(config); });
}

}  // namespace puna
