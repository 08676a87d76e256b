#include "api/boundary/boundary.h"
#include "api/library/engine.h"
#include "api/library/log.h"
#include "runtime/placement/placement.h"

using namespace puna;

namespace {

constexpr int kMostParallel = 1024;

std::string draft_kind(const puna_engine_options& options) {
  if (options.draft != nullptr) return options.draft;
  return options.draft_model != nullptr ? "ngram" : "auto";
}

void choose_drafters(ReadyModel& model, const puna_engine_options& options,
                     serving::PoolOptions& pool) {
  const std::string kind = draft_kind(options);
  if (kind != "auto" && kind != "ngram" && kind != "mtp" && kind != "none")
    fail("draft is {}, not auto, ngram, mtp or none", quote(kind));
  if (kind == "mtp" && !model.recorded.plan.entries.contains(Role::draft))
    fail("draft is mtp, but the model has no MTP head that Puna can run");
  if (kind == "none") model.drafts.most = 0;
  if (options.draft_model == nullptr) return;
  if (kind == "none") fail("draft is none, but there is a draft_model");
  const std::shared_ptr<const api::Model>& draft = options.draft_model->state;
  model.set_draft_model({{draft, &draft->recorded()}, draft->tokenizer(), &draft->weights()},
                        pool.parallel, pool.context, {api::warn});
}

std::shared_ptr<serving::Catalog> load_engine(const std::shared_ptr<const api::Model>& model,
                                              const puna_context_options& context,
                                              const puna_engine_options& options) {
  model->weights();
  if (context.keeps_windows != 0) fail("keeps_windows is for a context, not for an engine");
  serving::PoolOptions pool{
      .context = model->sizes(context),
      .kv_tokens = abi::in_range(options.kv_tokens, 0, INT32_MAX, "kv_tokens")};
  if (options.parallel != 0)
    pool.parallel = abi::in_range(options.parallel, 1, kMostParallel, "parallel");
  const std::vector<api::ScaledAdapter> adapters =
      api::read_adapters(*model, context.adapters, context.adapter_scales, context.adapter_count);
  OpenModel open = model->open(context, draft_kind(options), [&](RecordedModel with_head) {
    api::attach(adapters, with_head);
    return serving::fits_whole(with_head, pool);
  });
  api::attach(adapters, open.recorded);
  ReadyModel ready(std::move(open), model->tokenizer(), model->prompter(), {api::warn});
  if (ready.recorded.embeds() && (options.kv_tokens != 0 || options.draft_model != nullptr))
    fail("kv_tokens and draft_model are for an engine that generates");
  choose_drafters(ready, options, pool);
  std::vector<std::unique_ptr<serving::ServedModel>> served;
  served.push_back(std::make_unique<serving::ServedModel>(std::move(ready),
                                                          model->checkpoint().path.filename()));
  auto engine = std::make_shared<serving::Catalog>(std::move(served), pool, api::inform);
  const serving::ServedModel& own = *engine->models()[0];
  if (own.context_size < context.context_size && options.kv_tokens == 0) {
    const bool has_gpu = model->weights().placement->uses_gpu();
    fail<NoRoom>(
        "the memory limit leaves room for a context_size of {}, not {}; load the model with {}",
        own.context_size, context.context_size,
        has_gpu ? "fewer gpu_layers, or more memory" : "more memory, or with its weights mapped");
  }
  try {
    engine->lease(own, false);
  } catch (const serving::RequestError& error) {
    throw abi::Failure(api::status_of(error), error.what());
  }
  return engine;
}

}  // namespace

puna_status api::status_of(const serving::RequestError& error) {
  switch (error.kind) {
    case serving::RequestError::context_overflow: return PUNA_NO_ROOM;
    case serving::RequestError::out_of_memory: return PUNA_NO_MEMORY;
    case serving::RequestError::failed:
    case serving::RequestError::cancelled: return PUNA_INTERNAL;
    default: return PUNA_ERROR;
  }
}

puna_status puna_engine_create(const puna_model* model, const puna_context_options* context,
                               const puna_engine_options* options, puna_engine** engine) {
  return abi::guarded([&] {
    puna_engine*& out = abi::emptied(engine, "engine");
    const auto own = abi::required(model, "model").state;
    out = new puna_engine{load_engine(own, abi::read_struct(context, "context"),
                                      abi::read_struct(options, "options"))};
  });
}

void puna_engine_free(puna_engine* engine) { delete engine; }
