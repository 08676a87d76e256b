#include "runtime/context/benchmark.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/clock.h"
#include "base/numbers.h"
#include "runtime/placement/placement.h"

namespace puna {
namespace {

class RandomFeeder {
 public:
  RandomFeeder(Context& context, int parallel)
      : context_(context), sequences_(parallel, context.new_sequence()) {}
  RandomFeeder(const RandomFeeder&) = delete;
  RandomFeeder& operator=(const RandomFeeder&) = delete;
  ~RandomFeeder() { context_.abandon(); }

  void feed(int count) {
    if (count == 0) return;
    start(sequences_, count);
    context_.complete_steps();
  }

  // The sequences take turns in groups, one for each stage of the back end. As in a reply, a
  // group's next token waits for the logits of its last.
  void generate(int count) {
    const auto groups = std::min(sequences_.size(), size_t(context_.backend().stages()));
    for (size_t turn = 0; turn < count * groups; ++turn) {
      const size_t group = turn % groups;
      const size_t first = sequences_.size() * group / groups;
      const size_t end = sequences_.size() * (group + 1) / groups;
      context_.complete_steps(int(groups) - 1);
      start(std::span(sequences_).subspan(first, end - first), 1);
    }
    context_.complete_steps();
  }

  void save() {
    const PagePool& pages = context_.pages();
    if (sequences_[0].pages().drops_history() && pages.held_bytes() < pages.limit() / 4) {
      saved_ = sequences_;
    }
  }

  void rewind(int size) {
    if (!saved_.empty()) sequences_ = saved_;
    for (Sequence& sequence : sequences_) sequence.rewind(size);
    feed(size - sequences_[0].size());  // in case memory was too short for the copies
  }

 private:
  void start(std::span<Sequence> sequences, int count) {
    std::vector<Token> tokens(sequences.size() * count);
    for (Token& token : tokens) {
      token = Token(random_() % context_.plan().entries.at(Role::main).vocabulary);
    }
    const RecordedModel& model = context_.model();
    const bool encodes = model.has_encoder() && sequences[0].size() == 0;
    const int wanted = encodes ? 0 : model.purpose == Purpose::embedding ? count : 1;
    std::vector<Feed> feeds;
    for (Sequence& sequence : sequences) {
      feeds.push_back({&sequence, std::span(tokens).subspan(feeds.size() * count, count), wanted});
    }
    context_.submit(feeds, [](size_t /*feed*/, std::span<const float> /*logits*/) {},
                    {encodes ? Role::encoder : Role::main});
  }

  Context& context_;
  std::vector<Sequence> sequences_;
  std::vector<Sequence> saved_;  // copies, for state that cannot be rewound
  std::mt19937 random_{1};
};

// Each step reads the weights once, and each generated token reads its sequence's cache.
double bytes_read(const Footprint& footprint, const Workload& work) {
  const auto batch = int64_t{footprint.batch_size};
  const auto weights_for = [&](int64_t tokens) {
    return double(divide_up(tokens, batch)) *
           double(tokens > 1 ? footprint.weights : footprint.weights_per_token);
  };
  Footprint decoding = footprint;
  decoding.batch_size = 1;
  const auto cache = double(decoding.cache(work.depth + work.generated / 2));
  return weights_for(int64_t{work.prompt} * work.parallel) +
         work.generated * (weights_for(work.parallel) + work.parallel * cache);
}

// The seconds of each run. If `log` is not null, it gets the runs' jobs: see ThreadPool::log_jobs.
std::vector<double> time_runs(Context& context, const Workload& workload, int runs,
                              std::vector<ThreadPool::JobTime>* log,
                              const std::function<void()>& before_run = {}) {
  RandomFeeder feeder(context, workload.parallel);
  const bool needs_source = context.model().has_encoder() && workload.generated > 0;
  const int depth = std::max(workload.depth, int(needs_source));
  feeder.feed(depth);
  feeder.save();
  const auto time_run = [&](int generated, std::vector<ThreadPool::JobTime>* own_log) {
    const std::unique_ptr<ThreadPool, void (*)(ThreadPool*)> logging(
        &context.pool(), [](ThreadPool* pool) { pool->log_jobs(nullptr); });
    logging->log_jobs(own_log);
    const Clock::time_point start = Clock::now();
    feeder.feed(workload.prompt);
    feeder.generate(generated);
    return seconds_since(start);
  };
  time_run(std::min(workload.generated, 1), nullptr);
  std::vector<double> seconds;
  for (int run = 0; run < runs; ++run) {
    feeder.rewind(depth);
    if (before_run) before_run();
    seconds.push_back(time_run(workload.generated, log));
  }
  return seconds;
}

}  // namespace

Scaling measure_scaling(Context& context, const Workload& workload, int runs) {
  std::vector<ThreadPool::JobTime> log;
  const std::vector<double> seconds = time_runs(context, workload, runs, &log);
  const auto steps_for = [&](int64_t tokens) {
    return divide_up<int64_t>(tokens * workload.parallel, context.footprint().batch_size);
  };
  return scaling_of(log, std::accumulate(seconds.begin(), seconds.end(), 0.0),
                    runs * (steps_for(workload.prompt) + workload.generated * steps_for(1)),
                    context.pool().size());
}

Measurement measure(Context& context, const Workload& workload, int runs,
                    const BandwidthProbe& probe) {
  const double tokens = double(workload.prompt + workload.generated) * workload.parallel;
  Measurement result;
  std::vector<double> bandwidths;
  const auto note_bandwidth = [&] {
    if (probe) bandwidths.push_back(probe());
  };
  const std::vector<double> seconds = time_runs(context, workload, runs, nullptr, note_bandwidth);
  note_bandwidth();
  for (const double own : seconds) result.rates.push_back(tokens / own);
  result.mean = std::accumulate(result.rates.begin(), result.rates.end(), 0.0) / runs;
  double squares = 0;
  for (const double rate : result.rates) squares += (rate - result.mean) * (rate - result.mean);
  result.deviation = runs > 1 ? std::sqrt(squares / (runs - 1)) : 0;
  if (!probe) return result;
  std::vector<double> shares(runs);
  for (int run = 0; run < runs; ++run) {
    shares[run] = bytes_read(context.footprint(), workload) / seconds[run] /
                  std::max(bandwidths[run], bandwidths[run + 1]);
  }
  std::ranges::sort(shares);
  result.bandwidth_share = std::midpoint(shares[(runs - 1) / 2], shares[runs / 2]);
  return result;
}

BandwidthProbe bandwidth_probe(Context& context) {
  const Budget& budget = context.budget();
  if (budget.placement->cut) return {};
  return budget.placement->parts[0].device->bandwidth_probe(context.pool(),
                                                            budget.limit - budget.packed_weights);
}

}  // namespace puna
