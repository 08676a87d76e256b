// The sampling fields, which every API takes under llama-server's names.
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "models/adapters/adapter.h"
#include "serving/apis/reading.h"
#include "text/sampling/infill.h"

namespace puna::serving {
namespace {

constexpr size_t kMostStops = 256;
constexpr size_t kMostBiases = 65536;
constexpr size_t kMostSamplerBytes = 4096;  // an unknown name costs an exception

uint64_t read_seed(Fields& fields, uint64_t fallback) {
  const OrderedJson* seed = fields.find("seed");
  if (seed == nullptr) return fallback;
  if (seed->is_number_unsigned()) return seed->get<uint64_t>();
  if (seed->is_number_integer()) {
    return seed->get<int64_t>() == -1 ? random_seed() : uint64_t(seed->get<int64_t>());
  }
  // Past 2^53, a seed with a point or an exponent is not the number that was written.
  const double number = seed->is_number() ? seed->get<double>() : NAN;
  if (number != std::floor(number) || std::abs(number) > 0x1p53) {
    fields.refuse("seed", "must be a whole number of up to 64 bits");
  }
  return number == -1 ? random_seed() : uint64_t(int64_t(number));
}

// `what` is a token id, or a text that stands for all its tokens. A bias of `false` bans them.
void add_bias(CompletionRequest& request, const Fields& fields, const OrderedJson& what,
              const OrderedJson& bias) {
  const std::vector<Token> tokens =
      what.is_string() ? request.model.tokenizer.encode(what.get<std::string>(),
                                                        {.add_ends = false, .special = true})
                       : std::vector{read_id(what, request.model, fields, "logit_bias")};
  if (bias != false && !to_double(bias)) fields.refuse("logit_bias", "must give a number or false");
  SamplerSettings& sampler = request.options.sampler;
  if (sampler.biases.size() + sampler.banned.size() + tokens.size() > kMostBiases) {
    fields.refuse("logit_bias", fmt::format("may have up to {} tokens", kMostBiases));
  }
  for (const Token token : tokens) {
    if (const std::optional<double> amount = to_double(bias)) {
      sampler.biases.emplace_back(token, *amount);
    } else {
      sampler.banned.push_back(token);
    }
  }
}

void read_biases(CompletionRequest& request, Fields& fields) {
  const OrderedJson* biases = fields.find("logit_bias");
  if (biases == nullptr) return;
  for (const auto& item : biases->items()) {
    const OrderedJson& value = item.value();
    if (biases->is_object()) {
      const std::string& key = item.key();
      int64_t id = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
      const bool is_id = error == std::errc() && end == key.data() + key.size();
      add_bias(request, fields, is_id ? OrderedJson(id) : OrderedJson(key), value);
    } else if (value.is_array() && value.size() == 2) {
      add_bias(request, fields, value[0], value[1]);
    } else {
      fields.refuse("logit_bias", "must be an object, or a list of [token, bias] pairs");
    }
  }
}

// text-generation-webui's bans: a list of ids, or one text with commas between them.
void read_token_bans(CompletionRequest& request, Fields& fields, const std::string& key) {
  const OrderedJson& given = fields.get(key);
  const OrderedJson ids =
      given.is_string() ? parse_ordered_json("[" + given.get<std::string>() + "]", key) : given;
  for (const OrderedJson& id : ids)
    add_bias(request, fields, read_id(id, request.model, fields, key), false);
}

double read_sampler_value(Fields& fields, const SamplerField& field, const char* name) {
  // Where 0 is no value of a setting, as of repeat_penalty, clients send it to mean "off".
  if (!fields.is_strict() && field.lowest > 0 && fields.get(name) == 0) return field.value_in({});
  return field.is_whole() ? *fields.integer(name, int(field.lowest), int(field.highest))
                          : *fields.number(name, field.lowest, field.highest);
}

void add_samplers(Fields& fields, const std::string& names, SamplerSettings& sampler) {
  for (const std::string_view name : split_at(";", names)) {
    try {
      std::ranges::copy(sampler_order(name), std::back_inserter(sampler.order));
    } catch (const Error&) {
      if (fields.is_strict()) throw;
      fields.hint("samplers", fmt::format("has {}, a sampler that Puna lacks", quote(name)),
                  "left out");
    }
  }
}

void read_dry_breakers(Fields& fields, SamplerSettings& sampler) {
  constexpr const char* kKey = "dry_sequence_breakers";
  sampler.dry_breakers = fields.texts(kKey).value_or(sampler.dry_breakers);
  // SillyTavern may send the list as JSON in a string.
  const OrderedJson* given = fields.find(kKey);
  if (given == nullptr || !given->is_string() || !sampler.dry_breakers[0].starts_with("[\""))
    return;
  const OrderedJson parsed = {{kKey, parse_ordered_json(sampler.dry_breakers[0], kKey)}};
  sampler.dry_breakers = *Fields(parsed, "").texts(kKey);
}

}  // namespace

void use_llama_defaults(CompletionRequest& request) {
  SamplerSettings& sampler = request.options.sampler;
  sampler.seed = std::exchange(sampler, request.model.llama_sampler).seed;
}

void read_sampler_steps(Fields& fields, const Tokenizer* tokenizer, SamplerSettings& sampler) {
  SamplerValues values;
  for (const SamplerField& field : sampler_fields()) {
    // vLLM's clients call repeat_penalty repetition_penalty.
    const bool by_alias =
        field.name == std::string_view("repeat_penalty") && !fields.find(field.name);
    const char* name = by_alias ? "repetition_penalty" : field.name;
    if (fields.find(name)) values.emplace_back(&field, read_sampler_value(fields, field, name));
  }
  sampler = overridden(sampler, values);
  read_dry_breakers(fields, sampler);
  const auto names = fields.texts("samplers");
  if (!names) return;
  size_t bytes = 0;
  for (const std::string& name : *names) bytes += name.size() + 1;
  if (bytes > kMostSamplerBytes) {
    fields.refuse("samplers", fmt::format("may have up to {} bytes of names", kMostSamplerBytes));
  }
  sampler.order.clear();
  for (const std::string& name : *names) {
    if (name != "infill") {
      add_samplers(fields, name, sampler);
    } else if (tokenizer != nullptr) {
      sampler.order.emplace_back(infill_sampler(*tokenizer));
    } else {
      fail("the infill sampler needs a model");
    }
  }
}

void read_sampling(Fields& fields, CompletionRequest& request) {
  const ServedModel& model = request.model;
  GenerateOptions& options = request.options;
  SamplerSettings& sampler = options.sampler;
  read_sampler_steps(fields, &model.tokenizer, sampler);
  sampler.seed = read_seed(fields, sampler.seed);
  read_biases(request, fields);
  request.ignores_eos = fields.flag("ignore_eos").value_or(request.ignores_eos);
  for (const std::string& key : fields.spellings({"ignore_eos", "ban_eos_token"})) {
    request.ignores_eos |= *fields.flag(key);
  }
  for (const std::string& key : fields.spellings({"custom_token_bans"}))
    read_token_bans(request, fields, key);
  if (request.ignores_eos)
    std::ranges::copy(model.tokenizer.end_tokens(), std::back_inserter(sampler.banned));
  read_all_stops(fields, request);
  options.reuses_prefixes = fields.flag("cache_prompt").value_or(options.reuses_prefixes);
  if (const auto salt = fields.text("cache_salt")) options.owner += "/" + *salt;
  if (auto scales = read_adapter_scales(fields, model.recorded.plan); !scales.empty()) {
    options.adapter_scales = std::move(scales);
  }

  if (fields.find("repeat_penalty"))
    fields.hint_unless("repetition_penalty", sampler.repeat_penalty);
  for (const char* key : {"penalize_nl", "penalize_newline"}) {
    if (sampler.repeat_penalty != 1) fields.hint_unless(key, true);
    fields.accept({key});
  }
  if (fields.number("adaptive_target", -1e6, 1e6) >= 0) fields.hint_unless("adaptive_target", -1);
  fields.hint_unless("tfs_z", 1);
  // These tune how llama-server does its work, or what it drops when the context is full.
  fields.accept({"id_slot", "slot_id", "n_keep", "n_discard", "n_cache_reuse", "t_max_prompt_ms",
                 "sse_ping_interval", "return_progress", "backend_sampling", "verbose",
                 "adaptive_decay", "speculative", "speculative.n_max", "speculative.n_min",
                 "speculative.p_min"});
}

void read_extra_params(Fields& fields, CompletionRequest& request) {
  if (std::optional<Fields> extra = fields.object("extra_params")) {
    read_sampling(*extra, request);
    extra->end();
  }
}

void read_max_tokens(Fields& fields, CompletionRequest& request, Keys keys, int lowest) {
  for (auto key = std::rbegin(keys); key != std::rend(keys); ++key) {
    if (const std::optional<int> most = fields.integer(*key, lowest)) {
      request.options.max_tokens = *most < 0 ? std::nullopt : most;
      request.has_client_limit = *most >= 0;
    }
  }
  for (const std::string& key :
       fields.spellings({"max_tokens", "max_completion_tokens", "max_output_tokens",
                         "max_new_tokens", "max_tokens_to_sample", "n_predict", "num_predict"})) {
    const int most = *fields.integer(key, -2);
    if (most < 0 || (request.has_client_limit && request.options.max_tokens < most)) continue;
    request.options.max_tokens = most;
    request.has_client_limit = true;
  }
}

void read_all_stops(Fields& fields, CompletionRequest& request) {
  read_stops(fields, request, "stop");
  for (const std::string& key :
       fields.spellings({"stop_sequence", "stop_sequences", "stop_strings", "stopping_strings"})) {
    read_stops(fields, request, key);
  }
}

void read_stops(Fields& fields, CompletionRequest& request, std::string_view key) {
  for (const std::string& stop : fields.texts(key).value_or(std::vector<std::string>())) {
    if (stop.empty() || std::ranges::count(request.client_stops, stop) > 0) continue;
    if (request.client_stops.size() == kMostStops) {
      fields.refuse(key, fmt::format("may have up to {} strings", kMostStops));
    }
    request.client_stops.push_back(stop);
    request.options.stops.push_back(stop);
  }
}

std::vector<float> read_adapter_scales(Fields& fields, const Plan& plan) {
  std::vector<float> scales;
  std::set<int> seen;
  for (Fields& entry : fields.objects("lora")) {
    if (plan.adapters.empty()) {
      fields.refuse("lora", "names an adapter, but the server was started with no --lora");
    }
    for (const char* required : {"id", "scale"}) entry.get(required);
    const int id = *entry.integer("id", 0, int(plan.adapters.size()) - 1);
    if (!seen.insert(id).second) entry.refuse("id", "names an adapter a second time");
    scales.resize(plan.adapters.size());
    scales[id] = float(*entry.number("scale", -kMaxAdapterScale, kMaxAdapterScale));
    entry.accept({"path"});  // so that a listing can be sent back
    entry.end();
  }
  return scales;
}

}  // namespace puna::serving
