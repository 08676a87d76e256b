#pragma once

#include <list>

#include "runtime/context/embed.h"
#include "runtime/scheduler/counters.h"
#include "runtime/scheduler/generation.h"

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

// Computes the texts of many requests together. They take turns, so a large request holds up no
// other. One thread uses it, and the arguments must outlive it.
class EmbeddingBatcher {
 public:
  struct Job {
    EmbeddingRequest request;
    size_t taken = 0;
    Embeddings result = {};
  };

  EmbeddingBatcher(Context& context, const Tokenizer& tokenizer, Counters& counters);

  // Any thread may encode with it.
  const Embedder& embedder() const { return embedder_; }

  void add(std::list<Job> jobs) { jobs_.splice(jobs_.end(), jobs); }
  bool is_idle() const { return jobs_.empty(); }
  void step();

 private:
  void compute();
  void report();

  int batch_size_;
  Embedder embedder_;
  Counters& counters_;
  std::list<Job> jobs_;  // the next turn first
};

}  // namespace puna
