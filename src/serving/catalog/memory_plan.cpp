#include "serving/catalog/memory_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "runtime/placement/placement.h"

namespace puna::serving {
namespace {

constexpr int kLeastTokens = 2048;
// What stays cached for later requests by default, so that the server does not fill the machine.
constexpr int kKeptTokens = 32768;
constexpr int kTokensPerState = 2048;

struct Demand {
  Footprint footprint;
  uint64_t least;
  uint64_t extra;  // more memory that the model could use for KV cache, and to draft
};

uint64_t pool_bytes(const Footprint& footprint, int64_t tokens, int parallel) {
  return footprint.pool(tokens, int64_t{2} * parallel + tokens / kTokensPerState);
}

bool has_fixed_pool(const ServedModel& model, const PoolOptions& options) {
  return options.kv_tokens > 0 && model.ability() == Ability::completion;
}

bool drafts(const ServedModel& model) {
  return model.ability() == Ability::completion && model.drafts.most > 0;
}

Demand demand_of(const ServedModel& model, const Footprint& footprint, const PoolOptions& options) {
  uint64_t least = footprint.cache(std::min(footprint.held_tokens, kLeastTokens));
  uint64_t most =
      footprint.cache(footprint.held_tokens) + footprint.cache(int64_t{4} * footprint.batch_size);
  if (has_fixed_pool(model, options)) {
    least = most = pool_bytes(footprint, options.kv_tokens, options.parallel);
  } else if (model.ability() == Ability::completion) {
    most = footprint.cache(footprint.held_tokens) * options.parallel +
           pool_bytes(footprint, kKeptTokens, options.parallel);
  }
  if (drafts(model))
    most += footprint.continuations - std::min(footprint.continuations, kLeastContinuationBytes);
  return {footprint, footprint.weights + footprint.working + least, most - least};
}

// A model's least memory, and its share of what is left once the others that fit have theirs.
uint64_t share_of(const Demand& own, std::span<const Demand> all, uint64_t limit) {
  if (own.least >= limit) return limit;
  uint64_t spare = limit - own.least;
  uint64_t wanted = own.extra;
  std::vector<const Demand*> others;
  for (const Demand& demand : all) others.push_back(&demand);
  std::ranges::sort(others, {}, &Demand::least);
  for (const Demand* other : others) {
    if (other == &own || other->least > spare) continue;
    spare -= other->least;
    wanted += other->extra;
  }
  return own.least + (wanted <= spare
                          ? own.extra
                          : uint64_t(double(spare) / double(wanted) * double(own.extra)));
}

// Each model's share of GPU memory. A single model may take all that is free when it loads.
std::vector<uint64_t> gpu_shares(std::vector<Demand> demands, const DeviceChoice& devices) {
  std::vector<uint64_t> shares(demands.size(), devices.memory);
  const std::vector<const Device*> gpus = chosen_gpus(devices);
  if (demands.size() == 1 || gpus.empty()) return shares;
  for (Demand& demand : demands) {
    // Each GPU needs room to work in, and whole layers do not fill it.
    const Footprint& own = demand.footprint;
    const uint64_t whole = bytes_on(*gpus[0], own);
    demand.least = whole +
                   (gpus.size() - 1) * (whole - std::min(whole, own.weights - own.weights / 8)) +
                   devices.held_back + 2 * own.cache(std::min(own.held_tokens, 2 * kLeastTokens));
  }
  for (size_t i = 0; i < demands.size(); ++i)
    shares[i] = share_of(demands[i], demands, devices.memory);
  return shares;
}

// All but the model's share of host memory, which depends on where the models' layers go.
ContextOptions options_for(const ServedModel& model, const Footprint& footprint, uint64_t gpu_share,
                           const PoolOptions& options) {
  ContextOptions context = options.context;
  context.devices.memory = gpu_share;
  context.fits_context_to_cache = true;
  context.drafts = drafts(model);
  if (has_fixed_pool(model, options)) {
    context.expected_tokens = options.kv_tokens;
    context.cache_limit = pool_bytes(footprint, options.kv_tokens, options.parallel);
  }
  return context;
}

void size_model(ServedModel& model, const Footprint& footprint, const PoolOptions& options) {
  const bool is_fixed = has_fixed_pool(model, options);
  const Budget budget = divide_memory(footprint, model.context);
  model.context.placement = budget.placement;  // for each time that the model loads
  model.pool_bytes = budget.cache;
  model.host_bytes =
      footprint.working + budget.packed_weights + budget.continuations - kLeastContinuationBytes;
  if (is_fixed && model.pool_bytes < footprint.pool(options.kv_tokens, 1)) {
    const bool is_gpu = is_bound_by_gpu(budget);
    fail("--kv-tokens {} needs {}, but the {} leaves it {}; lower it, {}", options.kv_tokens,
         format_bytes(footprint.pool(options.kv_tokens, 1)), is_gpu ? "GPU" : "memory limit",
         format_bytes(model.pool_bytes), is_gpu ? kRoomOnGpu : "or raise --memory");
  }
  model.context_size = footprint.longest_sequence(model.pool_bytes);
  const uint64_t kept = is_fixed
                            ? model.pool_bytes
                            : std::min(model.pool_bytes / 2, pool_bytes(footprint, kKeptTokens, 0));
  model.batching = {options.parallel,
                    options.paces_prompts,
                    {.kept_bytes = kept, .disk = options.disk},
                    model.drafts};
}

}  // namespace

bool fits_whole(const RecordedModel& model, const PoolOptions& options) {
  const Footprint needs = footprint(model, options.context);
  const uint64_t cache = options.kv_tokens > 0
                             ? pool_bytes(needs, options.kv_tokens, options.parallel)
                             : needs.cache(needs.held_tokens);
  return puna::fits_whole(needs, cache, options.context);
}

void plan_memory(std::span<ServedModel* const> models, const PoolOptions& options,
                 const ServedModel* only) {
  std::vector<Demand> demands;
  for (const ServedModel* model : models) {
    with_context(model->source, [&] {
      demands.push_back(demand_of(*model, footprint(model->recorded, options.context), options));
    });
  }
  const std::vector<uint64_t> on_gpus = gpu_shares(demands, options.context.devices);
  std::vector<Demand> on_host = demands;
  std::vector<ContextOptions> contexts;
  for (size_t i = 0; i < models.size(); ++i) {
    const ServedModel& model = *models[i];
    ContextOptions& context =
        contexts.emplace_back(options_for(model, demands[i].footprint, on_gpus[i], options));
    if (models.size() == 1) break;
    // Among several, a model takes of the host only what its share of the GPUs leaves there.
    with_context(model.source, [&] { context.placement = place(demands[i].footprint, context); });
    on_host[i] = demand_of(model, context.placement->host, options);
  }
  for (size_t i = 0; i < models.size(); ++i) {
    if (only != nullptr && models[i] != only) continue;
    models[i]->context = contexts[i];
    models[i]->context.memory = share_of(on_host[i], on_host, options.context.memory);
    with_context(models[i]->source, [&] { size_model(*models[i], demands[i].footprint, options); });
  }
}

}  // namespace puna::serving
