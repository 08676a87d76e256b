#include "runtime/scheduler/engine.h"

namespace puna {

namespace {

SchedulerOptions completed(SchedulerOptions options, const Checkpoint& checkpoint, Context& context,
                           Counters& counters) {
  options.sharing.add_fingerprint(checkpoint, context);
  options.counters = &counters;
  return options;
}

}  // namespace

Engine::Engine(const Checkpoint& checkpoint, const RecordedModel& model, const Tokenizer& tokenizer,
               const ContextOptions& context, SchedulerOptions batching, Counters& counters)
    : context_(model, context),
      scheduler_(context_, tokenizer,
                 completed(std::move(batching), checkpoint, context_, counters)) {
  if (model.embeds()) embedder_.emplace(context_, tokenizer);
  thread_ = std::thread(&Engine::serve, this);
}

Engine::~Engine() {
  inbox_.send_or_break([this] { stopping_ = true; });
  thread_.join();
}

void Engine::serve() {
  while (!stopping_ || !scheduler_.is_idle()) {
    try {
      if (scheduler_.is_idle()) inbox_.receive()();
      while (const auto task = inbox_.receive({})) (*task)();
    } catch (const std::bad_alloc&) {
      stopping_ = true;  // only the destructor can break the inbox
    }
    try {
      scheduler_.step();
    } catch (const std::bad_alloc&) {
      // A step fails the requests that it cannot compute, and what it had to report can wait.
    }
  }
}

void Engine::generate(Generation request) {
  const auto jobs = std::make_shared<std::list<Job>>(scheduler_.prepare(std::move(request)));
  inbox_.send([this, jobs] { scheduler_.add(std::move(*jobs)); });
}

void Engine::embed(EmbeddingRequest request) {
  if (request.texts.empty()) return request.on_done({});
  size_t left = request.texts.size();
  Generation texts = embedder_->request(std::move(request.texts));
  texts.options.adapter_scales = std::move(request.adapter_scales);
  texts.cancel = request.cancel;
  texts.on_event = [left, all = Embeddings{std::vector<std::vector<float>>(left)},
                    on_done = std::move(request.on_done)](Event event) mutable {
    all.rows[event.choice] = std::move(event.embedding);
    if (event.finish != Finish::end_token) {
      all.finish = *event.finish;
      all.detail = std::move(event.detail);
    }
    if (--left == 0) on_done(std::move(all));
  };
  generate(std::move(texts));
}

}  // namespace puna
