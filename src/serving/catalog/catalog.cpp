#include "serving/catalog/catalog.h"

#include "base/numbers.h"
#include "base/os/resources.h"
#include "runtime/placement/placement.h"
#include "serving/catalog/request_error.h"

namespace puna::serving {
namespace {

// A cancel flag wakes no thread, so a wait polls it this often.
constexpr auto kPatience = std::chrono::milliseconds(50);

}  // namespace

Catalog::Catalog(std::vector<std::unique_ptr<ServedModel>> models, PoolOptions options, Log log)
    : models_(std::move(models)), options_(options), log_(std::move(log)) {
  if (options_.context.memory == 0) options_.context.memory = usable_memory();
  DeviceChoice& devices = options_.context.devices;
  if (models_.size() > 1) devices.memory = usable_gpu_memory(devices);
  plan_memory(models_, options_);
  for (const auto& model : models_) residences_[model.get()];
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
                          : model->ability() == ability.value_or(Ability::completion);
    if (fits || models_.size() == 1) {
      found.insert(name == model->name ? found.begin() : found.end(), model.get());
    }
  }
  if (is_named && found.empty()) {
    throw RequestError(
        RequestError::unknown_model,
        fmt::format("the model {} was not found; this server has{}", quote(*name), names), "model");
  }
  if (found.empty() || (!is_named && found.size() > 1)) {
    throw RequestError(RequestError::invalid, "model is missing; this server has" + names, "model");
  }
  if (ability && found[0]->ability() != ability) {
    throw RequestError(
        RequestError::invalid,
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
  return residences_.at(&model).engine != nullptr;
}

std::shared_ptr<Engine> Catalog::lease(const ServedModel& model, const std::atomic<bool>& cancel) {
  Lock lock(mutex_);
  Residence& residence = residences_.at(&model);
  const int loads = residence.loads;
  ++residence.waiters;
  try {
    while (residence.loads == loads && (!residence.engine || residence.is_leaving)) {
      if (cancel) throw cancelled();
      if (is_changing_) {
        changed_.wait_for(lock, kPatience);
      } else {
        load(model, cancel, lock);
      }
    }
  } catch (...) {
    --residence.waiters;
    throw;
  }
  if (residence.loads == loads) {
    --residence.waiters;
    ++residence.users;
  }
  residence.is_unwanted = false;
  Engine* engine = residence.engine.get();
  lock.unlock();
  return {engine, [this, &model, &residence](Engine* /*engine*/) {
            Lock again(mutex_);
            --residence.users;
            residence.last_used = ++uses_;
            changed_.notify_all();
            unload_if_unwanted(model, again);
          }};
}

// The model to unload first, or null if `coming` fits beside those that are loaded.
const ServedModel* Catalog::choose_to_unload(const ServedModel& coming) const {
  uint64_t total = coming.context.memory;
  uint64_t on_gpus = coming.context.devices.memory;
  const ServedModel* chosen = nullptr;
  const auto rank = [&](const ServedModel* model) {
    return std::pair(residences_.at(model).users > 0, residences_.at(model).last_used);
  };
  for (const auto& [model, residence] : residences_) {
    if (!residence.engine) continue;
    total += model->context.memory;
    on_gpus += model->context.devices.memory;
    if (chosen == nullptr || rank(model) < rank(chosen)) chosen = model;
  }
  // Other programs may have taken memory since the server started.
  const bool is_short = usable_memory() < coming.host_bytes;
  return total > options_.context.memory || on_gpus > options_.context.devices.memory || is_short
             ? chosen
             : nullptr;
}

void Catalog::make_room(const ServedModel& coming, const std::atomic<bool>& cancel, Lock& lock) {
  while (const ServedModel* other = cancel ? nullptr : choose_to_unload(coming)) {
    Residence& residence = residences_.at(other);
    residence.is_leaving = true;
    if (residence.users > 0) changed_.wait_for(lock, kPatience);
    residence.is_leaving = false;
    if (residence.users == 0 && residence.engine) unload_now(*other, lock);
  }
}

void Catalog::load(const ServedModel& model, const std::atomic<bool>& cancel, Lock& lock) {
  is_changing_ = true;
  make_room(model, cancel, lock);
  if (cancel) {
    is_changing_ = false;
    return changed_.notify_all();
  }
  lock.unlock();
  const Clock::time_point start = Clock::now();
  std::unique_ptr<Engine> engine;
  std::string problem;
  bool lacks_memory = false;
  try {
    engine = std::make_unique<Engine>(model.checkpoint, model.recorded, model.tokenizer,
                                      model.context, model.batching, *model.counters);
    const Context& context = engine->context();
    log_(fmt::format("Loaded {} in {:.1f} s: a context of {} tokens, a pool of up to {}",
                     model.name, seconds_since(start), context.context_size(),
                     format_bytes(context.budget().cache)));
    for (const std::string& line : memory_notices(context.budget())) log_(line);
  } catch (const std::exception& error) {
    problem = error.what();
    lacks_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
                   dynamic_cast<const OutOfMemory*>(&error) != nullptr;
  }
  lock.lock();
  is_changing_ = false;
  changed_.notify_all();
  if (!engine)
    throw RequestError(lacks_memory ? RequestError::out_of_memory : RequestError::failed,
                       fmt::format("cannot load {}: {}", model.name, problem));
  Residence& residence = residences_.at(&model);
  residence.engine = std::move(engine);
  residence.users += std::exchange(residence.waiters, 0);
  ++residence.loads;
}

void Catalog::unload_now(const ServedModel& model, Lock& lock) {
  std::unique_ptr<Engine> engine = std::move(residences_.at(&model).engine);
  lock.unlock();
  engine.reset();
  for (const Mapping& file : model.checkpoint.files) release_file_pages(file.bytes());
  model.counters->held_bytes = 0;
  log_("Unloaded " + model.name);
  lock.lock();
}

void Catalog::unload_if_unwanted(const ServedModel& model, Lock& lock) {
  const Residence& residence = residences_.at(&model);
  if (residence.is_unwanted && residence.users == 0 && residence.engine) unload_now(model, lock);
}

void Catalog::unload(const ServedModel& model) {
  Lock lock(mutex_);
  residences_.at(&model).is_unwanted = true;
  unload_if_unwanted(model, lock);
}

}  // namespace puna::serving
