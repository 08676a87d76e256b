#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/thread_pool.h"
#include "runtime/placement/footprint.h"
#include "runtime/ranks/ring.h"

namespace puna::ranks {

// The model as one rank opens it, from its own command line and files.
struct RankModel {
  RecordedModel recorded;
  std::string path;
  Digest files = {};
  ContextOptions options = {};
  // This rank's options, with their values, among those that rank 0 decides for all.
  std::vector<std::string> joint_options = {};
  std::shared_ptr<const void> keeps_open = {};
};

struct Machine {
  std::string version;
  std::string host;
  bool is_bound = false;  // MPI pinned the rank to CPUs of its own
};

// Runs on every rank, and carries out rank 0's orders to open, split and load a model.
class Member {
 public:
  Member(Link& link, Machine machine) : link_(link), machine_(std::move(machine)) {}

  // The main loop of a rank other than 0. A failed order is reported to rank 0. An error in a step
  // is thrown, since the rank's KV cache can no longer be trusted.
  void follow(const std::function<RankModel()>& open);

  // For rank 0, like the functions below: sends an order to all ranks, and returns their reports,
  // its own first. Throws the first error among them.
  std::vector<nlohmann::json> ask(const nlohmann::json& order,
                                  const std::function<RankModel()>& open = {},
                                  ThreadPool* pool = nullptr);
  const RankModel& model() const { return model_; }
  int threads() const { return threads_; }
  std::unique_ptr<Stage> take_stage() { return std::move(stage_); }

 private:
  nlohmann::json execute(const nlohmann::json& order, const std::function<RankModel()>& open,
                         ThreadPool* pool) noexcept;
  nlohmann::json describe(const nlohmann::json& order);
  nlohmann::json budget(const nlohmann::json& order);
  nlohmann::json load(const nlohmann::json& order, ThreadPool* pool);

  Link& link_;
  Machine machine_;
  RankModel model_;
  int threads_ = 0;
  split::Cut cut_;
  ContextOptions options_;  // those that `budget_` was made for
  Budget budget_;
  std::unique_ptr<ThreadPool> pool_;
  std::unique_ptr<Stage> stage_;
};

}  // namespace puna::ranks
