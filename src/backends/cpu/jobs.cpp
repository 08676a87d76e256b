#include "backends/cpu/jobs.h"

#include <algorithm>

namespace puna::cpu {
namespace {

bool is_light(const Op& op) { return is_row_local(op.kind) && linears_of(op).empty(); }

bool is_linear(const Op& op) { return std::holds_alternative<Linear>(op.kind); }

std::span<const Op> first_job(std::span<const Op> ops, const LinearRunner& linear) {
  if (const auto* write = std::get_if<CacheWrite>(&ops[0].kind); write && ops.size() > 1) {
    const auto* attend = std::get_if<Attend>(&ops[1].kind);
    return ops.first(attend != nullptr && attend->cache == write->cache ? 2 : 1);
  }
  const auto is_plain_linear = [&](const Op& op) {
    return is_linear(op) && op.inputs.size() == 1 && linear.handover_of(op) == nullptr;
  };
  const auto joins = [&](const Op& op) {
    return is_light(ops[0])
               ? is_light(op)
               : is_plain_linear(ops[0]) && is_plain_linear(op) && op.inputs == ops[0].inputs;
  };
  return {ops.begin(), std::find_if_not(ops.begin() + 1, ops.end(), joins)};
}

}  // namespace

std::vector<CpuJob> jobs_of(const Plan& plan, std::span<const Op> ops, const LinearRunner& linear) {
  const auto rows_of = [&](const Op& op) { return plan.values[op.output].rows; };
  std::vector<CpuJob> jobs;
  std::optional<size_t> last_reader;  // of weights
  while (!ops.empty()) {
    const std::span<const Op> job = first_job(ops, linear);
    // A handover computes the activation between its op and its reader.
    const Handover* handover = linear.handover_of(job[0]);
    ops = ops.subspan(handover != nullptr ? handover->reader - ops.data() : job.size());

    if (is_linear(job[0]) && last_reader) {
      jobs[*last_reader].next_panels.assign(int(job.size()), [&](int i) {
        return &linear.weights()[std::get<Linear>(job[i].kind).weights.matrix];
      });
    }
    const bool follows_light =
        !jobs.empty() && is_light(jobs.back().ops[0]) && jobs.back().linears.empty();
    if (is_linear(job[0]) && follows_light && rows_of(jobs.back().ops[0]) == rows_of(job[0])) {
      jobs.back().linears = job;
    } else {
      jobs.push_back({job});
    }
    if (!linears_of(job[0]).empty()) last_reader = jobs.size() - 1;
  }
  return jobs;
}

}  // namespace puna::cpu
