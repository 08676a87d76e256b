#include "serving/catalog/catalog.h"

#include <thread>

#include "base/numbers.h"
#include "base/os/resources.h"
#include "runtime/placement/placement.h"
#include "serving/catalog/request_error.h"

namespace puna::serving {
namespace {

// A cancel flag wakes no thread, so a wait polls it this often.
constexpr auto kPatience = std::chrono::milliseconds(50);
// A file that stays the same for this long is taken to be written in full.
constexpr auto kSettlingTime = std::chrono::seconds(1);

bool is_other_name_of(const ServedModel& model, const std::string& name) {
  return name == model.name + ":latest" || name == model.source ||
         name == Path(model.source).filename();
}

}  // namespace

Catalog::Catalog(std::vector<std::unique_ptr<ServedModel>> models, PoolOptions options, Log log,
                 Reopen reopen)
    : options_(options),
      log_(std::move(log)),
      reopen_(std::move(reopen)),
      all_opened_(std::move(models)) {
  for (const auto& model : all_opened_) models_.push_back(model.get());
  if (options_.context.memory == 0) options_.context.memory = usable_memory();
  DeviceChoice& devices = options_.context.devices;
  if (models_.size() > 1) devices.memory = usable_gpu_memory(devices);
  plan_memory(models_, options_);
  for (const ServedModel* model : models_) residences_[model];
}

std::vector<const ServedModel*> Catalog::models() const {
  const Lock lock(mutex_);
  return {models_.begin(), models_.end()};
}

size_t Catalog::index_of(const std::optional<std::string>& name, Ability ability) const {
  const bool is_named = name && !name->empty();
  const std::vector<const ServedModel*> all = models();
  std::vector<size_t> found;
  std::string names;
  for (size_t i = 0; i < all.size(); ++i) {
    if (name == all[i]->name || all.size() == 1) return i;
    names += fmt::format(" {}", quote(all[i]->name));
    if (is_named ? is_other_name_of(*all[i], *name) : all[i]->ability() == ability)
      found.push_back(i);
  }
  if (found.size() == 1) return found[0];
  if (is_named && found.empty()) {
    throw RequestError(
        RequestError::unknown_model,
        fmt::format("the model {} was not found; this server has{}", quote(*name), names), "model");
  }
  const std::string problem =
      is_named ? fmt::format("the model {} is ambiguous", quote(*name)) : "model is missing";
  throw RequestError(RequestError::invalid, problem + "; this server has" + names, "model");
}

const ServedModel& Catalog::find(const std::optional<std::string>& name,
                                 std::optional<Ability> ability) {
  const size_t index = index_of(name, ability.value_or(Ability::completion));
  if (ability && reopen_ && models()[index]->watched_files().have_changed())
    reopen_if_changed(index);
  const ServedModel& found = *models()[index];
  if (ability && found.ability() != ability) {
    throw RequestError(RequestError::invalid,
                       fmt::format("the model {} is served for {}, not for {}{}", quote(found.name),
                                   ability_name(found.ability()), ability_name(*ability),
                                   found.ability() == Ability::completion
                                       ? "; serve a model that is made for it, or give --pooling"
                                       : ""),
                       "model");
  }
  return found;
}

void Catalog::reopen_if_changed(size_t index) {
  const std::lock_guard one_at_a_time(reopening_);  // so nobody else writes `models_`
  std::vector<ServedModel*> next = models_;
  const ServedModel& old = *next[index];
  if (!old.watched_files().have_changed()) return;
  unload(old);
  std::unique_ptr<ServedModel> model;
  try {
    model = reopen_(old.source);
    std::this_thread::sleep_for(kSettlingTime);
    model->watched_files().check();
    next[index] = model.get();
    plan_memory(next, options_, model.get());
  } catch (const std::exception& error) {
    throw RequestError(
        RequestError::failed,
        fmt::format("a file of {} changed on disk, and it cannot be opened again: {}", old.name,
                    error.what()));
  }
  model->name = old.name;
  model->adapter_scales = old.adapter_scales;
  model->counters = old.counters;
  log_(fmt::format("Opened {} again, since one of its files changed on disk", old.name));
  const Lock lock(mutex_);
  residences_[model.get()];
  models_[index] = all_opened_.emplace_back(std::move(model)).get();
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
