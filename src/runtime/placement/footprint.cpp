#include "runtime/placement/footprint.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/numbers.h"
#include "runtime/kv_cache/page_tables.h"
#include "runtime/placement/cluster.h"
#include "runtime/placement/placement.h"
#include "runtime/speculation/step_costs.h"

namespace puna {
namespace {

constexpr int kLargestDefaultBatch = 512;
constexpr int kSmallestDefaultBatch = 128;  // the smallest that runs the kernels at full speed
// The program, its libraries and a vocabulary.
constexpr uint64_t kProgramBytes = uint64_t{32} << 20;
constexpr uint64_t kMostContinuationBytes = uint64_t{32} << 20;
// Unless -c asks for more, weights stay packed for as long as this many tokens fit beside them.
constexpr int kUsualTokens = 2048;

uint64_t bytes_of(const Linear& op) {
  return op.weights.matrix.size() + (op.gate ? op.gate->matrix.size() : 0);
}

// The bytes of an op's matrices that one token reads.
uint64_t bytes_read_by(const Op& op) {
  if (const auto* bank = std::get_if<ExpertLinear>(&op.kind))
    return bank->slots * bytes_of(bank->experts[0]);
  const auto* linear = std::get_if<Linear>(&op.kind);
  return linear != nullptr ? bytes_of(*linear) : 0;
}

std::map<int, double> cell_costs(const Plan& plan) {
  constexpr double kFloatCost = 4;  // a product in attention, relative to one of integer weights
  std::map<int, double> costs;
  double products = 1;
  for (const Op* op : plan.main_ops()) {
    const auto* bank = std::get_if<ExpertLinear>(&op->kind);
    if (const auto* linear = bank ? bank->experts.data() : std::get_if<Linear>(&op->kind)) {
      products += double(linear->weights.matrix.weights()) * (linear->gate ? 2 : 1) *
                  (bank ? bank->slots : 1);
    } else if (const auto* attend = std::get_if<Attend>(&op->kind)) {
      costs[plan.caches[attend->cache].window] +=
          kFloatCost * (plan.values[op->inputs[0]].width + plan.values[op->output].width);
    }
  }
  for (auto& [window, cost] : costs) cost /= products;
  return costs;
}

bool may_use_gpu(const ContextOptions& options) {
  return options.weights != nullptr ? options.weights->placement->uses_gpu()
                                    : !chosen_gpus(options.devices).empty();
}

// Halves the batch until a step's activations are small beside the weights.
int default_batch_size(uint64_t weights, uint64_t token_bytes) {
  int size = kLargestDefaultBatch;
  while (size > kSmallestDefaultBatch && size * token_bytes > weights / 16) size /= 2;
  return size;
}

}  // namespace

uint64_t Footprint::cache(int64_t tokens) const {
  uint64_t bytes = 0;
  for (const StreamShape& stream : streams) {
    bytes += peak_pages(stream, tokens, batch_size) * stream.page_bytes;
  }
  return bytes;
}

int Footprint::longest_sequence(uint64_t pool_bytes) const {
  int fits = 0;
  for (int step = 1 << 29; step > 0; step /= 2) {
    const int size = fits + step;
    if (size <= context_size && cache(int64_t{size} * (held_tokens / context_size)) <= pool_bytes) {
      fits = size;
    }
  }
  return fits;
}

uint64_t Footprint::pool(int64_t tokens, int64_t states) const {
  uint64_t bytes = 0;
  for (const StreamShape& stream : streams) {
    bytes += (stream.is_state ? states : pages_for(stream, tokens)) * stream.page_bytes;
  }
  return bytes;
}

double Footprint::token_cost(int depth) const {
  double cost = 1;
  for (const auto& [window, each] : cell_costs) {
    cost += each * (window > 0 ? std::min(depth, window) : depth);
  }
  return cost;
}

double mtp_cost(const Plan& plan) {
  const auto bytes = [&](Role role) {
    double sum = 0;
    for (const Op& op : plan.entries.at(role).ops) sum += double(bytes_read_by(op));
    return sum;
  };
  return bytes(Role::draft) / bytes(Role::main);
}

Footprint footprint(const RecordedModel& model, const ContextOptions& options) {
  return footprint(model, model.plan, options);
}

Footprint footprint(const RecordedModel& model, const Plan& plan, const ContextOptions& options) {
  if (model.position_limit > 0 && options.context_size > model.position_limit) {
    fail("-c is {}, but this model has positions for only {} tokens", options.context_size,
         model.position_limit);
  }
  Footprint result{
      .model = &model,
      .plan = &plan,
      .context_size = options.context_size > 0 ? options.context_size : model.context_length,
      .streams = plan.streams,
      .cell_costs = cell_costs(plan)};
  result.held_tokens = result.context_size * (model.has_encoder() ? 2 : 1);
  const Device& cpu = cpu_device();
  result.weights = cpu.weight_bytes(plan);
  result.weights_per_token = cpu.bank_bytes(plan.linear_weights());
  for (const Tensor* matrix : plan.routed_matrices()) result.experts += matrix->size();
  bool takes_whole_texts = false;
  uint64_t result_width = 0;
  for (const auto& [role, entry] : plan.entries) {
    if (named_role(role) == Role::main) {
      result_width = std::max<uint64_t>(result_width, plan.result_width(role));
    }
    takes_whole_texts = takes_whole_texts || entry.is_bidirectional;
    for (const Op& op : entry.ops) {
      const auto* linear = std::get_if<Linear>(&op.kind);
      if (linear != nullptr && named_role(role) != Role::main)
        result.weights_per_token -= bytes_of(*linear);
    }
  }
  for (const Op* op : plan.main_ops()) {
    const auto* bank = std::get_if<ExpertLinear>(&op->kind);
    if (bank == nullptr) continue;
    result.weights_per_token -= (bank->experts.size() - bank->slots) * bytes_of(bank->experts[0]);
  }
  // A step of no tokens takes only the adapters' memory.
  result.adapters = cpu.working_bytes(plan, 0, 0);
  const uint64_t token_bytes = cpu.working_bytes(plan, 1, 0) - result.adapters;
  // Short steps fill the pipeline of ranks sooner.
  result.batch_size = options.batch_size > 0       ? options.batch_size
                      : options.cluster != nullptr ? kSmallestDefaultBatch
                      : model.purpose == Purpose::embedding || may_use_gpu(options)
                          ? kLargestDefaultBatch
                          : default_batch_size(result.weights, token_bytes);
  const uint64_t step_tokens = takes_whole_texts ? std::max(result.batch_size, result.context_size)
                                                 : std::min(result.batch_size, result.context_size);
  result.step_tokens = int(step_tokens);
  const uint64_t results = model.purpose == Purpose::embedding
                               ? step_tokens
                               : std::min<uint64_t>(step_tokens, kWidestDraftStep);
  const uint64_t saved = plan.state_stream < 0 ? 0 : plan.entries.at(Role::replay).embedding_width;
  result.working = kProgramBytes + result.adapters + step_tokens * token_bytes +
                   results * (result_width + saved) * sizeof(float);
  if (model.purpose == Purpose::generation) {
    result.continuations = std::clamp(std::bit_floor(result.weights / 16), kLeastContinuationBytes,
                                      kMostContinuationBytes);
  }
  return result;
}

namespace {

// The part of `room` that the tables of continuations leave to the KV cache: what was asked for, or
// a whole sequence. If that does not fit and no size was asked for, they may take a sixteenth.
uint64_t kept_for_cache(const Footprint& footprint, const ContextOptions& options, uint64_t room) {
  if (options.cache_limit > 0) return std::min(room, options.cache_limit);
  const uint64_t whole = footprint.cache(footprint.held_tokens);
  return whole <= room || options.context_size > 0 ? std::min(room, whole) : room - room / 16;
}

Budget divide_host_memory(const Footprint& footprint, uint64_t most_for_tables,
                          const ContextOptions& options) {
  const uint64_t limit = options.memory > 0 ? options.memory : cpu_device().usable_memory();
  if (limit < footprint.working + footprint.cache(1)) {
    fail(
        "this model needs at least {} of memory, but the limit is {}; raise --memory, or lower -b "
        "or -c",
        format_bytes(footprint.working + footprint.cache(1)), format_bytes(limit));
  }
  const uint64_t spare = limit - footprint.working;
  const int tokens = options.context_size > 0 ? options.context_size
                                              : std::min(footprint.context_size, kUsualTokens);
  const auto expected =
      int64_t(std::clamp<size_t>(options.expected_tokens, 1, footprint.held_tokens));
  const int64_t with_headroom = std::min<int64_t>(expected + tokens, footprint.held_tokens);
  const uint64_t for_cache = std::max(std::min(footprint.cache(expected), spare),
                                      std::min(footprint.cache(with_headroom), spare / 2));
  // Experts are packed only if all of them fit.
  const uint64_t wanted =
      footprint.weights - (footprint.weights > spare - for_cache ? footprint.experts : 0);
  const uint64_t packed = options.weights == nullptr ? std::min(wanted, spare - for_cache)
                          : options.weights->is_whole
                              ? footprint.weights
                              : std::min(footprint.weights, options.weights->bytes);
  if (packed > spare) {
    fail(
        "the memory limit of {} leaves no room beside the weights; raise it, or lower the batch "
        "size",
        format_bytes(limit));
  }
  const uint64_t room = spare - packed;
  const uint64_t unused =
      room - std::min(room, std::max(for_cache, kept_for_cache(footprint, options, room)));
  const uint64_t tables = std::max(
      kLeastContinuationBytes,
      std::bit_floor(std::min({most_for_tables, limit / 64, kLeastContinuationBytes + unused})));
  return {.limit = limit,
          .packed_weights = packed,
          .cache = std::min(room - (tables - kLeastContinuationBytes),
                            options.cache_limit > 0 ? options.cache_limit : room),
          .continuations = tables};
}

}  // namespace

Budget divide_memory(const Footprint& footprint, const ContextOptions& options) {
  if (options.cluster != nullptr) return options.cluster->divide_memory(footprint, options);
  const std::shared_ptr<const Placement> placement = place(footprint, options);
  Budget budget =
      divide_host_memory(placement->host, options.drafts ? footprint.continuations : 0, options);
  budget.placement = placement;
  if (!placement->uses_gpu()) return budget;
  uint64_t pool =
      std::min(placement->pool_limit, options.cache_limit > 0 ? options.cache_limit : UINT64_MAX);
  for (size_t i = 0; i < placement->parts.size(); ++i) {
    if (placement->parts[i].device->is_gpu()) continue;
    pool =
        std::min(pool, split::largest_pool(*footprint.plan, placement->plan_of(i), budget.cache));
  }
  budget.cache = pool;
  return budget;
}

bool fits_whole(const Footprint& footprint, uint64_t cache, ContextOptions options) {
  options.cache_limit = cache;
  Budget budget;
  try {
    budget = divide_memory(footprint, options);
  } catch (const Error&) {
    return false;
  }
  const Placement& placement = *budget.placement;
  const auto has_cpu_layers = [](const Placement::Part& part) {
    return !part.device->is_gpu() && part.end_layer > part.first_layer;
  };
  const bool is_on_gpus = placement.uses_gpu() && placement.cpu_expert_layers == 0 &&
                          std::ranges::none_of(placement.parts, has_cpu_layers);
  // Shared weights are packed already, or never will be.
  return budget.cache >= cache && (is_on_gpus || !may_use_gpu(options)) &&
         (options.weights != nullptr || budget.packed_weights >= placement.host.weights);
}

}  // namespace puna
