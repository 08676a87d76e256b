#include "runtime/context/chunking.h"

#include <algorithm>

namespace puna {

std::vector<int> schedule(std::span<const int> waiting, int budget, bool whole) {
  int left = budget;
  std::vector<int> chosen(waiting.size());
  for (const bool decoding : {true, false}) {
    for (size_t i = 0; i < waiting.size(); ++i) {
      if ((waiting[i] == 1) != decoding) continue;
      chosen[i] = !whole                                 ? std::min(waiting[i], left)
                  : waiting[i] <= left || left == budget ? waiting[i]
                                                         : 0;
      left -= chosen[i];
    }
  }
  return chosen;
}

}  // namespace puna
