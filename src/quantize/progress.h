#pragma once

#include <functional>
#include <string_view>

namespace puna {

// Callbacks for long work, since the library prints nothing. Either may throw to stop the work.
struct Progress {
  std::function<void(std::string_view stage, double fraction)> advance = [](std::string_view,
                                                                            double) {};
  std::function<void(std::string_view line)> note = [](std::string_view) {};
};

}  // namespace puna
