#include "text/sampling/kernels/kernels.h"

#include "base/os/system.h"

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

std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> all = {&baseline::kKernels};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) all.push_back(&avx2::kKernels);
  if (__builtin_cpu_supports("avx512dq")) all.push_back(&avx512::kKernels);
#endif
  return all;
}

const Kernels& kernels() {
  static const Kernels* const kChosen = [] {
    const std::vector<const Kernels*> all = available_kernels();
    const std::string wanted = environment_value("PUNA_ISA");
    if (wanted.empty() || wanted.starts_with("avx512")) return all.back();
    return wanted.starts_with("avx") && all.size() > 1 ? all[1] : all[0];
  }();
  return *kChosen;
}

}  // namespace puna::sampling
