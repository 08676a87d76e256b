#pragma once

#include <string_view>
#include <vector>

// The functions between PUNA_BEGIN_TARGET("avx2") and PUNA_END_TARGET are compiled for that
// instruction set. Include all shared headers first, so that their inline functions are not.
#define PUNA_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define PUNA_BEGIN_TARGET(features) \
  PUNA_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define PUNA_END_TARGET PUNA_PRAGMA(clang attribute pop)
#else
#define PUNA_BEGIN_TARGET(features) \
  PUNA_PRAGMA(GCC push_options)     \
  PUNA_PRAGMA(GCC target(features))
#define PUNA_END_TARGET PUNA_PRAGMA(GCC pop_options)
#endif

namespace puna {

// What vector kernels are compiled for. All give the same bits.
enum class InstructionSet { scalar, avx2, avxvnni, avx512, avx512zen, neon };

// As PUNA_ISA takes it.
std::string_view name_of(InstructionSet set);

// Those that this CPU has, from the slowest to the fastest.
std::vector<InstructionSet> available_instruction_sets();

// The fastest, or the one that PUNA_ISA names.
InstructionSet chosen_instruction_set();

}  // namespace puna
