#include "base/os/instruction_set.h"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/error.h"
#include "base/os/system.h"

namespace puna {
namespace {

constexpr std::array<std::string_view, 6> kInstructionSetNames = {"scalar", "avx2",      "avxvnni",
                                                                  "avx512", "avx512zen", "neon"};

}  // namespace

std::string_view name_of(InstructionSet set) { return kInstructionSetNames[size_t(set)]; }

std::vector<InstructionSet> available_instruction_sets() {
  std::vector<InstructionSet> sets = {InstructionSet::scalar};
#ifdef __x86_64__
  // These also check that the system saves the registers. Every CPU with AVX2 has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back(InstructionSet::avx2);
  // Clang 14's __builtin_cpu_supports does not know AVX-VNNI.
  unsigned leaf[4] = {};
  __get_cpuid_count(7, 1, &leaf[0], &leaf[1], &leaf[2], &leaf[3]);
  if ((leaf[0] & bit_AVXVNNI) != 0) sets.push_back(InstructionSet::avxvnni);
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    sets.push_back(InstructionSet::avx512);
    // Intel's cores have these instructions too, but no adders beside their multipliers.
    if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")) {
      sets.push_back(InstructionSet::avx512zen);
    }
  }
#elif defined(__aarch64__)
  if (has_arm_dot_product()) sets.push_back(InstructionSet::neon);
#endif
  return sets;
}

InstructionSet chosen_instruction_set() {
  const std::vector<InstructionSet> sets = available_instruction_sets();
  const std::string wanted = environment_value("PUNA_ISA");
  if (wanted.empty()) return sets.back();
  std::string names;
  for (const InstructionSet set : sets) {
    if (name_of(set) == wanted) return set;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name_of(set));
  }
  const bool exists = std::ranges::count(kInstructionSetNames, wanted) > 0;
  const char* reason = exists ? "this CPU lacks it" : "there is no such instruction set";
  fail("PUNA_ISA is {}, but {}; choose from {}", quote(wanted), reason, names);
}

}  // namespace puna
