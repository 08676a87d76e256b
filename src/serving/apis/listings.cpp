// The routes that list and describe the served models. None of them loads a model.
#include "base/percent_coding.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"
namespace puna::serving {
namespace {

// Clients choose features by Ollama's version. This one has /v1/responses and /v1/messages.
constexpr const char* kOllamaVersion = "0.14.0";

std::string template_of(const ServedModel& model) {
  return model.prompter.chat_template() ? model.prompter.chat_template()->source() : "";
}

// Ollama's clients look in its Go template for the variables that show a capability, so a Jinja
// comment names those.
std::string ollama_template_of(const ServedModel& model) {
  if (model.ability() != Ability::completion) return template_of(model);
  std::string variables = model.prompter.chat_template() ? " .Tools" : "";
  if (model.tokenizer.infill_tokens().can_fill()) variables += " .Suffix";
  return variables.empty() ? "" : fmt::format("{{# Takes{} #}}{}", variables, template_of(model));
}

OrderedJson capabilities_of(const ServedModel& model) {
  OrderedJson list = OrderedJson::array({ability_name(model.ability())});
  if (model.ability() != Ability::completion) return list;
  if (model.tokenizer.infill_tokens().can_fill()) list.push_back("insert");
  if (!model.prompter.chat_template()) return list;
  list.push_back("tools");
  if (model.prompter.reasons()) list.push_back("thinking");
  return list;
}

// OpenAI's and Anthropic's clients use the same path, so it has the fields of both.
OrderedJson model_json(const ServedModel& model) {
  return {{"id", model.name},
          {"object", "model"},
          {"created", model.modified()},
          {"owned_by", "puna"},
          {"type", "model"},
          {"display_name", model.name},
          {"created_at", rfc3339(model.modified())},
          {"lifecycle", "active"},
          {"max_input_tokens", model.context_size},
          {"max_model_len", model.context_size},
          {"meta",
           {{"n_vocab", model.vocabulary()},
            {"n_ctx", model.context_size},
            {"n_ctx_train", model.recorded.context_length},
            {"n_embd", model.embedding_width()},
            {"n_params", model.parameters()},
            {"size", model.bytes()}}}};
}

OrderedJson details_of(const ServedModel& model) {
  const auto count = double(model.parameters());
  return {{"parent_model", ""},
          {"format", model.checkpoint.is_folder ? "safetensors" : "gguf"},
          {"family", model.recorded.architecture},
          {"families", OrderedJson::array({model.recorded.architecture})},
          {"parameter_size",
           count < 1e9 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.1f}B", count / 1e9)},
          {"quantization_level", model.main_type()}};
}

OrderedJson tag_of(const ServedModel& model) {
  return {{"name", model.name},
          {"model", model.name},
          {"modified_at", rfc3339(model.modified())},
          {"size", model.bytes()},
          {"digest", to_hex(digest_of(model.name)) +
                         to_hex(digest_of(fmt::format("{} {}", model.bytes(), model.modified())))},
          {"details", details_of(model)}};
}

}  // namespace

OrderedJson openai::models(ApiRequest& api) {
  constexpr std::string_view kOne = "/models/";
  const std::string_view path = path_of(api.url);
  if (const size_t at = path.find(kOne); at != std::string_view::npos && !path.ends_with(kOne)) {
    return model_json(api.catalog.find(percent_decoded(path.substr(at + kOne.size())), {}));
  }
  OrderedJson list;
  for (const auto& model : api.catalog.models()) {
    OrderedJson& entry = list.emplace_back(model_json(*model));
    // Anthropic's field of this name has another shape.
    if (!api.is_from_anthropic_client) entry["capabilities"] = capabilities_of(*model);
  }
  return {{"object", "list"},
          {"data", list},
          {"has_more", false},
          {"first_id", list.front()["id"]},
          {"last_id", list.back()["id"]}};
}

OrderedJson ollama::tags(ApiRequest& api) {
  OrderedJson list;
  for (const auto& model : api.catalog.models()) list.push_back(tag_of(*model));
  return {{"models", list}};
}

OrderedJson ollama::ps(ApiRequest& api) {
  OrderedJson list = OrderedJson::array();
  for (const auto& model : api.catalog.models()) {
    if (!api.catalog.is_loaded(*model)) continue;
    list.emplace_back(tag_of(*model))
        .update({{"size", model->context.memory - model->pool_bytes + model->counters->held_bytes},
                 {"size_vram", 0},
                 {"context_length", model->context_size},
                 {"expires_at", "2262-01-01T00:00:00Z"}});  // as far off as Go's clients can count
  }
  return {{"models", list}};
}

OrderedJson ollama::show(ApiRequest& api) {
  Fields& fields = api.fields();
  const std::string name = fields.text("model").value_or("");
  const ServedModel& model = api.catalog.find(name.empty() ? fields.text("name") : name, {});
  const std::string& family = model.recorded.architecture;
  const SamplerSettings& sampler = model.defaults.sampler;
  return {
      {"modelfile", ""},
      {"parameters", fmt::format("temperature {:g}\ntop_k {}\ntop_p {:g}\nmin_p {:g}\nnum_ctx {}",
                                 sampler.temperature, sampler.top_k, sampler.top_p, sampler.min_p,
                                 model.context_size)},
      {"template", ollama_template_of(model)},
      {"details", details_of(model)},
      {"model_info",
       {{"general.architecture", family},
        {"general.basename", model.name},
        {"general.parameter_count", model.parameters()},
        {family + ".block_count", model.recorded.layers},
        {family + ".context_length", model.context_size},
        {family + ".embedding_length", model.embedding_width()},
        {family + ".vocab_size", model.vocabulary()}}},
      {"capabilities", capabilities_of(model)},
      {"modified_at", rfc3339(model.modified())}};
}

OrderedJson ollama::version(ApiRequest& /*api*/) {
  return {{"version", kOllamaVersion}, {"puna_version", PUNA_VERSION}};
}

OrderedJson llama::props(ApiRequest& api) {
  const bool is_named = api.url.find("model=") != std::string::npos;
  const ServedModel& model = is_named ? api.model({}) : *api.catalog.models()[0];
  GenerateOptions defaults = model.defaults;
  defaults.sampler = model.llama_sampler;
  const auto spelling = [&](std::optional<Token> token) {
    return token ? model.tokenizer.piece(*token) : "";
  };
  return {{"default_generation_settings",
           {{"n_ctx", model.context_size}, {"params", default_settings_json(model, defaults)}}},
          {"total_slots", model.batching.parallel},
          {"model_alias", model.name},
          {"model_path", model.source},
          {"chat_template", template_of(model)},
          {"tool_format", model.prompter.chat_template() ? model.prompter.call_syntax_name() : ""},
          {"bos_token", spelling(model.tokenizer.bos())},
          {"eos_token", spelling(model.tokenizer.eos())},
          {"modalities", {{"vision", false}, {"audio", false}}},
          {"build_info", "puna-" PUNA_VERSION},
          {"is_sleeping", !api.catalog.is_loaded(model)}};
}

}  // namespace puna::serving
