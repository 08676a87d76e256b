#include "api/library/log.h"
#include "api/library/model.h"
#include "base/json.h"
#include "runtime/steps/rope_shift.h"

using namespace puna;

namespace {

// Absolute, since the program may change its directory while the model is loaded.
Path lasting_path(const char* path) {
  return std::filesystem::absolute(abi::required_text(path, "path"));
}

struct AsJson {
  OrderedJson operator()(Metadata::Null /*value*/) const { return nullptr; }
  OrderedJson operator()(Metadata::Nested /*value*/) const {
    fail("its value is nested lists, which Puna does not read");
  }
  OrderedJson operator()(const auto& value) const { return value; }
};

puna_buffer metadata_json(const Metadata& metadata, const char* key) {
  OrderedJson json;
  if (key == nullptr) {
    json = OrderedJson::array();
    for (const auto& entry : metadata.entries()) json.push_back(entry.first);
  } else if (const auto found = metadata.entries().find(key); found != metadata.entries().end()) {
    json = with_context(key, [&] { return std::visit(AsJson(), found->second); });
  }
  return abi::buffer_of(to_text(json));
}

void describe_vocabulary(const api::Model& model, puna_model_info& info) {
  const Tokenizer& tokenizer = model.tokenizer();
  if (const auto& chat_template = model.prompter().chat_template())
    info.chat_template = chat_template->source().c_str();
  info.vocabulary = tokenizer.size();
  info.bos = tokenizer.bos().value_or(-1);
  info.eos = tokenizer.eos().value_or(-1);
  const InfillTokens& infill = tokenizer.infill_tokens();
  info.infill_prefix = infill.prefix.value_or(-1);
  info.infill_suffix = infill.suffix.value_or(-1);
  info.infill_middle = infill.middle.value_or(-1);
  info.infill_pad = infill.pad.value_or(-1);
  info.infill_repo = infill.repo.value_or(-1);
  info.infill_separator = infill.separator.value_or(-1);
  const std::vector<Token> bare = tokenizer.encode("a", {.add_ends = false});
  const std::vector<Token> framed = tokenizer.encode("a");
  const bool adds_bos = framed.size() > bare.size() && (bare.empty() || framed[0] != bare[0]);
  if (adds_bos) info.traits |= PUNA_MODEL_ADDS_BOS;
  if (framed.size() > bare.size() + (adds_bos ? 1 : 0)) info.traits |= PUNA_MODEL_ADDS_END;
  if (tokenizer.adds_leading_space()) info.traits |= PUNA_MODEL_ADDS_SPACE;
}

void describe_plan(const RecordedModel& model, puna_model_info& info) {
  const Plan& plan = model.plan;
  const Entry& main = plan.entries.at(Role::main);
  info.architecture = model.architecture.c_str();
  info.vocabulary = main.vocabulary;
  info.embedding_width = main.embedding_width;
  info.layers = model.layers;
  info.context_length = model.context_length;
  for (const StreamShape& stream : plan.streams) info.window = std::max(info.window, stream.window);
  if (model.has_encoder()) info.decoder_start = model.decoder_start;
  const std::pair<bool, uint32_t> traits[] = {
      {!main.is_bidirectional, PUNA_MODEL_GENERATES},
      {model.purpose == Purpose::embedding, PUNA_MODEL_EMBEDS},
      {model.recipe.ranks(), PUNA_MODEL_RANKS},
      {model.has_encoder(), PUNA_MODEL_ENCODER},
      {main.is_bidirectional, PUNA_MODEL_BIDIRECTIONAL},
      {!plan.caches.empty(), PUNA_MODEL_ATTENDS},
      {plan.state_stream >= 0, PUNA_MODEL_RECURRENT},
      {!model.has_encoder() && !main.is_bidirectional && steps::rope_shifts(plan, 0, false),
       PUNA_MODEL_SHIFTS}};
  for (const auto& [has, trait] : traits) info.traits |= has ? trait : 0;
}

}  // namespace

puna_status puna_model_load(const char* path, const puna_model_options* options,
                            puna_model** model) {
  return abi::guarded([&] {
    puna_model*& out = abi::emptied(model, "model");
    out = new puna_model{
        std::make_shared<api::Model>(lasting_path(path), abi::read_struct(options, "options"))};
  });
}

void puna_model_free(puna_model* model) { delete model; }

puna_status puna_model_lock(const puna_model* model) {
  return abi::guarded([&] { abi::required(model, "model").state->lock_in_memory(); });
}

puna_status puna_model_get_info(const puna_model* model, puna_model_info* info) {
  return abi::guarded([&] {
    const api::Model& own = *abi::required(model, "model").state;
    puna_model_info& out = abi::cleared(info, "info");
    out.architecture = "";
    out.bos = out.eos = out.decoder_start = out.infill_prefix = out.infill_suffix =
        out.infill_middle = out.infill_pad = out.infill_repo = out.infill_separator = -1;
    for (const auto& [name, tensor] : own.checkpoint().tensors) out.parameters += tensor.weights();
    for (const Mapping& file : own.checkpoint().files) out.file_bytes += file.size();
    if (own.has_tokenizer()) describe_vocabulary(own, out);
    if (own.is_recorded()) describe_plan(own.recorded(), out);
  });
}

puna_status puna_model_metadata(const puna_model* model, const char* key, puna_buffer* json) {
  return abi::guarded([&] {
    puna_buffer& out = abi::emptied(json, "json");
    out = metadata_json(abi::required(model, "model").state->checkpoint().metadata, key);
  });
}

puna_status puna_model_estimate(const puna_model* model, const puna_context_options* options,
                                puna_memory* memory) {
  return abi::guarded([&] {
    const api::Model& own = *abi::required(model, "model").state;
    const puna_context_options chosen = abi::read_struct(options, "options");
    puna_memory& out = abi::cleared(memory, "memory");
    RecordedModel recorded = own.open(chosen).recorded;
    api::attach(
        api::read_adapters(own, chosen.adapters, chosen.adapter_scales, chosen.adapter_count),
        recorded);
    const Footprint needs = footprint(recorded, own.sizes(chosen));
    out.weights = needs.weights;
    out.working = needs.working;
    out.cache = chosen.keeps_windows != 0 ? needs.pool(needs.held_tokens, 1)
                                          : needs.cache(needs.held_tokens);
  });
}

puna_status puna_adapter_load(const puna_model* model, const char* path, puna_adapter** adapter) {
  return abi::guarded([&] {
    puna_adapter*& out = abi::emptied(adapter, "adapter");
    const auto own = abi::required(model, "model").state;
    const api::ScaledAdapter trial{
        std::make_shared<api::LoadedAdapter>(api::LoadedAdapter{
            own, open_adapter(abi::required_text(path, "path"), own->checkpoint(), api::warn)}),
        1};
    RecordedModel recorded = own->open({}).recorded;
    api::attach({&trial, 1}, recorded);
    out = new puna_adapter{trial.loaded};
  });
}

void puna_adapter_free(puna_adapter* adapter) { delete adapter; }

puna_status puna_adapter_metadata(const puna_adapter* adapter, const char* key, puna_buffer* json) {
  return abi::guarded([&] {
    puna_buffer& out = abi::emptied(json, "json");
    out = metadata_json(abi::required(adapter, "adapter").state->adapter.files->metadata, key);
  });
}
