#pragma once

#include <cstdint>
#include <vector>

#include "weights/quant/format.h"

namespace puna {

// `count` weights with random codes, and scales that keep them under about `magnitude`, which is
// from 0.05 to 2 for an integer format.
std::vector<uint8_t> random_weights(const Format& format, size_t count, float magnitude,
                                    uint64_t seed);

}  // namespace puna
