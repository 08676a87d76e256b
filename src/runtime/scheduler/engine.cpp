#include "runtime/scheduler/engine.h"

#include "runtime/context/fingerprint.h"

namespace puna {

Engine::Engine(const Checkpoint& checkpoint, const RecordedModel& model, const Tokenizer& tokenizer,
               const ContextOptions& context, SchedulerOptions batching, Counters& counters)
    : context_(model, context) {
  if (model.purpose == Purpose::embedding) {
    embeddings_.emplace(context_, tokenizer, counters);
    thread_ = std::thread([this] { serve(*embeddings_); });
    return;
  }
  if (batching.sharing.disk != nullptr && !model.has_encoder()) {
    batching.sharing.fingerprint = fingerprint(checkpoint, context_);
  }
  batching.counters = &counters;
  generations_.emplace(context_, tokenizer, batching);
  thread_ = std::thread([this] { serve(*generations_); });
}

Engine::~Engine() {
  inbox_.send_or_break([this] { stopping_ = true; });
  thread_.join();
}

template <class Work>
void Engine::serve(Work& work) {
  while (!stopping_ || !work.is_idle()) {
    try {
      if (work.is_idle()) inbox_.receive()();
      while (const auto task = inbox_.receive({})) (*task)();
    } catch (const std::bad_alloc&) {
      stopping_ = true;  // only the destructor can break the inbox
    }
    try {
      work.step();
    } catch (const std::bad_alloc&) {
      // A step fails the requests that it cannot compute, and what it had to report can wait.
    }
  }
}

void Engine::generate(Generation request) {
  const auto jobs = std::make_shared<std::list<Job>>(generations_->prepare(std::move(request)));
  inbox_.send([this, jobs] { generations_->add(std::move(*jobs)); });
}

void Engine::embed(EmbeddingRequest request) {
  const auto jobs = std::make_shared<std::list<EmbeddingBatcher::Job>>();
  jobs->push_back({std::move(request)});
  inbox_.send([this, jobs] { embeddings_->add(std::move(*jobs)); });
}

}  // namespace puna
