#pragma once

#include <string_view>
#include <vector>

namespace puna::cpu {

struct Kernels;

struct Isa {
  std::string_view name;
  const Kernels* kernels = nullptr;  // null for "scalar", which is the reference back end
};

// The instruction sets that this CPU has, from the slowest to the fastest.
std::vector<Isa> available_isas();

// The fastest, or the one that PUNA_ISA names.
Isa choose_isa();

}  // namespace puna::cpu
