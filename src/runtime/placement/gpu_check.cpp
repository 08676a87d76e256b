#include "runtime/placement/gpu_check.h"

#include <fstream>
#include <mutex>
#include <set>

#include "backends/check/self_test.h"
#include "backends/cuda/driver.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/user_folders.h"

namespace puna {

void require_right_results(const cuda::Gpu& gpu, ThreadPool& pool) {
  static std::mutex mutex;
  static std::set<std::string> passed;
  const std::lock_guard lock(mutex);
  if (passed.contains(gpu.identity)) return;
  const Path stamp = own_cache_root() / "checked-gpus" / to_hex(digest_of(gpu.identity));
  // A folder that cannot be used only means that the next process checks again.
  std::error_code unusable;
  if (!exists(stamp, unusable)) {
    for (const KernelCheck& check : check_kernels(gpu, pool, 1, Depth::quick)) {
      if (check.passed) continue;
      fail(
          "{} ({}) gives wrong results for {}; use --device cpu, and report what `puna selftest "
          "--device cuda` prints",
          device_name(gpu), gpu.name, quote(check.name));
    }
    create_directories(stamp.parent_path(), unusable);
    std::ofstream(stamp) << gpu.name << '\n';
  }
  passed.insert(gpu.identity);
}

}  // namespace puna
