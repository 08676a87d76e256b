#include "backends/cpu/expert_fetcher.h"

#include <utility>

namespace puna::cpu {
namespace {

// Prefetching an expert that is already in the page cache costs a fifth as much as using it. So an
// expert counts as cached until the process has read this much from disk since its last use.
constexpr uint64_t kReadsThatMayEvict = uint64_t{32} << 20;

// The bytes to prefetch. None for a packed matrix, or one made from a small part of a large tensor.
Bytes range_to_fetch(const PanelMatrix& matrix) {
  const Tensor& source = *matrix.source;
  const bool is_wanted =
      !matrix.is_packed() && source.mapped && source.bytes.size() <= 4 * source.size();
  return is_wanted ? source.bytes : Bytes();
}

}  // namespace

ExpertFetcher::ExpertFetcher(const Plan& plan, const PackedWeights& weights, ThreadPool& pool,
                             Disk disk)
    : pool_(pool), disk_(std::move(disk)) {
  const auto add = [&](const Weights& part, Expert& expert) {
    const Bytes range = range_to_fetch(weights[part.matrix]);
    if (!range.empty()) expert.ranges.push_back(range);
    expert.bytes += range.size();
  };
  for (const auto& [role, entry] : plan.entries) {
    Bank* last = nullptr;
    ValueId last_choices = kNoValue;
    for (const Op& op : entry.ops) {
      if (!is_routed(op)) continue;
      const auto* linears = &std::get<ExpertLinear>(op.kind);
      Bank bank;
      for (const Linear& linear : linears->experts) {
        add(linear.weights, bank.experts.emplace_back());
        if (linear.gate) add(*linear.gate, bank.experts.back());
      }
      if (bank.experts[0].bytes == 0) continue;
      bank.is_first = std::exchange(last_choices, op.inputs[1]) != op.inputs[1];
      Bank* added = &(banks_[linears] = std::move(bank));
      if (!added->is_first) last->next = added;
      last = added;
    }
  }
}

void ExpertFetcher::run(const ExpertLinear& bank, std::span<const int> chosen,
                        const std::function<void(size_t first, size_t end)>& compute) {
  const auto found = banks_.find(&bank);
  if (found == banks_.end()) return compute(0, chosen.size());
  if (found->second.is_first) {
    queue_.clear();
    used_ = fetched_ = 0;
    for (Bank* own = &found->second; own != nullptr; own = own->next) {
      for (const int expert : chosen) queue_.push_back(&own->experts[expert]);
    }
  }
  for (const size_t start = used_; used_ < start + chosen.size();) {
    const size_t first = std::exchange(used_, wave_end(used_, start + chosen.size()));
    fetch_before(wave_end(used_, queue_.size()));
    compute(first - start, used_ - start);
  }
}

size_t ExpertFetcher::wave_end(size_t first, size_t limit) const {
  size_t end = first;
  for (uint64_t bytes = 0; end < limit && bytes < kWaveBytes; ++end) bytes += queue_[end]->bytes;
  return end;
}

// Much of a read's time goes to the system call that starts it, so the threads share the calls.
void ExpertFetcher::fetch_before(size_t end) {
  if (fetched_ >= end) return;
  const uint64_t read = disk_.bytes_read();
  requests_.clear();
  for (; fetched_ < end; ++fetched_) {
    Expert& expert = *queue_[fetched_];
    const std::optional<uint64_t> before = std::exchange(expert.read_before_use, read);
    if (before && read - *before < kReadsThatMayEvict) continue;
    requests_.insert(requests_.end(), expert.ranges.begin(), expert.ranges.end());
  }
  pool_.run(int(requests_.size()), [&](int item, int /*thread*/) { disk_.fetch(requests_[item]); });
}

}  // namespace puna::cpu
