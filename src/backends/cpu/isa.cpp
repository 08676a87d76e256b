#include "backends/cpu/isa.h"

#include <cstdlib>

#include "base/error.h"

namespace puna::cpu {

namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas = {{"scalar"}};
#ifdef __x86_64__
  // These also check that the system saves the registers. Every CPU with AVX2 has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back({"avx2", &avx2::kKernels});
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    isas.push_back({"avx512", &avx512::kKernels});
  }
#endif
  return isas;
}

Isa choose_isa() {
  const std::vector<Isa> isas = available_isas();
  const char* variable = std::getenv("PUNA_ISA");
  const std::string_view wanted = variable == nullptr ? "" : variable;
  if (wanted.empty()) return isas.back();
  std::string names;
  for (const Isa& isa : isas) {
    if (isa.name == wanted) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", isa.name);
  }
  const char* reason = wanted == "avx2" || wanted == "avx512" ? "this CPU lacks it"
                       : wanted == "avxvnni" || wanted == "neon"
                           ? "Puna has no kernels for it yet"
                           : "there is no such instruction set";
  fail("PUNA_ISA is {}, but {}; choose from {}", quote(wanted), reason, names);
}

}  // namespace puna::cpu
