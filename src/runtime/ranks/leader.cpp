#include "runtime/ranks/leader.h"

#include <numeric>

#include "base/json.h"
#include "runtime/placement/placement.h"

namespace puna::ranks {
namespace {

// It names each rank whose `key` differs from that of rank 0, and shows it as `shown`.
void require_same(const std::vector<Json>& reports, const char* key, const char* shown,
                  std::string_view problem) {
  std::string others;
  const auto describe = [&](size_t rank) {
    return fmt::format("rank {} on {} has {}", rank, reports[rank].value("host", ""),
                       reports[rank].value(shown, ""));
  };
  for (size_t rank = 1; rank < reports.size(); ++rank) {
    if (reports[rank].at(key) != reports[0].at(key)) others += describe(rank) + ", ";
  }
  if (!others.empty()) fail("{}: {}while {}", problem, others, describe(0));
}

void require_leaders_options(const std::vector<Json>& reports) {
  const std::vector<std::string> own = reports[0].at("joint_options");
  for (size_t rank = 1; rank < reports.size(); ++rank) {
    for (const std::string option : reports[rank].at("joint_options")) {
      if (std::ranges::count(own, option) > 0) continue;
      fail("rank {} on {} has {}, but rank 0 decides that for all; give it there", rank,
           reports[rank].value("host", ""), option);
    }
  }
}

}  // namespace

std::vector<int> assign_layers(std::span<const uint64_t> weights,
                               std::span<const double> proportions) {
  const double scale = std::accumulate(weights.begin(), weights.end(), 0.0) /
                       std::accumulate(proportions.begin(), proportions.end(), 0.0);
  std::vector<int> ranks;
  int rank = 0;
  double reach = proportions[0] * scale;
  double before = 0;
  for (const uint64_t size : weights) {
    // A layer goes to the rank whose share holds its middle.
    while (before + double(size) / 2 > reach && rank + 1 < std::ssize(proportions)) {
      reach += proportions[++rank] * scale;
    }
    ranks.push_back(rank);
    before += double(size);
  }
  return ranks;
}

Leader::Leader(Link& link, Machine machine, std::vector<int> proportions, Note note)
    : link_(link),
      member_(link, std::move(machine)),
      proportions_(std::move(proportions)),
      note_(std::move(note)) {
  const std::vector<Json> reports = member_.ask({{"task", "greet"}});
  require_same(reports, "version", "version", "the ranks run different versions of Puna");
  for (const Json& report : reports) {
    const auto is_on_same_host = [&](const Json& other) { return other["host"] == report["host"]; };
    ranks_on_host_.push_back(int(std::ranges::count_if(reports, is_on_same_host)));
    local_ranks_.push_back(int(std::count_if(reports.data(), &report, is_on_same_host)));
    is_bound_.push_back(report.at("is_bound"));
  }
}

void Leader::open(const std::function<RankModel()>& open_own) {
  PUNA_ASSERT(ranks_of_layers_.empty());
  const std::vector<Json> reports = member_.ask(
      {{"task", "open"}, {"sharers", ranks_on_host_}, {"places", local_ranks_}}, open_own);
  require_same(reports, "files", "path", "the ranks' model files differ in their contents");
  require_same(reports, "settings", "settings", "the ranks' options or adapters differ");
  require_leaders_options(reports);

  std::vector<uint64_t> weights = split::find_layers(member_.model().recorded.plan).weights;
  const auto head = double(weights.back());
  weights.pop_back();
  std::vector<double> memories;
  std::vector<uint64_t> gpu_shares;  // 0 where a rank has GPUs to itself
  for (const Json& report : reports) {
    const auto has_same = [&](const Json& other) { return other["gpus"] == report["gpus"]; };
    const auto users = report["gpus"] == "" ? 1 : std::ranges::count_if(reports, has_same);
    memories.push_back(report.at("memory").get<double>() / double(users));
    gpu_shares.push_back(users > 1 ? std::max<uint64_t>(1, uint64_t(memories.back())) : 0);
  }
  std::vector<double> shares(proportions_.begin(), proportions_.end());
  if (shares.empty()) {
    shares = memories;
    // The head is part of rank 0's share of the weights, so that equal ranks have equal work.
    const double all = std::accumulate(weights.begin(), weights.end(), head);
    shares[0] =
        std::max(0.0, shares[0] - head / all * std::accumulate(shares.begin(), shares.end(), 0.0));
  } else {
    std::ranges::fill(weights, 1);  // so that --split can count layers
  }
  ranks_of_layers_ = assign_layers(weights, shares);
  std::vector<int> with_head = ranks_of_layers_;
  with_head.push_back(0);
  member_.ask({{"task", "cut"}, {"ranks_of_layers", with_head}, {"gpu_shares", gpu_shares}});
}

std::shared_ptr<void> Leader::take_turn() {
  is_free_.acquire();
  return {nullptr, [this](void* /*nothing*/) { is_free_.release(); }};
}

Json Leader::order_for(const char* task, const ContextOptions& options) const {
  return {{"task", task},
          {"threads", options.threads},
          {"context_size", options.context_size},
          {"batch_size", footprint(member_.model().recorded, options).batch_size},
          {"expected_tokens", options.expected_tokens},
          {"first_memory", options.memory},
          {"first_held_back", options.devices.held_back}};
}

Budget Leader::divide_memory(const Footprint& whole, const ContextOptions& options) {
  const std::shared_ptr<void> turn = take_turn();
  Budget all{.packed_weights = whole.weights,
             .cache = options.cache_limit > 0 ? options.cache_limit : UINT64_MAX,
             .placement = std::make_shared<Placement>(Placement{whole})};
  for (const Json& report : member_.ask(order_for("budget", options))) {
    all.limit += report.at("limit").get<uint64_t>();
    all.packed_weights -= std::min(all.packed_weights, report.at("unpacked").get<uint64_t>());
    all.cache = std::min(all.cache, report.at("pool").get<uint64_t>());
  }
  return all;
}

std::string Leader::layers_of(int rank) const {
  const auto [first, end] =
      std::equal_range(ranks_of_layers_.begin(), ranks_of_layers_.end(), rank);
  const auto from = first - ranks_of_layers_.begin();
  const std::string layers = first == end ? "no layer"
                             : end - first == 1
                                 ? fmt::format("layer {}", from)
                                 : fmt::format("layers {} to {}", from, from + (end - first) - 1);
  return rank == 0 ? layers + " and the head" : layers;
}

std::unique_ptr<Backend> Leader::load(const ContextOptions& options, ThreadPool& pool) {
  const std::shared_ptr<void> turn = take_turn();
  const std::vector<Json> reports = member_.ask(order_for("load", options), {}, &pool);
  for (int rank = 0; rank < link_.size(); ++rank) {
    const Json& report = reports[rank];
    const int threads = report.at("threads");
    const uint64_t unpacked = report.at("unpacked");
    note_(fmt::format(
        "Rank {} on {}: {}, {} of its {}{}, {} thread{}{}", rank, report.value("host", ""),
        layers_of(rank), format_bytes(report.at("weights")), format_bytes(report.at("limit")),
        unpacked > 0 ? fmt::format(" ({} of them read from the file)", format_bytes(unpacked)) : "",
        threads, threads == 1 ? "" : "s",
        is_bound_[rank] ? "; it is bound to some of the CPUs, which --bind-to none undoes" : ""));
    for (const Json& line : report.at("devices"))
      note_(fmt::format("Of those of rank {}: {}", rank, line.get<std::string>()));
  }
  return make_ring_backend(member_.take_stage(), link_, turn);
}

}  // namespace puna::ranks
