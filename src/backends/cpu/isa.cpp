#include "backends/cpu/isa.h"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/error.h"
#include "base/os/system.h"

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

std::vector<Isa> available_isas() {
  std::vector<Isa> isas = {{"scalar"}};
#ifdef __x86_64__
  // These also check that the system saves the registers. Every CPU with AVX2 has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back({"avx2", &avx2::kKernels});
  // Clang 14's __builtin_cpu_supports does not know AVX-VNNI.
  unsigned leaf[4] = {};
  __get_cpuid_count(7, 1, &leaf[0], &leaf[1], &leaf[2], &leaf[3]);
  if ((leaf[0] & bit_AVXVNNI) != 0) isas.push_back({"avxvnni", &avxvnni::kKernels});
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    isas.push_back({"avx512", &avx512::kKernels});
    // Intel's cores have these instructions too, but would run the kernels more slowly.
    if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")) {
      isas.push_back({"avx512zen", &avx512zen::kKernels});
    }
  }
#elif defined(__aarch64__)
  if (has_arm_dot_product()) isas.push_back({"neon", &neon::kKernels});
#endif
  return isas;
}

Isa choose_isa() {
  const std::vector<Isa> isas = available_isas();
  const std::string wanted = environment_value("PUNA_ISA");
  if (wanted.empty()) return isas.back();
  std::string names;
  for (const Isa& isa : isas) {
    if (isa.name == wanted) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", isa.name);
  }
  constexpr std::array kKnown = {"avx2", "avxvnni", "avx512", "avx512zen", "neon"};
  const bool exists = std::ranges::find(kKnown, wanted) != kKnown.end();
  const char* reason = exists ? "this CPU lacks it" : "there is no such instruction set";
  fail("PUNA_ISA is {}, but {}; choose from {}", quote(wanted), reason, names);
}

}  // namespace puna::cpu
