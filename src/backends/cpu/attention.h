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
  // If `keys` has data, it also does the work of a CacheWrite that comes just before the op.
  void attend(const Step& step, const Attend& op, Matrix queries, Matrix chosen, Matrix out,
              Matrix keys, Matrix values);

 private:
  struct alignas(128) Workspace {
    Scratch partials;
    Scratch queries;
  };

  // Writes those of the sequence's new cells that lie in a segment.
  void write_segment(const CachedHead& cached, const SequenceRows& sequence, int segment) const;
  // Returns false if a sequence has several blocks for one KV head.
  bool cut_blocks(const Step& step, const Attend& op, Matrix queries, Matrix chosen, Matrix out);
  void attend_segment(const QueryBlock& block, int index, float* partials, int thread);
  void attend_by_block();
  void attend_by_segment();

  const Plan& plan_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  const PageStore& pages_;
  std::vector<QueryBlock> blocks_;
  std::vector<SequenceRows> pieces_;  // of a CacheWrite, each within one page
  Matrix keys_, values_;              // still to be written to the cache, if `keys_` has data
  std::vector<Workspace> workspaces_;
  Scratch shared_partials_;
  Scratch block_scores_;
};

}  // namespace puna::cpu
