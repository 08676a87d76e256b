#include "runtime/placement/placement.h"

#include <fmt/format.h>

#include <fmt/core.h>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/numbers.h"

namespace puna {
namespace {

// Unless -c asks for more, layers go to a GPU for as long as this many tokens fit beside them.
constexpr int kUsualGpuTokens = 4096;

// The bytes that each GPU can give to the model now.
std::vector<uint64_t> rooms_of(const std::vector<const Device*>& gpus, const DeviceChoice& choice) {
  std::vector<uint64_t> rooms;
  double all = 0;
  for (const Device* gpu : gpus) all += double(rooms.emplace_back(gpu->usable_memory()));
  if (choice.memory > 0 && all > double(choice.memory)) {
    for (uint64_t& room : rooms) room = uint64_t(double(room) / all * double(choice.memory));
  }
  if (!rooms.empty()) rooms[0] -= std::min(rooms[0], choice.held_back);
  return rooms;
}

// The most bytes that a part's pages take on a GPU, for each byte of the whole plan's pages.
double cache_share(const Device& gpu, const Plan& whole, const Plan& part) {
  double share = 0;
  for (size_t i = 0; i < whole.streams.size(); ++i) {
    if (const uint64_t own = gpu.page_bytes(part.streams[i].page_bytes); own > 0) {
      share = std::max(share, double(own) / double(whole.streams[i].page_bytes));
    }
  }
  return share;
}

class Placer {
 public:
  Placer(const Footprint& footprint, const ContextOptions& options)
      : footprint_(footprint),
        options_(options),
        plan_(*footprint.plan),
        layers_(split::find_layers(plan_)) {}

  // Places the layers, leaving room for a KV cache of `tokens`. A layer's cost is only an estimate,
  // so each result is checked, and a GPU that is overfull is offered less on the next try.
  std::optional<Placement> fit(const std::vector<const Device*>& gpus, int64_t tokens,
                               const DeviceChoice& choice) const {
    const uint64_t cache = footprint_.cache(tokens);
    const std::vector<LayerCost> costs = layer_costs(*gpus[0], cache);
    const std::vector<uint64_t> rooms = rooms_of(gpus, choice);
    std::vector<uint64_t> for_layers = rooms;
    while (const std::optional<Assignment> assignment = fit_layers(costs, for_layers, choice)) {
      Placement placement = cut(gpus, *assignment);
      placement.rooms = rooms;
      bool fits = true;
      for (size_t i = 0; i < placement.parts.size(); ++i) {
        if (!placement.parts[i].device->is_gpu()) continue;
        const size_t gpu = std::ranges::find(gpus, placement.parts[i].device) - gpus.begin();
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

  // Keeps each layer on the device that already has its weights.
  Placement follow(const SharedWeights& shared) const {
    const Placement& earlier = *shared.placement;
    Assignment assignment = earlier.assignment;
    assignment.of_layers.resize(layers_.count + 1, assignment.of_layers.back());
    Placement placement = cut(earlier.gpus, assignment);
    placement.rooms = rooms_of(earlier.gpus, options_.devices);
    for (size_t i = 0; i < placement.parts.size(); ++i) {
      Placement::Part& part = placement.parts[i];
      if (!part.device->is_gpu()) continue;
      const auto same = std::ranges::find(earlier.parts, part.device, &Placement::Part::device);
      const uint64_t loaded =
          part.weights - shared.on_devices.at(part.device)->missing_bytes(placement.plan_of(i));
      uint64_t room = part.device->usable_memory() + loaded;
      if (options_.devices.memory > 0)
        room = std::min(room, same->weights + same->working + same->cache);
      if (const uint64_t lacking = size_part(placement, i, room, footprint_.cache(1));
          lacking > 0) {
        fail<OutOfMemory>(
            "{} lacks {} for this context; lower its batch size, or load the model with "
            "fewer GPU layers",
            part.device->name(), format_bytes(lacking));
      }
    }
    return placement;
  }

 private:
  std::vector<LayerCost> layer_costs(const Device& gpu, uint64_t cache) const {
    std::vector<LayerCost> costs(layers_.count + 1, {1 + cache / std::max(1, layers_.count)});
    if (layers_.count > 0) costs.back().shared = 1;
    const auto repeats = plan_.repeated_matrices();
    for (const auto& [role, entry] : plan_.entries) {
      for (size_t i = 0; i < entry.ops.size(); ++i) {
        LayerCost& cost = costs[layers_.of_ops.at(role)[i]];
        for (const Bank& bank : banks_of(entry.ops[i])) {
          if (repeats.contains(&bank[0]->matrix)) continue;
          (is_routed(entry.ops[i]) ? cost.experts : cost.shared) += gpu.bank_bytes(bank);
        }
      }
    }
    return costs;
  }

  Placement cut(const std::vector<const Device*>& gpus, const Assignment& assignment) const {
    Placement placement{.host = footprint_,
                        .parts = {},
                        .gpus = gpus,
                        .assignment = assignment,
                        .layers = layers_.count};
    std::map<int, int> parts;  // by device
    const auto part_of = [&](int device) {
      const auto [found, is_new] = parts.try_emplace(device, int(parts.size()));
      if (is_new)
        placement.parts.push_back({device == Assignment::kCpu ? &cpu_device() : gpus[device]});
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
      if (part.device->is_gpu()) {
        part.weights = part.device->weight_bytes(plan);
        part.working =
            part.device->working_bytes(plan, footprint_.step_tokens, footprint_.held_tokens);
        continue;
      }
      const Footprint own = footprint(*footprint_.model, plan, options_);
      host.weights = own.weights;
      host.experts = own.experts;
      host.streams = own.streams;
    }
    return placement;
  }

  // Gives what is left of `room` to the KV cache. Returns the bytes lacking for one of
  // `least_pool`.
  uint64_t size_part(Placement& placement, size_t index, uint64_t room, uint64_t least_pool) const {
    Placement::Part& part = placement.parts[index];
    const double share = cache_share(*part.device, plan_, placement.plan_of(index));
    const uint64_t needed = part.weights + part.working + uint64_t(share * double(least_pool)) + 1;
    if (needed > room) return needed - room;
    if (share == 0) return 0;
    part.cache = room - part.weights - part.working;
    placement.pool_limit = std::min(placement.pool_limit, uint64_t(double(part.cache) / share));
    return 0;
  }

  const Footprint& footprint_;
  const ContextOptions& options_;
  const Plan& plan_;
  split::Layers layers_;
};

Placement place_anew(const Footprint& footprint, const ContextOptions& options) {
  const DeviceChoice& choice = options.devices;
  const std::vector<const Device*> gpus = chosen_gpus(choice);
  if (gpus.empty()) {
    const bool is_asked_for = choice.kind == DeviceChoice::Kind::cpu || choice.layers == 0;
    return {.host = footprint, .why_cpu = is_asked_for ? "" : why_no_gpu()};
  }
  const Placer placer(footprint, options);
  // One GPU is faster than several, and the drivers of the others then need not start.
  if (gpus.size() > 1 && choice.kind == DeviceChoice::Kind::automatic && choice.shares.empty()) {
    DeviceChoice whole = choice;
    whole.layers = choice.layers.value_or(DeviceChoice::kAllLayers);
    if (auto alone = placer.fit({gpus[0]}, footprint.held_tokens, whole)) return std::move(*alone);
  }
  const int64_t usual = options.context_size > 0 ? footprint.held_tokens : kUsualGpuTokens;
  const int64_t tokens = std::min<int64_t>(
      usual + int64_t(std::min<size_t>(options.expected_tokens, INT32_MAX)), footprint.held_tokens);
  if (auto placement =
          placer.fit(gpus, choice.layers && options.context_size == 0 ? 1 : tokens, choice))
    return std::move(*placement);

  const std::vector<uint64_t> rooms = rooms_of(gpus, choice);
  const std::string free = fmt::format(
      "the {} that {} free", format_bytes(std::accumulate(rooms.begin(), rooms.end(), uint64_t{0})),
      gpus.size() > 1 ? "the GPUs have" : gpus[0]->name() + " has");
  if (choice.layers) {
    const std::string cache =
        options.context_size == 0
            ? ""
            : fmt::format(", and the cache of -c {}", format_bytes(footprint.cache(tokens)));
    fail<OutOfMemory>(
        "those layers do not fit {} (all take {}{}); lower -ngl{}{}, or leave it out to fit as "
        "many as can",
        free, format_bytes(bytes_on(*gpus[0], footprint)), cache, cache.empty() ? "" : " or -c",
        footprint.experts > 0 ? ", add --cpu-moe" : "");
  }
  if (choice.needs_gpu()) {
    fail<OutOfMemory>(
        "no part of the model fits {}; stop what else runs there, lower -c or -b, or use --device "
        "cpu",
        free);
  }
  return {.host = footprint,
          .why_cpu = "no part of the model fits " + free,
          .gpus = gpus,
          .rooms = rooms};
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

std::string file_notice(const Footprint& needs, const Budget& budget) {
  const uint64_t in_file = needs.weights - budget.packed_weights;
  if (in_file <= needs.experts) {
    return fmt::format(
        "{} of experts do not fit the memory limit of {}, so they run from the file, which is "
        "slower. Shared weights stay packed and resident, and experts are prefetched once routed.",
        format_bytes(in_file), format_bytes(budget.limit));
  }
  return fmt::format(
      "{} of the weights do not fit the memory limit of {}. They are read from the file at every "
      "step, which is slower.{}",
      format_bytes(in_file), format_bytes(budget.limit),
      needs.experts > 0 ? " Experts are prefetched once routed." : "");
}

}  // namespace

std::shared_ptr<const Placement> place(const Footprint& footprint, const ContextOptions& options) {
  const std::shared_ptr<const Placement>& known = options.placement;
  if (known != nullptr && known->host.plan == footprint.plan &&
      known->rooms == rooms_of(known->gpus, options.devices))
    return known;
  return std::make_shared<Placement>(options.weights == nullptr ? place_anew(footprint, options)
                                     : options.weights->placement->uses_gpu()
                                         ? Placer(footprint, options).follow(*options.weights)
                                         : Placement{footprint});
}

uint64_t bytes_on(const Device& device, const Footprint& footprint) {
  return device.weight_bytes(*footprint.plan) +
         device.working_bytes(*footprint.plan, footprint.step_tokens, footprint.held_tokens);
}

std::vector<std::string> describe(const Placement& placement) {
  if (!placement.why_cpu.empty())
    return {fmt::format("This runs on the CPU, since {}.", placement.why_cpu)};
  if (!placement.uses_gpu()) return {};
  std::vector<std::string> lines;
  for (const Placement::Part& part : placement.parts) {
    std::string what = layer_range(placement, part);
    if (part.device->is_gpu()) {
      lines.push_back(fmt::format(
          "{} ({}) has {}: {} of weights, {} to work in, and room for {} of cache.",
          part.device->name(), part.device->description(), what, format_bytes(part.weights),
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

std::string device_names(const Placement& placement) {
  std::vector<std::string> names;
  for (const Placement::Part& part : placement.parts) names.push_back(part.device->name());
  return fmt::format("{}", fmt::join(names, ","));
}

std::vector<std::string> memory_notices(const Budget& budget) {
  std::vector<std::string> lines = describe(*budget.placement);
  const Footprint& host = budget.placement->host;
  if (budget.packed_weights < host.weights) lines.push_back(file_notice(host, budget));
  return lines;
}

}  // namespace puna
