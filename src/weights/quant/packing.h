#pragma once

#include "weights/quant/format.h"

namespace puna {

// The inverse of a format's `unpack`, whose comment gives the layout. The bytes must be zero.
using Pack = void (*)(const Block& block, uint8_t* bytes);

// Null for a format that Puna does not write.
Pack packer_of(const Format& format);

}  // namespace puna
