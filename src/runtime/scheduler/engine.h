#pragma once

#include <thread>

#include "base/channel.h"
#include "runtime/scheduler/embedder.h"
#include "runtime/scheduler/scheduler.h"

namespace puna {

struct Embeddings {
  std::vector<std::vector<float>> rows;  // one for each text, not normalised
  Finish finish = Finish::end_token;
  std::string detail;  // why it failed
};

struct EmbeddingRequest {
  std::vector<TokenPair> texts;
  CancelFlag cancel;  // may be null
  std::function<void(Embeddings)> on_done;
  std::vector<float> adapter_scales = {};  // as in GenerateOptions
};

// A context and its scheduler on a thread of their own, for requests from any thread. Callbacks run
// on that thread, so they must be quick and must not throw. The arguments must outlive it.
class Engine {
 public:
  Engine(const Checkpoint& checkpoint, const RecordedModel& model, const Tokenizer& tokenizer,
         const ContextOptions& context, SchedulerOptions batching, Counters& counters);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();  // waits for the requests that were submitted

  const Context& context() const { return context_; }

  // For a model that generates. It throws if the request cannot be run.
  void generate(Generation request);

  // For a model that embeds or ranks.
  const Embedder& embedder() const { return *embedder_; }
  void embed(EmbeddingRequest request);

 private:
  void serve();

  Context context_;
  Scheduler scheduler_;
  std::optional<Embedder> embedder_;
  Channel<std::function<void()>> inbox_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace puna
