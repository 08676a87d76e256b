#pragma once

#include <cmath>
#include <random>
#include <vector>

namespace puna {

// A row of one of several kinds: flat, peaked, full of ties, or with far outliers.
inline std::vector<float> random_logits(std::mt19937& random, size_t size) {
  const auto kind = random() % 6;
  std::normal_distribution<float> normal;
  std::vector<float> logits(size);
  for (float& logit : logits) {
    logit = kind == 0   ? 0.3F * normal(random)
            : kind == 1 ? float(random() % 7) / 2 - 1
            : kind == 2 ? 9 + float(random() % 300) * 0x1p-20F  // neighbouring floats
                        : 2.5F * normal(random);
  }
  for (int rank = 1; kind == 3 && rank < 30; ++rank) {
    logits[random() % size] = 20 - 2 * std::log(float(rank));
  }
  if (kind == 4) logits[random() % size] = -1e9;
  return logits;
}

}  // namespace puna
