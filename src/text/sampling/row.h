#pragma once

#include "base/numbers.h"
#include "base/thread_pool.h"
#include "text/sampling/kernels/kernels.h"

namespace puna::sampling {

// A row of logits, or of keys to rank them by, and the passes over it. Minus infinity marks a
// removed token. A long row is cut into parts by its length alone, so threads change no sum.
struct Row {
  Floats values;
  ThreadPool* threads = nullptr;  // to share the parts among, if any

  Extent extent() const;
  // The positions of the values from `low` to `high`, and of those in a bin, in rising order.
  std::vector<int> find_between(float low, float high) const;
  std::vector<int> find_in_bin(Bins bins, int bin) const;
  // As the kernels of these names.
  Sums weigh(Weighing weighing) const;
  Sums weigh_between(Weighing weighing, double low, double high) const;
  Sums moments(double about) const;

  // Calls work(part, the position of its first value) for each part, and returns the results.
  template <class Work>
  auto map_parts(const Work& work) const {
    std::vector<decltype(work(values, size_t{}))> results(parts());
    for_each_part(
        [&](Floats part, size_t first) { results[first / part_size()] = work(part, first); });
    return results;
  }

  template <class Work>
  void for_each_part(const Work& work) const {
    const auto run = [&, size = part_size()](int index, int /*thread*/) {
      const size_t first = index * size;
      work(values.subspan(first, std::min(size, values.size() - first)), first);
    };
    if (threads != nullptr) return threads->run(parts(), run);
    for (int index = 0; index < parts(); ++index) run(index, 0);
  }

  size_t part_size() const;  // a multiple of 32, so that a part starts at a word of a bitmask
  int parts() const { return int(divide_up(values.size(), part_size())); }
};

}  // namespace puna::sampling
