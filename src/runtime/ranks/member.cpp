#include "runtime/ranks/member.h"

#include "base/json.h"
#include "base/os/resources.h"
#include "base/os/thread_placement.h"
#include "runtime/placement/local_backend.h"
#include "runtime/placement/placement.h"

namespace puna::ranks {
namespace {

Message message_of(Kind kind, const Json& json) {
  return Writer(kind).put_all<uint8_t>(Json::to_cbor(json)).take();
}

Json json_of(Reader reader) {
  const auto bytes = reader.get_all<uint8_t>();
  return Json::from_cbor(bytes.begin(), bytes.end());
}

// All that a command line can change in a plan.
std::string settings_of(const RecordedModel& model) {
  const Plan& plan = model.plan;
  const CacheFormats formats = plan.caches.empty() ? CacheFormats() : plan.caches[0].formats;
  std::string text = fmt::format("-ctk {} -ctv {}{}{}", formats.keys->name, formats.values->name,
                                 plan.entries.contains(Role::draft) ? " --draft mtp" : "",
                                 model.purpose == Purpose::embedding ? " --embedding" : "");
  if (!plan.rounds_to_bfloat) text += " PUNA_ACTIVATIONS=f32";
  for (const AttachedAdapter& adapter : plan.adapters) {
    text += " --lora " + to_hex(adapter.digest).substr(0, 8);
  }
  return text;
}

// Divides a host's GPUs among its ranks. Returns a digest of this rank's, or nothing for none.
std::string assign_gpus(DeviceChoice& choice, int local_rank, int ranks_on_host) {
  const std::vector<const Device*> gpus = chosen_gpus(choice);
  if (gpus.empty()) return "";
  const int groups = choice.shares.empty() ? std::min(ranks_on_host, int(gpus.size())) : 1;
  Digest digest = {};
  choice.gpus.clear();
  for (size_t i = local_rank % groups; i < gpus.size(); i += groups) {
    choice.gpus.push_back(gpus[i]->name());
    digest = digest_of(gpus[i]->identity() + gpus[i]->name(), digest);
  }
  return to_hex(digest);
}

}  // namespace

Json Member::describe(const Json& order) {
  const int ranks_on_host = order.at("sharers").at(link_.rank());
  ContextOptions& own = model_.options;
  if (own.memory == 0) own.memory = usable_memory() / ranks_on_host;
  threads_ = std::max(1, default_threads() / (machine_.is_bound ? 1 : ranks_on_host));
  const std::string gpus =
      assign_gpus(own.devices, order.at("places").at(link_.rank()), ranks_on_host);
  return {{"path", model_.path},
          {"files", to_hex(model_.files)},
          {"settings", settings_of(model_.recorded)},
          {"joint_options", model_.joint_options},
          {"gpus", gpus},
          {"memory", gpus.empty() ? own.memory : usable_gpu_memory(own.devices)}};
}

Json Member::budget(const Json& order) {
  options_ = model_.options;
  options_.context_size = order.at("context_size");
  options_.batch_size = order.at("batch_size");
  options_.expected_tokens = order.at("expected_tokens");
  if (const uint64_t left = order.at("first_memory"); left > 0 && link_.rank() == 0) {
    options_.memory = std::min(options_.memory, left);
  }
  if (link_.rank() == 0) options_.devices.held_back = order.at("first_held_back");
  const Plan& part = cut_.parts[link_.rank()].plan;
  const Footprint own = footprint(model_.recorded, part, options_);
  budget_ = divide_memory(own, options_);
  return {{"limit", budget_.limit},
          {"weights", own.weights},
          {"unpacked", budget_.placement->host.weights - budget_.packed_weights},
          {"devices", puna::describe(*budget_.placement)},
          {"pool", split::largest_pool(model_.recorded.plan, part, budget_.cache)}};
}

Json Member::load(const Json& order, ThreadPool* pool) {
  stage_.reset();
  Json report = budget(order);
  if (pool == nullptr) {
    const int asked = options_.threads > 0 ? options_.threads : order.at("threads").get<int>();
    pool_ = std::make_unique<ThreadPool>(asked > 0 ? asked : threads_);
    pool = pool_.get();
  }
  stage_ =
      std::make_unique<Stage>(cut_, link_.rank(), make_local_backend(options_, budget_, *pool));
  report["threads"] = pool->size();
  return report;
}

Json Member::execute(const Json& order, const std::function<RankModel()>& open,
                     ThreadPool* pool) noexcept {
  Json report = Json::object();
  try {
    const std::string task = order.at("task");
    if (task == "greet") report = {{"version", machine_.version}, {"is_bound", machine_.is_bound}};
    if (task == "open") {
      model_ = open();
      report = describe(order);
    }
    if (task == "cut") {
      if (const uint64_t share = order.at("gpu_shares").at(link_.rank()); share > 0)
        model_.options.devices.memory = share;
      const Plan& plan = model_.recorded.plan;
      const std::vector<int> ranks = order.at("ranks_of_layers");
      cut_ = split::cut_plan(plan, split::find_layers(plan).owners(ranks), link_.size());
    }
    if (task == "budget") report = budget(order);
    if (task == "load") report = load(order, pool);
  } catch (const std::bad_alloc&) {
    report["error"] = "out of memory; set a lower --memory";
  } catch (const std::exception& error) {
    report["error"] = error.what();
  }
  report["host"] = machine_.host;
  return report;
}

// An order is forwarded before it is carried out, so that all ranks work on it at once.
void Member::follow(const std::function<RankModel()>& open) {
  const bool is_last = link_.rank() + 1 == link_.size();
  Json report;
  for (Message message; !(message = link_.receive()).empty();) {
    const Reader reader(message);
    if (reader.kind() == Kind::order) {
      if (!is_last) link_.send(message);
      report = execute(json_of(reader), open, nullptr);
    } else if (reader.kind() == Kind::reports) {
      Json reports = json_of(reader);
      reports.push_back(report);
      link_.send(message_of(Kind::reports, reports));
    } else if (reader.kind() == Kind::unload) {
      if (!is_last) link_.send(message);
      stage_.reset();
    } else if (Message next = stage_->pass_on(std::move(message)); !next.empty()) {
      model_.recorded.files.check();
      link_.send(std::move(next));
    }
  }
}

std::vector<Json> Member::ask(const Json& order, const std::function<RankModel()>& open,
                              ThreadPool* pool) {
  link_.send(message_of(Kind::order, order));
  link_.send(message_of(Kind::reports, Json::array({execute(order, open, pool)})));
  Message message = link_.receive();
  std::vector<Json> reports = json_of(Reader(message));
  for (size_t rank = 0; rank < reports.size(); ++rank) {
    if (!reports[rank].contains("error")) continue;
    fail("rank {} on {}: {}", rank, reports[rank]["host"].get<std::string>(),
         reports[rank]["error"].get<std::string>());
  }
  return reports;
}

}  // namespace puna::ranks
