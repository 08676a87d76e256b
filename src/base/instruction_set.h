#pragma once

#include <string_view>
#include <vector>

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
