#include "engine/footprint.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/resources.h"
#include "plan/backend.h"

namespace puna {
namespace {

constexpr int kDefaultBatchSize = 512;
// The program, its libraries and a vocabulary.
constexpr uint64_t kProgramBytes = uint64_t{32} << 20;
// Unless -c asks for more, weights stay packed for as long as this many tokens fit beside them.
constexpr int kUsualTokens = 2048;

}  // namespace

uint64_t Footprint::cache(int64_t tokens) const {
  return divide_up<uint64_t>(tokens, kPageCells) * page;
}

Footprint footprint(const RecordedModel& model, const ContextOptions& options) {
  const Plan& plan = model.plan;
  Footprint needs{
      .context_size = options.context_size > 0 ? options.context_size : model.context_length,
      .batch_size = options.batch_size > 0 ? options.batch_size : kDefaultBatchSize,
      .page = page_bytes(plan)};
  uint64_t widest_input = 0;
  for (const Weights* weights : plan.linear_weights()) {
    needs.weights += weights->matrix.bytes.size();
    widest_input = std::max<uint64_t>(widest_input, weights->matrix.columns());
  }
  const uint64_t step_tokens = std::min(needs.batch_size, needs.context_size);
  const uint64_t floats =
      step_tokens * (plan.arena_floats_per_token + widest_input) + plan.result_width();
  needs.working = kProgramBytes + floats * sizeof(float);
  return needs;
}

Budget divide_memory(const Footprint& needs, const ContextOptions& options) {
  const uint64_t limit = options.memory > 0 ? options.memory : usable_memory();
  if (limit < needs.working + needs.page) {
    fail("this model needs at least {} of memory, but the limit is {}; raise --memory, or lower -b",
         format_bytes(needs.working + needs.page), format_bytes(limit));
  }
  const uint64_t spare = limit - needs.working;
  const int tokens =
      options.context_size > 0 ? options.context_size : std::min(needs.context_size, kUsualTokens);
  const uint64_t for_cache = std::max(needs.page, std::min(needs.cache(tokens), spare / 2));
  const uint64_t packed = std::min(needs.weights, spare - for_cache);
  return {limit, packed, (spare - packed) / needs.page};
}

}  // namespace puna
