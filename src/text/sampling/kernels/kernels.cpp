#include "text/sampling/kernels/kernels.h"

#include "base/os/instruction_set.h"

namespace puna::sampling {

namespace baseline {
extern const Kernels kKernels;
}
#ifdef __x86_64__
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
#endif

namespace {

const Kernels* kernels_for(InstructionSet set) {
  switch (set) {
#ifdef __x86_64__
    case InstructionSet::avx2:
    case InstructionSet::avxvnni: return &avx2::kKernels;
    case InstructionSet::avx512:
    case InstructionSet::avx512zen: return &avx512::kKernels;
#endif
    default: return &baseline::kKernels;
  }
}

}  // namespace

std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> all;
  for (const InstructionSet set : available_instruction_sets()) {
    if (all.empty() || all.back() != kernels_for(set)) all.push_back(kernels_for(set));
  }
  return all;
}

const Kernels& kernels() {
  static const Kernels* const kChosen = kernels_for(chosen_instruction_set());
  return *kChosen;
}

}  // namespace puna::sampling
