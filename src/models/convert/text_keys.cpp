#include "models/convert/text_keys.h"

#include <algorithm>

#include "base/error.h"
#include "models/convert/llama_cpp_reads.h"
#include "models/convert/tokenizer_keys.h"
#include "models/convert/tokenizer_probes.h"
#include "text/chat/template.h"
#include "weights/checkpoint/json_settings.h"

namespace puna {
namespace {

std::string sample_prompt(const ChatTemplate& chat) {
  try {
    return chat.render(std::vector<Message>{{"user", "a"}, {"assistant", "b"}, {"user", "c"}})
        .bytes;
  } catch (const Error& error) {
    return error.what();
  }
}

void add_chat_templates(Metadata& gguf, const Path& folder, const ConversionNote& note) {
  const std::optional<ChatTemplate> chat = ChatTemplate::from_folder(folder);
  if (!chat) return;
  if (!chat->problem().empty()) fail("the chat template cannot be read: {}", chat->problem());
  gguf.set("tokenizer.chat_template", chat->source());
  if (chat->tool_source()) {
    gguf.set("tokenizer.chat_template.tool_use", *chat->tool_source());
    gguf.set("tokenizer.chat_templates", Metadata::Strings{"tool_use"});
  }
  if (sample_prompt(*chat) != sample_prompt(ChatTemplate::from_gguf(gguf).value())) {
    note("The chat template gives another prompt in this file, which names fewer special tokens.");
  }
}

void add_sampling(Metadata& gguf, const Path& file, const ConversionNote& note) {
  if (!is_present(file)) return;
  const Metadata config = read_json_settings(file);
  const std::string prefix = "general.sampling.";
  with_context(file.string(), [&] {
    for (const auto& [key, name] : {std::pair{"temp", "temperature"},
                                    {"top_p", "top_p"},
                                    {"min_p", "min_p"},
                                    {"penalty_repeat", "repetition_penalty"}}) {
      if (config.has(name)) gguf.set(prefix + key, in_single_precision(config.number(name)));
    }
    if (config.has("top_k")) {
      gguf.set(prefix + "top_k", std::clamp<int64_t>(config.integer("top_k"), 0, INT32_MAX));
    }
    if (config.find_flag("do_sample") == false) gguf.set(prefix + "temp", 0.0);
  });
  for (const char* name : {"typical_p", "presence_penalty", "frequency_penalty", "max_new_tokens",
                           "suppress_tokens", "stop_strings"}) {
    if (!config.has(name)) continue;
    note(fmt::format("The file does not keep {} from generation_config.json.", name));
  }
}

void note_llama_cpps_limits(const Metadata& gguf, const ConversionNote& note) {
  if (gguf.string("tokenizer.ggml.model") == "gpt2" &&
      gguf.find_flag("tokenizer.ggml.add_space_prefix") == true) {
    note("llama.cpp puts no space before a text, as this tokenizer does.");
  }
  if (std::ranges::any_of(gguf.strings("tokenizer.ggml.tokens"),
                          [](const std::string& text) { return text.find('\0') != text.npos; })) {
    note("llama.cpp may not load this file, since a token's spelling holds a zero byte.");
  }
}

}  // namespace

void add_text_keys(Metadata& gguf, const Path& folder, int vocabulary, bool reads_pairs,
                   const ConversionNote& note) {
  add_sampling(gguf, folder / "generation_config.json", note);
  if (std::ranges::none_of(
          std::array{"tokenizer.json", "tokenizer.model", "tekken.json", "vocab.json", "vocab.txt"},
          [&](const char* name) { return is_present(folder / name); })) {
    gguf.set("tokenizer.ggml.model", std::string("none"));
    note("The folder has no tokenizer, so the file takes only token ids.");
    return;
  }
  const Tokenizer original = Tokenizer::from_folder(folder);
  with_context(folder.string(), [&] {
    add_tokenizer_keys(gguf, folder, vocabulary);
    add_chat_templates(gguf, folder, note);
    compare_tokenizers(original, Tokenizer::from_gguf(gguf), reads_pairs, note);
  });
  note_llama_cpps_limits(gguf, note);
}

}  // namespace puna
