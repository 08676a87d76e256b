#pragma once

#include "plan/device.h"

namespace puna {

// Throws unless a GPU passes the quick self-test. A pass is remembered in Puna's cache folder,
// under the device's identity. The CPU is not checked.
void require_right_results(const Device& device, ThreadPool& pool);

}  // namespace puna
