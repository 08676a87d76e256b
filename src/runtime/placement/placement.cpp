#include "runtime/placement/placement.h"

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "backends/cuda/cuda.h"
#include "base/error.h"

namespace puna {
namespace {

// Unless -c asks for more, layers go to a GPU for as long as this many tokens fit beside them.
constexpr int kUsualGpuTokens = 4096;

bool is_routed(const Op& op) {
  return std::holds_alternative<ExpertLinear>(op.kind) && op.inputs.size() > 1;
}

uint64_t working_bytes(const cuda::Gpu& gpu, const Plan& plan, const Footprint& needs) {
  return cuda::working_bytes(plan, gpu, needs.step_tokens, needs.held_tokens);
}

// The most that a part's pages take of a GPU for each byte of the whole plan's.
double cache_share(const Plan& whole, const Plan& part) {
  double share = 0;
  for (size_t i = 0; i < whole.streams.size(); ++i) {
    if (const uint64_t own = cuda::allocated_bytes(part.streams[i].page_bytes); own > 0) {
      share = std::max(share, double(own) / double(whole.streams[i].page_bytes));
    }
  }
  return share;
}

class Placer {
 public:
  Placer(const Footprint& needs, const ContextOptions& options)
      : needs_(needs), options_(options), plan_(*needs.plan), layers_(split::find_layers(plan_)) {}

  // With room for a cache of so many tokens. The estimate for a layer leaves some things out, so
  // each result is checked, and a GPU that is over is given less.
  std::optional<Placement> fit(const std::vector<const cuda::Gpu*>& gpus, int64_t tokens,
                               const DeviceChoice& choice) const {
    const uint64_t cache = needs_.cache(tokens);
    const std::vector<LayerCost> costs = layer_costs(cache);
    const std::vector<uint64_t> rooms = rooms_of(gpus);
    std::vector<uint64_t> for_layers = rooms;
    while (const std::optional<Assignment> assignment = fit_layers(costs, for_layers, choice)) {
      Placement placement = cut(gpus, *assignment);
      bool fits = true;
      for (size_t i = 0; i < placement.parts.size(); ++i) {
        if (placement.parts[i].gpu == nullptr) continue;
        const size_t gpu = std::ranges::find(gpus, placement.parts[i].gpu) - gpus.begin();
        const uint64_t lacking = size_part(placement, i, rooms[gpu], cache);
        if (lacking == 0) continue;
        fits = false;
        const uint64_t estimate = assignment->cost_of(int(gpu), costs);
        for_layers[gpu] = estimate - std::min(estimate, lacking);
      }
      if (fits) return placement;
    }
    return std::nullopt;
  }

  Placement follow(const Placement& earlier) const {
    Assignment assignment = earlier.assignment;
    assignment.of_layers.resize(layers_.count + 1, assignment.of_layers.back());
    Placement placement = cut(earlier.gpus, assignment);
    for (size_t i = 0; i < placement.parts.size(); ++i) {
      Placement::Part& part = placement.parts[i];
      if (part.gpu == nullptr) continue;
      const auto same = std::ranges::find(earlier.parts, part.gpu, &Placement::Part::gpu);
      part.store = same->store;
      const uint64_t loaded = part.weights - part.store->missing_bytes(placement.plan_of(i));
      uint64_t room = usable_memory(*part.gpu) + loaded;
      if (options_.devices.memory > 0)
        room = std::min(room, same->weights + same->working + same->cache);
      if (const uint64_t lacking = size_part(placement, i, room, needs_.cache(1)); lacking > 0) {
        fail<OutOfMemory>(
            "{} lacks {} for this context; lower its batch size, or load the model with "
            "fewer GPU layers",
            device_name(*part.gpu), format_bytes(lacking));
      }
    }
    return placement;
  }

  std::vector<uint64_t> rooms_of(const std::vector<const cuda::Gpu*>& gpus) const {
    const DeviceChoice& choice = options_.devices;
    std::vector<uint64_t> rooms;
    double all = 0;
    for (const cuda::Gpu* gpu : gpus) all += double(rooms.emplace_back(usable_memory(*gpu)));
    if (choice.memory > 0 && all > double(choice.memory)) {
      for (uint64_t& room : rooms) room = uint64_t(double(room) * double(choice.memory) / all);
    }
    rooms[0] -= std::min(rooms[0], choice.held_back);
    return rooms;
  }

 private:
  std::vector<LayerCost> layer_costs(uint64_t cache) const {
    std::vector<LayerCost> costs(layers_.count + 1, {1 + cache / std::max(1, layers_.count)});
    if (layers_.count > 0) costs.back().shared = 1;
    const auto repeats = plan_.repeated_matrices();
    for (const auto& [role, entry] : plan_.entries) {
      for (size_t i = 0; i < entry.ops.size(); ++i) {
        LayerCost& cost = costs[layers_.of_ops.at(role)[i]];
        for (const cuda::Bank& bank : cuda::banks_of(entry.ops[i])) {
          if (repeats.contains(&bank[0]->matrix)) continue;
          (is_routed(entry.ops[i]) ? cost.experts : cost.shared) += cuda::packed_bytes(bank);
        }
      }
    }
    return costs;
  }

  Placement cut(const std::vector<const cuda::Gpu*>& gpus, const Assignment& assignment) const {
    Placement placement{
        .gpus = gpus, .assignment = assignment, .layers = layers_.count, .host = needs_};
    std::map<int, int> parts;  // by device
    const auto part_of = [&](int device) {
      const auto [found, is_new] = parts.try_emplace(device, int(parts.size()));
      if (is_new) placement.parts.push_back({device == Assignment::kCpu ? nullptr : gpus[device]});
      return found->second;
    };
    std::vector<int> of_layers;
    for (int layer = 0; layer <= layers_.count; ++layer) {
      Placement::Part& part =
          placement.parts[of_layers.emplace_back(part_of(assignment.of_layers[layer]))];
      if (part.end_layer == 0) part.first_layer = layer;
      part.end_layer = layer + 1;
    }
    split::OpNumbers owners = layers_.owners(of_layers);
    std::set<int> divided;
    for (const auto& [role, entry] : plan_.entries) {
      for (size_t i = 0; i < entry.ops.size(); ++i) {
        const int layer = layers_.of_ops.at(role)[i];
        if (!is_routed(entry.ops[i]) || layer >= assignment.cpu_expert_layers) continue;
        owners[role][i] = part_of(Assignment::kCpu);
        if (assignment.of_layers[layer] != Assignment::kCpu) divided.insert(layer);
      }
    }
    placement.cpu_expert_layers = int(divided.size());
    if (parts.size() > 1) placement.cut = split::cut_plan(plan_, owners, int(parts.size()));

    Footprint& host = placement.host;
    host.weights = host.experts = 0;
    for (StreamShape& stream : host.streams) stream.page_bytes = 0;
    for (size_t i = 0; i < placement.parts.size(); ++i) {
      Placement::Part& part = placement.parts[i];
      const Plan& plan = placement.plan_of(i);
      if (part.gpu != nullptr) {
        part.weights = cuda::allocated_bytes(cuda::packed_bytes(plan));
        part.working = working_bytes(*part.gpu, plan, needs_);
        continue;
      }
      const Footprint own = footprint(*needs_.model, plan, options_);
      host.weights = own.weights;
      host.experts = own.experts;
      host.streams = own.streams;
    }
    return placement;
  }

  // Gives the rest of `room` to the cache, and tells what is lacking for a pool of `least_pool`.
  uint64_t size_part(Placement& placement, size_t index, uint64_t room, uint64_t least_pool) const {
    Placement::Part& part = placement.parts[index];
    const double share = cache_share(plan_, placement.plan_of(index));
    const uint64_t needed = part.weights + part.working + uint64_t(share * double(least_pool)) + 1;
    if (needed > room) return needed - room;
    if (share == 0) return 0;
    part.cache = room - part.weights - part.working;
    placement.pool_limit = std::min(placement.pool_limit, uint64_t(double(part.cache) / share));
    return 0;
  }

  const Footprint& needs_;
  const ContextOptions& options_;
  const Plan& plan_;
  split::Layers layers_;
};

// Why a GPU that the user can see is not there to be used.
std::string unusable_gpus() {
  const cuda::Inventory& inventory = cuda::inventory();
  if (inventory.is_faulty) return inventory.absence;
  if (inventory.gpus.empty()) return "";
  const cuda::Gpu& gpu = inventory.gpus[0];
  return fmt::format("{} ({}) cannot be used: {}", device_name(gpu), gpu.name, gpu.problem);
}

Placement place_anew(const Footprint& needs, const ContextOptions& options) {
  const DeviceChoice& choice = options.devices;
  const std::vector<const cuda::Gpu*> gpus = chosen_gpus(choice);
  if (gpus.empty()) {
    return {.remark = choice.kind == DeviceChoice::Kind::cpu || choice.layers == 0
                          ? ""
                          : unusable_gpus()};
  }
  const Placer placer(needs, options);
  // One GPU is faster than several, and the others are then not even woken.
  if (gpus.size() > 1 && choice.kind == DeviceChoice::Kind::automatic && choice.shares.empty()) {
    DeviceChoice whole = choice;
    whole.layers = choice.layers.value_or(DeviceChoice::kAllLayers);
    if (auto alone = placer.fit({gpus[0]}, needs.held_tokens, whole)) return std::move(*alone);
  }
  const int64_t usual = options.context_size > 0 ? needs.held_tokens : kUsualGpuTokens;
  const int64_t tokens = std::min<int64_t>(
      usual + int64_t(std::min<size_t>(options.expected_tokens, INT32_MAX)), needs.held_tokens);
  if (auto placement =
          placer.fit(gpus, choice.layers && options.context_size == 0 ? 1 : tokens, choice))
    return std::move(*placement);

  const std::vector<uint64_t> rooms = placer.rooms_of(gpus);
  const std::string free = fmt::format(
      "the {} that {} free", format_bytes(std::accumulate(rooms.begin(), rooms.end(), uint64_t{0})),
      gpus.size() > 1 ? "the GPUs have" : device_name(*gpus[0]) + " has");
  if (choice.layers) {
    const std::string cache =
        options.context_size == 0
            ? ""
            : fmt::format(", and the cache of -c {}", format_bytes(needs.cache(tokens)));
    fail<OutOfMemory>(
        "those layers do not fit {} (all take {}{}); lower -ngl{}{}, or leave it out to fit as "
        "many as can",
        free, format_bytes(bytes_on(*gpus[0], needs)), cache, cache.empty() ? "" : " or -c",
        needs.experts > 0 ? ", add --cpu-moe" : "");
  }
  if (choice.needs_gpu()) {
    fail<OutOfMemory>(
        "no part of the model fits {}; stop what else runs there, lower -c or -b, or use --device "
        "cpu",
        free);
  }
  return {.remark = "no part of the model fits " + free};
}

std::string layer_range(const Placement& placement, const Placement::Part& part) {
  const int last = std::min(part.end_layer, placement.layers) - 1;
  const bool has_output = part.end_layer > placement.layers;
  if (part.first_layer == 0 && has_output) return "all layers";
  if (last < part.first_layer) return has_output ? "the output" : "";
  return (last == part.first_layer ? fmt::format("layer {}", last)
                                   : fmt::format("layers {} to {}", part.first_layer, last)) +
         (has_output ? " and the output" : "");
}

}  // namespace

std::shared_ptr<const Placement> place(const Footprint& needs, const ContextOptions& options) {
  if (options.weights != nullptr) {
    const Placement* earlier = options.weights->placement.get();
    if (earlier == nullptr || earlier->parts.empty()) return nullptr;
    return std::make_shared<Placement>(Placer(needs, options).follow(*earlier));
  }
  Placement placement = place_anew(needs, options);
  if (placement.parts.empty() && placement.remark.empty()) return nullptr;
  for (Placement::Part& part : placement.parts) {
    if (part.gpu != nullptr) part.store = std::make_shared<cuda::WeightStore>(*part.gpu);
  }
  return std::make_shared<Placement>(std::move(placement));
}

uint64_t bytes_on(const cuda::Gpu& gpu, const Footprint& needs) {
  return cuda::allocated_bytes(cuda::packed_bytes(*needs.plan)) +
         working_bytes(gpu, *needs.plan, needs);
}

std::vector<std::string> describe(const Placement& placement) {
  if (placement.parts.empty())
    return {fmt::format("This runs on the CPU, since {}.", placement.remark)};
  std::vector<std::string> lines;
  for (const Placement::Part& part : placement.parts) {
    std::string what = layer_range(placement, part);
    if (part.gpu != nullptr) {
      lines.push_back(
          fmt::format("{} ({}) has {}: {} of weights, {} to work in, and room for {} of cache.",
                      device_name(*part.gpu), part.gpu->name, what, format_bytes(part.weights),
                      format_bytes(part.working), format_bytes(part.cache)));
      continue;
    }
    if (const int count = placement.cpu_expert_layers; count > 0) {
      what += fmt::format("{}the experts of {} {}layer{}", what.empty() ? "" : " and ", count,
                          what.empty() ? "" : "more ", count > 1 ? "s" : "");
    }
    lines.push_back(
        fmt::format("The CPU has {}: {} of weights.", what, format_bytes(placement.host.weights)));
  }
  return lines;
}

std::string device_names(const Placement* placement) {
  if (placement == nullptr || placement->parts.empty()) return "cpu";
  std::vector<std::string> names;
  for (const Placement::Part& part : placement->parts)
    names.push_back(part.gpu != nullptr ? device_name(*part.gpu) : "cpu");
  return fmt::format("{}", fmt::join(names, ","));
}

}  // namespace puna
