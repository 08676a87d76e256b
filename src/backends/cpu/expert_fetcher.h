#pragma once

#include <unordered_map>

#include "backends/cpu/weights.h"
#include "base/os/system.h"

namespace puna::cpu {

// What a fetcher asks of the system.
struct Disk {
  std::function<void(Bytes)> fetch = fetch_file_pages;  // on any thread
  std::function<uint64_t()> bytes_read = bytes_read_from_disk;
};

// Prefetches the routed experts that stay in their file, once the router has chosen them. Page
// faults would read them piece by piece, with useless read-ahead, while the thread waits.
class ExpertFetcher {
 public:
  // A wave of experts is computed while the next one arrives. A prompt needs all of a layer's, and
  // if those were asked for at once, the last could push the first out of the page cache.
  static constexpr uint64_t kWaveBytes = uint64_t{32} << 20;

  ExpertFetcher(const Plan& plan, const PackedWeights& weights, ThreadPool& pool, Disk disk = {});

  // Calls compute(first, end) for each wave of `chosen`, the experts that have a token. Before
  // each, it asks for that wave and the next, which may be of the layer's later banks.
  void run(const ExpertLinear& bank, std::span<const int> chosen,
           const std::function<void(size_t first, size_t end)>& compute);

 private:
  struct Expert {
    std::vector<Bytes> ranges;
    uint64_t bytes = 0;
    std::optional<uint64_t> read_before_use = {};  // Disk::bytes_read at its last use
  };
  struct Bank {
    std::vector<Expert> experts;
    Bank* next = nullptr;  // the layer's next bank, which has the same routing
    bool is_first = true;
  };

  size_t wave_end(size_t first, size_t limit) const;
  void fetch_before(size_t end);

  ThreadPool& pool_;
  Disk disk_;
  std::unordered_map<const ExpertLinear*, Bank> banks_;
  std::vector<Expert*> queue_;  // the chosen experts of the running layer
  size_t used_ = 0;             // this and `fetched_` count entries of `queue_`
  size_t fetched_ = 0;
  std::vector<Bytes> requests_;
};

}  // namespace puna::cpu
