#pragma once

#include "runtime/scheduler/engine.h"
#include "serving/catalog/memory_plan.h"

namespace puna::serving {

// Takes one line, from any thread.
using Log = std::function<void(std::string_view)>;

// The served models. Each is loaded when it is first needed, and unloaded to make room for another.
// Any thread may use it.
class Catalog {
 public:
  // Opens a model anew from the name that the user gave.
  using Reopen = std::function<std::unique_ptr<ServedModel>(const std::string& source)>;

  // Without `reopen`, a model whose files have changed on disk fails every later request.
  Catalog(std::vector<std::unique_ptr<ServedModel>> models, PoolOptions options, Log log,
          Reopen reopen = {});

  // Each stays valid for as long as the catalog lives.
  std::vector<const ServedModel*> models() const;
  uint64_t memory() const { return options_.context.memory; }  // for all the models together
  const DiskCache* disk() const { return options_.disk; }

  // With one model, any name will do. With no name, it finds the only model that has `ability`,
  // which by default is completion. With `ability`, a model whose files have changed is opened
  // again.
  const ServedModel& find(const std::optional<std::string>& name, std::optional<Ability> ability);

  // Loads the model if need be. It stays loaded for as long as the result lives.
  std::shared_ptr<Engine> lease(const ServedModel& model, const std::atomic<bool>& cancel);
  // Unloads the model once it has no requests, unless a new one comes first. It does not wait.
  void unload(const ServedModel& model);
  bool is_loaded(const ServedModel& model) const;

 private:
  // Whether a model is loaded, and who needs it.
  struct Residence {
    std::unique_ptr<Engine> engine;
    int users = 0;
    int waiters = 0;  // requests that wait for the load, and then become users
    int loads = 0;
    bool is_leaving = false;  // so it takes no new users
    bool is_unwanted = false;
    uint64_t last_used = 0;
  };
  using Lock = std::unique_lock<std::mutex>;

  size_t index_of(const std::optional<std::string>& name, Ability ability) const;
  void reopen_if_changed(size_t index);
  const ServedModel* choose_to_unload(const ServedModel& coming) const;
  void make_room(const ServedModel& coming, const std::atomic<bool>& cancel, Lock& lock);
  void load(const ServedModel& model, const std::atomic<bool>& cancel, Lock& lock);
  void unload_now(const ServedModel& model, Lock& lock);
  void unload_if_unwanted(const ServedModel& model, Lock& lock);

  PoolOptions options_;
  Log log_;
  Reopen reopen_;
  std::mutex reopening_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  // Also those that were opened again since, as a request may still refer to one.
  std::vector<std::unique_ptr<ServedModel>> all_opened_;
  std::vector<ServedModel*> models_;
  std::map<const ServedModel*, Residence> residences_;
  bool is_changing_ = false;  // a thread is loading a model, or unloading others to make room
  uint64_t uses_ = 0;
};

}  // namespace puna::serving
