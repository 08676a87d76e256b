#pragma once

#include "base/thread_pool.h"
#include "plan/backend.h"

namespace puna {

// Matrices that a device has loaded, for any number of plans of one checkpoint to share.
class DeviceWeights {
 public:
  virtual ~DeviceWeights() = default;

  // The device memory that a back end for `plan` would add to these weights.
  virtual uint64_t missing_bytes(const Plan& /*plan*/) const { return 0; }
  // For weights in host memory: keeps them from being swapped out.
  virtual void lock_in_memory() const {}
  // Whether host memory holds a copy of the tensor, so that its file need not be locked too.
  virtual bool has_host_copy_of(const Tensor& /*tensor*/) const { return false; }
};

struct LoadOptions {
  // The most bytes of matrices that the CPU packs. It reads the others from their files.
  uint64_t budget = UINT64_MAX;
  // Matrices that this device loaded earlier, which are not loaded again.
  std::shared_ptr<DeviceWeights> shared = {};
  std::function<void(double fraction)> progress = {};  // called on the loading thread; may throw
  // For the self-test: a GPU divides the work of small matrices as it does that of large ones.
  bool acts_as_small_gpu = false;
};

// Each call measures the speed that the memory has now, in bytes per second.
using BandwidthProbe = std::function<double()>;

// Hardware that can run a plan, or a part of one: the CPU or a GPU. backends/devices lists them.
class Device {
 public:
  // The CPU gives the reference back end's bits. A GPU's results are within rounding of them.
  enum class Kind { cpu, gpu };

  virtual ~Device() = default;

  virtual Kind kind() const = 0;
  bool is_gpu() const { return kind() == Kind::gpu; }
  // As --device takes it: "cpu", or a back end's name, a colon and a number.
  virtual std::string name() const = 0;
  // A GPU's product name, or the instruction set that the CPU's kernels use.
  virtual std::string description() const = 0;
  // Changes whenever the results might: with the hardware, its driver or the kernels.
  virtual std::string identity() const { return description(); }
  // Why the device cannot be used; empty if it can.
  virtual std::string problem() const { return ""; }

  // The bytes that Puna may take of the device's memory now.
  virtual uint64_t usable_memory() const = 0;
  // What the device's memory is charged for one bank, and for all of a plan's matrices.
  virtual uint64_t bank_bytes(const Bank& bank) const = 0;
  virtual uint64_t weight_bytes(const Plan& plan) const = 0;
  // What it is charged for a KV cache page of `size` bytes.
  virtual uint64_t page_bytes(uint64_t size) const { return size; }
  // The most that a back end takes beside matrices and pages, for steps of up to `step_tokens`.
  // Throws Unsupported if the plan is past a limit of the kernels.
  virtual uint64_t working_bytes(const Plan& plan, int step_tokens, int context_size) const = 0;

  // Loads a plan's matrices, for LoadOptions::shared. Null if the device reads them in place. The
  // plan must outlive the result.
  virtual std::shared_ptr<DeviceWeights> load_weights(const Plan& plan, ThreadPool& pool,
                                                      const LoadOptions& options) const = 0;
  // The device, the plan, the pool and any shared weights must outlive the result.
  virtual std::unique_ptr<Backend> make_backend(const Plan& plan, ThreadPool& pool,
                                                const LoadOptions& options) const = 0;

  // Null if the memory's speed cannot be measured. A probe holds at most `host_bytes` of host
  // memory, and the device and the pool must outlive it.
  virtual BandwidthProbe bandwidth_probe(ThreadPool& pool, uint64_t host_bytes) const = 0;
  // For the self-test: each instruction that the kernels rely on, and whether it works as
  // specified.
  virtual std::vector<std::pair<std::string, bool>> check_primitives(uint64_t /*seed*/) const {
    return {};
  }
};

// The GPUs that one back end finds. They last as long as the process.
struct GpuList {
  std::vector<const Device*> gpus = {};
  std::string absence = {};  // why there are none
  bool is_faulty = false;    // there is a driver, so the user would expect a GPU
};

}  // namespace puna
