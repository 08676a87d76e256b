#pragma once

#include "plan/backend.h"
#include "runtime/split/cut.h"

namespace puna::split {

// Makes a part's back end. The plan outlives it.
using BackendFactory = std::function<std::unique_ptr<Backend>(int part, const Plan& plan)>;

// Runs the parts in turn, on the calling thread. Its pages are the whole plan's, in the portable
// layout.
std::unique_ptr<Backend> make_backend(Cut cut, const BackendFactory& factory);

}  // namespace puna::split
