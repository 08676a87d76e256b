#include "runtime/placement/memory_notice.h"

#include <fmt/core.h>

#include "base/numbers.h"
#include "runtime/placement/placement.h"

namespace puna {

namespace {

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

std::vector<std::string> memory_notices(const Budget& budget) {
  std::vector<std::string> lines = describe(*budget.placement);
  const Footprint& host = budget.placement->host;
  if (budget.packed_weights < host.weights) lines.push_back(file_notice(host, budget));
  return lines;
}

}  // namespace puna
