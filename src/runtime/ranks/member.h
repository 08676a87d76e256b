#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/thread_pool.h"
#include "runtime/placement/footprint.h"
#include "runtime/ranks/ring.h"

namespace puna::ranks {

// What a rank makes of its own command line and files.
struct RankModel {
  RecordedModel recorded;
  std::string path;
  Digest files = {};
  ContextOptions options = {};
  // Options that were given, of those that rank 0 decides for all, each with its value.
  std::vector<std::string> joint_options = {};
  std::shared_ptr<const void> keeps_open = {};
};

struct Machine {
  std::string version;
  std::string host;
  bool is_bound = false;  // to some of its CPUs, which it then need not share with other ranks
};

// Every rank has one, which carries out the orders of rank 0 as they set up a model.
class Member {
 public:
  Member(Link& link, Machine machine) : link_(link), machine_(std::move(machine)) {}

  // The life of a rank other than 0. An order that fails is reported to rank 0, but an error in a
  // step leaves this function, since the rank's pages can no longer be trusted.
  void follow(const std::function<RankModel()>& open);

  // The rest is for rank 0.
  // The reports of all ranks, its own first. It throws the first error among them.
  std::vector<nlohmann::json> ask(const nlohmann::json& order,
                                  const std::function<RankModel()>& open = {},
                                  ThreadPool* pool = nullptr);
  const RankModel& model() const { return model_; }
  int threads() const { return threads_; }
  std::unique_ptr<Stage> take_stage() { return std::move(stage_); }

 private:
  nlohmann::json obey(const nlohmann::json& order, const std::function<RankModel()>& open,
                      ThreadPool* pool) noexcept;
  nlohmann::json describe(const nlohmann::json& order);
  nlohmann::json budget(const nlohmann::json& order);
  nlohmann::json load(const nlohmann::json& order, ThreadPool* pool);

  Link& link_;
  Machine machine_;
  RankModel model_;
  int threads_ = 0;
  split::Cut cut_;
  ContextOptions options_;  // of the latest budget
  Budget budget_;
  std::unique_ptr<ThreadPool> pool_;
  std::unique_ptr<Stage> stage_;
};

}  // namespace puna::ranks
