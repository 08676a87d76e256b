#pragma once

#include <thread>

#include "base/channel.h"
#include "runtime/scheduler/embedding_batcher.h"
#include "runtime/scheduler/scheduler.h"

namespace puna {

// A loaded model with a thread of its own, which batches what any threads submit. Answers come on
// that thread, so their receivers must be quick and must not throw. The arguments must outlive it.
class Engine {
 public:
  Engine(const Checkpoint& checkpoint, const RecordedModel& model, const Tokenizer& tokenizer,
         const ContextOptions& context, SchedulerOptions batching, Counters& counters);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();  // after all that was submitted has ended

  const Context& context() const { return context_; }

  // For a model that generates. It throws if the request cannot be run.
  void generate(Generation request);

  // For a model that embeds or ranks.
  const Embedder& embedder() const { return embeddings_->embedder(); }
  void embed(EmbeddingRequest request);

 private:
  template <class Work>
  void serve(Work& work);

  Context context_;
  std::optional<Scheduler> generations_;
  std::optional<EmbeddingBatcher> embeddings_;
  Channel<std::function<void()>> inbox_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace puna
