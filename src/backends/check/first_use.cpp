#include "backends/check/first_use.h"

#include <fstream>
#include <mutex>
#include <set>

#include "backends/check/self_test.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/user_folders.h"

namespace puna {

void require_right_results(const Device& device, ThreadPool& pool) {
  if (!device.is_gpu()) return;
  const std::string name = device.name();
  const std::string identity = device.identity();
  static std::mutex mutex;
  static std::set<std::string> passed;
  const std::lock_guard lock(mutex);
  if (passed.contains(identity)) return;
  const Path stamp = own_cache_root() / "checked-gpus" / to_hex(digest_of(identity));
  // A folder that cannot be used only means that the next process checks again.
  std::error_code unusable;
  if (!exists(stamp, unusable)) {
    for (const KernelCheck& check : check_kernels(device, pool, 1, Depth::quick)) {
      if (check.passed) continue;
      fail(
          "{} ({}) gives wrong results for {}; use --device cpu, and report what `puna selftest "
          "--device {}` prints",
          name, device.description(), quote(check.name), name.substr(0, name.find(':')));
    }
    create_directories(stamp.parent_path(), unusable);
    std::ofstream(stamp) << device.description() << '\n';
  }
  passed.insert(identity);
}

}  // namespace puna
