#pragma once

#include "backends/cpu/kernels.h"
#include "base/thread_pool.h"

namespace puna::cpu {

// Shares the ops that touch keys and values among the threads.
class AttentionRunner {
 public:
  AttentionRunner(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                  const PageStore& pages);

  void write(const Step& step, const CacheWrite& op, Matrix keys, Matrix values);
  void index(const Step& step, const IndexTopK& op, Matrix queries, Matrix keys, Matrix out);
  void attend(const Step& step, const Attend& op, Matrix queries, Matrix chosen, Matrix out);

 private:
  struct alignas(128) Workspace {
    Scratch partials;
    Scratch queries;
  };

  void attend_by_block();
  void attend_by_segment();

  const Plan& plan_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  const PageStore& pages_;
  std::vector<QueryBlock> blocks_;
  std::vector<Workspace> workspaces_;
  Scratch shared_partials_;
  Scratch block_scores_;
};

}  // namespace puna::cpu
