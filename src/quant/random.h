#pragma once

#include <cstdint>
#include <vector>

#include "quant/format.h"

namespace puna {

// `count` weights with random codes, and scales that keep them under about `magnitude`.
std::vector<uint8_t> random_weights(const Format& format, size_t count, float magnitude,
                                    uint64_t seed);

}  // namespace puna
