#include "server/catalog.h"

#include "base/numbers.h"
#include "base/resources.h"
#include "server/api_error.h"

namespace puna::server {

Catalog::Catalog(std::vector<std::unique_ptr<ServedModel>> models, PoolOptions options, Log log)
    : models_(std::move(models)), options_(options), log_(std::move(log)) {
  if (options_.context.memory == 0) options_.context.memory = usable_memory();
  plan_memory(models_, options_);
  for (const auto& model : models_) seats_[model.get()];
}

const ServedModel& Catalog::find(const std::optional<std::string>& name,
                                 std::optional<Ability> ability) const {
  const bool is_named = name && !name->empty();
  std::vector<const ServedModel*> found;
  std::string names;
  for (const auto& model : models_) {
    names += fmt::format(" {}", quote(model->name));
    const bool fits = is_named
                          ? *name == model->name || *name == model->name + ":latest" ||
                                *name == model->source || *name == Path(model->source).filename()
                          : !ability || model->ability() == ability;
    if (fits || models_.size() == 1) {
      found.insert(name == model->name ? found.begin() : found.end(), model.get());
    }
  }
  if (is_named && found.empty()) {
    throw ApiError(
        404, fmt::format("the model {} was not found; this server has{}", quote(*name), names),
        "model", "model_not_found");
  }
  if (found.empty() || (!is_named && ability && found.size() > 1)) {
    throw ApiError(400, "model is missing; this server has" + names, "model");
  }
  if (ability && found[0]->ability() != ability) {
    throw ApiError(400,
                   fmt::format("the model {} is served for {}, not for {}{}", quote(found[0]->name),
                               ability_name(found[0]->ability()), ability_name(*ability),
                               found[0]->ability() == Ability::completion
                                   ? "; serve a model that is made for it, or give --pooling"
                                   : ""),
                   "model");
  }
  return *found[0];
}

bool Catalog::is_loaded(const ServedModel& model) const {
  const Lock lock(mutex_);
  return seats_.at(&model).engine != nullptr;
}

std::shared_ptr<Engine> Catalog::lease(const ServedModel& model, const std::atomic<bool>& cancel) {
  Lock lock(mutex_);
  Seat& seat = seats_.at(&model);
  if (seat.engine && !seat.is_leaving) {
    ++seat.users;
  } else {
    ++seat.waiters;
    try {
      for (const int loads = seat.loads; seat.loads == loads;) {
        if (cancel) throw cancelled();
        if (is_changing_) {
          changed_.wait_for(lock, std::chrono::milliseconds(100));
        } else {
          load(model, lock);
        }
      }
    } catch (...) {
      --seat.waiters;
      throw;
    }
  }
  Engine* engine = seat.engine.get();
  lock.unlock();
  return {engine, [this, &seat](Engine* /*engine*/) {
            const Lock again(mutex_);
            --seat.users;
            seat.last_used = ++uses_;
            changed_.notify_all();
          }};
}

// Null if `coming` fits beside those that are loaded.
const ServedModel* Catalog::choose_to_unload(const ServedModel& coming) const {
  uint64_t total = coming.context.memory;
  const ServedModel* chosen = nullptr;
  const auto rank = [&](const ServedModel* model) {
    return std::pair(seats_.at(model).users > 0, seats_.at(model).last_used);
  };
  for (const auto& [model, seat] : seats_) {
    if (!seat.engine) continue;
    total += model->context.memory;
    if (chosen == nullptr || rank(model) < rank(chosen)) chosen = model;
  }
  // Other programs may have taken memory since the server started.
  const bool is_short = usable_memory() < coming.context.memory - coming.pool_bytes;
  return total > options_.context.memory || is_short ? chosen : nullptr;
}

void Catalog::load(const ServedModel& model, Lock& lock) {
  is_changing_ = true;
  while (const ServedModel* other = choose_to_unload(model)) unload(*other, lock);
  lock.unlock();
  const Clock::time_point start = Clock::now();
  std::unique_ptr<Engine> engine;
  std::string problem;
  try {
    engine = std::make_unique<Engine>(model.checkpoint, model.recorded, model.tokenizer,
                                      model.context, model.batching, *model.counters);
    const Context& context = engine->context();
    const uint64_t mapped = context.footprint().weights - context.budget().packed_weights;
    log_(fmt::format(
        "Loaded {} in {:.1f} s: a context of {} tokens, a pool of up to {}{}", model.name,
        seconds_since(start), model.context_size, format_bytes(model.pool_bytes),
        mapped == 0 ? ""
                    : fmt::format("; {} of the weights do not fit --memory, which is slower",
                                  format_bytes(mapped))));
  } catch (const std::exception& error) {
    problem = error.what();
  }
  lock.lock();
  is_changing_ = false;
  changed_.notify_all();
  if (!engine) throw ApiError(500, fmt::format("cannot load {}: {}", model.name, problem));
  Seat& seat = seats_.at(&model);
  seat.engine = std::move(engine);
  seat.users += std::exchange(seat.waiters, 0);
  ++seat.loads;
}

void Catalog::unload(const ServedModel& model, Lock& lock) {
  Seat& seat = seats_.at(&model);
  seat.is_leaving = true;
  changed_.wait(lock, [&] { return seat.users == 0; });
  std::unique_ptr<Engine> engine = std::move(seat.engine);
  seat.is_leaving = false;
  lock.unlock();
  engine.reset();
  for (const Mapping& file : model.checkpoint.files) release_file_pages(file.bytes());
  model.counters->held_bytes = 0;
  log_("Unloaded " + model.name);
  lock.lock();
}

void Catalog::unload(const ServedModel& model) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return !is_changing_; });
  if (!seats_.at(&model).engine) return;
  is_changing_ = true;
  unload(model, lock);
  is_changing_ = false;
  changed_.notify_all();
}

}  // namespace puna::server
