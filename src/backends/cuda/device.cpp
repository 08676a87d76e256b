#include <fmt/core.h>

#include "backends/cuda/cuda.h"
#include "base/clock.h"

namespace puna::cuda {
namespace {

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const Gpu& gpu) : gpu_(gpu), small_(gpu) { small_.multiprocessors = 1; }

  Kind kind() const override { return Kind::gpu; }
  std::string name() const override { return fmt::format("cuda:{}", gpu_.index); }
  std::string description() const override { return gpu_.name; }
  std::string identity() const override { return gpu_.identity; }
  std::string problem() const override { return gpu_.problem; }

  uint64_t usable_memory() const override {
    // Left for the driver's code and graphs, and for a desktop.
    const uint64_t margin = std::min(gpu_.memory / 16, uint64_t{512} << 20);
    return std::max(free_memory(gpu_), margin) - margin;
  }
  uint64_t bank_bytes(const Bank& bank) const override { return packed_bytes(bank); }
  uint64_t weight_bytes(const Plan& plan) const override {
    return allocated_bytes(packed_bytes(plan));
  }
  uint64_t page_bytes(uint64_t size) const override { return allocated_bytes(size); }
  uint64_t working_bytes(const Plan& plan, int step_tokens, int context_size) const override {
    return cuda::working_bytes(plan, gpu_, step_tokens, context_size);
  }

  std::shared_ptr<DeviceWeights> load_weights(const Plan& plan, ThreadPool& pool,
                                              const LoadOptions& options) const override {
    std::shared_ptr<WeightStore> store = store_for(options);
    store->load(plan, pool, options.progress);
    return store;
  }

  std::unique_ptr<Backend> make_backend(const Plan& plan, ThreadPool& pool,
                                        const LoadOptions& options) const override {
    return cuda::make_backend(plan, options.acts_as_small_gpu ? small_ : gpu_, pool,
                              store_for(options));
  }

  // The best of a few copies within the GPU, counting the bytes read and the bytes written.
  // A GPU's memory is its own, so one measurement holds.
  BandwidthProbe bandwidth_probe(ThreadPool& /*pool*/, uint64_t /*host_bytes*/) const override {
    constexpr size_t kBytes = size_t{512} << 20;  // ten times the largest L2 cache
    if (free_memory(gpu_) < 3 * kBytes) return {};
    const std::unique_ptr<Queue> queue = open_queue(gpu_);
    const Buffer buffer(gpu_, *queue, 2 * kBytes, "a test of its bandwidth");
    double best = 0;
    for (int run = 0; run < 5; ++run) {
      queue->wait();
      const Clock::time_point start = Clock::now();
      queue->copy(buffer.address() + kBytes, buffer.address(), kBytes);
      queue->wait();
      best = std::max(best, 2 * kBytes / seconds_since(start));
    }
    return [best] { return best; };
  }

  std::vector<std::pair<std::string, bool>> check_primitives(uint64_t seed) const override {
    return cuda::check_primitives(gpu_, seed);
  }

 private:
  std::shared_ptr<WeightStore> store_for(const LoadOptions& options) const {
    return options.shared != nullptr ? std::static_pointer_cast<WeightStore>(options.shared)
                                     : std::make_shared<WeightStore>(gpu_);
  }

  const Gpu& gpu_;
  Gpu small_;
};

}  // namespace

GpuList find_gpus() {
  const Inventory& found = inventory();
  static const std::vector<CudaDevice> devices(found.gpus.begin(), found.gpus.end());
  // After a fork the inventory is empty, though the parent made devices.
  GpuList list{.absence = found.absence, .is_faulty = found.is_faulty};
  for (const Gpu& gpu : found.gpus) list.gpus.push_back(&devices[gpu.index]);
  return list;
}

}  // namespace puna::cuda
