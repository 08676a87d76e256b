#include "backends/cpu/isa.h"

#include "base/os/instruction_set.h"

namespace puna::cpu {

#ifdef __x86_64__
namespace avx2 {
extern const Kernels kKernels;
}
namespace avxvnni {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
namespace avx512zen {
extern const Kernels kKernels;
}
#elif defined(__aarch64__)
namespace neon {
extern const Kernels kKernels;
}
#endif

namespace {

Isa isa_of(InstructionSet set) {
  const std::string_view name = name_of(set);
  switch (set) {
#ifdef __x86_64__
    case InstructionSet::avx2: return {name, &avx2::kKernels};
    case InstructionSet::avxvnni: return {name, &avxvnni::kKernels};
    case InstructionSet::avx512: return {name, &avx512::kKernels};
    case InstructionSet::avx512zen: return {name, &avx512zen::kKernels};
#elif defined(__aarch64__)
    case InstructionSet::neon: return {name, &neon::kKernels};
#endif
    default: return {name};
  }
}

}  // namespace

std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
  for (const InstructionSet set : available_instruction_sets()) isas.push_back(isa_of(set));
  return isas;
}

Isa choose_isa() { return isa_of(chosen_instruction_set()); }

}  // namespace puna::cpu
