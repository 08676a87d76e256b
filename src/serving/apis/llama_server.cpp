#include <cstring>

#include "serving/apis/infill.h"
#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"
#include "text/tokenizer/id_list.h"

namespace puna::serving::llama {
namespace {

constexpr size_t kMostResponseFields = 256;
// A token of /tokenize, in the response's JSON and in its text.
constexpr uint64_t kBytesPerId = 32;
constexpr uint64_t kBytesPerIdWithPiece = 320;

// n_indent and t_max_predict_ms, which editors send. The reply ends at a line that is indented too
// little or, once it has taken too long, at the end of a line.
struct LineLimits {
  std::optional<size_t> operator()(std::string_view text) {
    if (!start) start = Clock::now();
    const bool is_late = seconds > 0 && seconds_since(*start) > seconds;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '\n' && is_late) return i + 1;
      const bool is_space = text[i] == ' ' || text[i] == '\t' || text[i] == '\r';
      if (!is_space && text[i] != '\n' && indent >= 0 && indent < least_indent) return i;
      indent = text[i] == '\n' ? 0 : is_space && indent >= 0 ? indent + 1 : -1;
    }
    return std::nullopt;
  }

  int least_indent;
  double seconds;
  int indent = -1;  // of this line so far; -1 after its first word, and on the first line
  std::optional<Clock::time_point> start = {};
};

// Reads what /completion and /infill share, and writes their response.
class Translator {
 public:
  explicit Translator(ApiRequest& api) : request(api.new_completion()), api_(api) {
    Fields& fields = api.fields();
    GenerateOptions& options = request.options;
    use_llama_defaults(request);
    read_sampling(fields, request);
    if (const OrderedJson* seed = fields.find("seed"); seed != nullptr && *seed == kAnySeed) {
      options.sampler.seed = random_seed();
    }
    read_max_tokens(fields, request, {"n_predict", "max_tokens"}, -2);
    request.constrain(read_constraint(fields));
    options.choices = std::max(fields.integer("n_cmpl", 1, kMostChoicesOfPrompt).value_or(1),
                               fields.integer("n", 1, kMostChoicesOfPrompt).value_or(1));
    const bool after_sampling = fields.flag("post_sampling_probs").value_or(false);
    if (const auto count = fields.integer("n_probs", 0, kMostAlternatives); count > 0) {
      options.scores = {.alternatives = *count, .after_sampling = after_sampling};
    }
    options.find_cut = LineLimits{fields.integer("n_indent", 0).value_or(0),
                                  fields.number("t_max_predict_ms", -1, 1e12).value_or(0) / 1000};
    api.read_stream();
    if (!api_.streams) request.max_logprobs = kMostLogprobs;
    returns_tokens_ = fields.flag("return_tokens").value_or(false);
    times_each_token_ = fields.flag("timings_per_token").value_or(false);
    chosen_fields_ = fields.texts("response_fields").value_or(chosen_fields_);
    if (chosen_fields_.size() > kMostResponseFields) {
      fields.refuse("response_fields", fmt::format("may have up to {} names", kMostResponseFields));
    }
  }

  OrderedJson answer() {
    const auto completion = api_.start(request);
    while (const std::optional<Event> event = api_.next_event(*completion)) {
      if (!api_.streams) continue;
      OrderedJson part = part_json(*event);
      if (times_each_token_) part["timings"] = timings_json(event->usage);
      api_.send_event(std::move(part));
      if (!event->finish) continue;
      api_.send_event(last_json({.choice = event->choice, .usage = event->usage},
                                completion->replies()[event->choice]));
    }
    if (api_.streams) return nullptr;
    OrderedJson all;
    for (const Event& reply : completion->replies()) {
      // Each choice repeats the prompt and the settings.
      api_.memory->hold_response_text(to_text(last_json({.choice = reply.choice}, reply)).size());
      all.push_back(last_json(reply, reply));
    }
    return std::move(all.size() == 1 ? all[0] : all);
  }

  CompletionRequest request;
  bool is_prompt_cut = false;

 private:
  OrderedJson part_json(const Event& event) const {
    OrderedJson part = {
        {"index", event.choice},
        {"content", event.text()},
        {"tokens", api_.streams || returns_tokens_ ? event.tokens : std::vector<Token>()},
        {"stop", false},
        {"id_slot", -1},
        {"tokens_predicted", event.usage.reply_tokens},
        {"tokens_evaluated", event.usage.prompt_tokens}};
    if (request.options.scores) {
      part["completion_probabilities"] = scores_json(request.model.tokenizer, event.scores,
                                                     request.options.scores->after_sampling);
    }
    return part;
  }

  OrderedJson last_json(const Event& event, const Event& reply) const {
    const bool met_word = reply.finish == Finish::stop_string;
    OrderedJson last = part_json(event);
    last.update({{"stop", true},
                 {"model", request.model.name},
                 {"generation_settings", settings_json(request.model, request.options)},
                 {"prompt", request.model.tokenizer.decode(
                                request.prompts[reply.choice / request.options.choices])},
                 {"has_new_line", reply.text().find('\n') != std::string::npos},
                 {"truncated", is_prompt_cut || reply.finish == Finish::context_full},
                 {"stop_type", is_cut(reply) ? "limit"
                               : met_word    ? "word"
                                             : "eos"},
                 {"stopping_word", met_word ? reply.detail : ""},
                 {"tokens_cached", reply.usage.cached_tokens},
                 {"timings", timings_json(reply.usage)}});
    if (chosen_fields_.empty()) return last;
    OrderedJson chosen = OrderedJson::object();
    for (const std::string& path : chosen_fields_) {
      const size_t slash = path.find('/');
      auto found = last.find(path.substr(0, slash));
      if (found == last.end()) continue;
      if (slash == std::string::npos) {
        chosen[path] = *found;
      } else if (found->contains(path.substr(slash + 1))) {
        chosen[path] = found->at(path.substr(slash + 1));
      }
    }
    return chosen;
  }

  ApiRequest& api_;
  bool returns_tokens_;
  bool times_each_token_;
  std::vector<std::string> chosen_fields_;
};

// The model's adapters with these scales or, if there are none, with their present defaults.
OrderedJson adapters_json(const ServedModel& model, std::vector<float> scales = {}) {
  const Plan& plan = model.recorded.plan;
  if (scales.empty()) scales = model.adapter_scales->get(plan);
  OrderedJson list = OrderedJson::array();
  for (size_t id = 0; id < scales.size(); ++id) {
    list.push_back({{"id", id}, {"path", plan.adapters[id].path}, {"scale", scales[id]}});
  }
  return list;
}

}  // namespace

OrderedJson settings_json(const ServedModel& model, const GenerateOptions& options) {
  const SamplerSettings& sampler = options.sampler;
  OrderedJson json = {{"n_ctx", model.context_size},
                      {"n_predict", options.max_tokens.value_or(-1)},
                      {"seed", sampler.seed},
                      {"stop", options.stops},
                      {"dry_sequence_breakers", sampler.dry_breakers},
                      {"lora", adapters_json(model, options.adapter_scales)},
                      {"samplers", OrderedJson::array()}};
  for (const SamplerStep& step : sampler.order) {
    const auto* kind = std::get_if<SamplerKind>(&step);
    json["samplers"].push_back(kind ? sampler_name(*kind) : "infill");
  }
  for (const SamplerField& field : sampler_fields()) {
    const double value = field.value_in(sampler);
    json[field.name] = field.is_whole() ? OrderedJson(int(value)) : OrderedJson(value);
  }
  return json;
}

OrderedJson default_settings_json(const ServedModel& model, const GenerateOptions& defaults) {
  OrderedJson json = settings_json(model, defaults);
  json["seed"] = model.seed.value_or(kAnySeed);
  return json;
}

OrderedJson completion(ApiRequest& api) {
  Translator translator(api);
  CompletionRequest& request = translator.request;
  for (const OrderedJson* prompt : list_prompts(api.fields(), "prompt")) {
    request.add_raw_prompt(encode_prompt(*prompt, request.model, api.fields(), "prompt"),
                           *prompt == "");
  }
  return translator.answer();
}

OrderedJson infill(ApiRequest& api) {
  Translator translator(api);
  translator.is_prompt_cut = read_infill_prompt(api, translator.request);
  return translator.answer();
}

OrderedJson tokenize(ApiRequest& api) {
  const Tokenizer& tokenizer = api.model({}).tokenizer;
  Fields& fields = api.fields();
  const std::vector<Token> tokens = tokenizer.encode(
      fields.required_text("content"),
      {fields.flag("add_special").value_or(false), fields.flag("parse_special").value_or(true)});
  const bool with_pieces = fields.flag("with_pieces").value_or(false);
  fields.end_without_reply();
  api.memory->hold_reply(tokens.size() * (with_pieces ? kBytesPerIdWithPiece : kBytesPerId));
  if (!with_pieces) {
    // `to_text` writes a binary value as it is, many times faster than a list of numbers.
    const std::string ids = join_ids(tokens, ",");
    std::vector<uint8_t> list(ids.size() + 2, '[');
    std::memcpy(&list[1], ids.data(), ids.size());
    list.back() = ']';
    return {{"tokens", OrderedJson::binary(std::move(list))}};
  }
  OrderedJson list = tokens;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view piece = tokenizer.piece(tokens[i]);
    list[i] = {{"id", tokens[i]},
               {"piece", is_utf8(piece) ? OrderedJson(piece) : token_bytes(tokenizer, tokens[i])}};
  }
  return {{"tokens", std::move(list)}};
}

OrderedJson detokenize(ApiRequest& api) {
  const ServedModel& model = api.model({});
  api.fields().get("tokens");
  const std::vector<Token> tokens = read_ids(api.fields(), "tokens", model);
  api.fields().end_without_reply();
  uint64_t bytes = 0;
  for (const Token token : tokens) bytes += model.tokenizer.piece(token).size();
  api.memory->hold_response_text(bytes);
  return {{"content", model.tokenizer.decode(tokens)}};
}

// /lora-adapters. Only a server with one model has any adapters.
OrderedJson adapters(ApiRequest& api) { return adapters_json(*api.catalog.models()[0]); }

OrderedJson set_adapters(ApiRequest& api) {
  const ServedModel& model = *api.catalog.models()[0];
  OrderedJson body;
  body["lora"] = api.body();
  if (!body["lora"].is_array()) fail("the body must be a list of ids and scales");
  Fields fields(body, "");
  std::vector<float> scales = read_adapter_scales(fields, model.recorded.plan);
  scales.resize(model.recorded.plan.adapters.size());
  model.adapter_scales->set(std::move(scales));
  return {{"success", true}};
}

}  // namespace puna::serving::llama
