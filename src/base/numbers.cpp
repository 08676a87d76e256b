#include "base/numbers.h"

#include <fmt/core.h>

namespace puna {

std::string format_bytes(uint64_t bytes) {
  const auto size = double(bytes);
  if (size >= 1e9) return fmt::format("{:.2f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} MB", size / 1e6);
  if (size >= 1e3) return fmt::format("{:.1f} kB", size / 1e3);
  return fmt::format("{} B", bytes);
}

}  // namespace puna
