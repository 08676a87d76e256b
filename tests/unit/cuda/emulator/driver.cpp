// backends/cuda/driver.h over the host's heap, where ASan watches every buffer.
#include "backends/cuda/driver.h"

#include <cstring>
#include <map>
#include <mutex>
#include <sstream>

#include "backends/cuda/buffer.h"
#include "base/error.h"
#include "cuda/emulator/emulator.h"
#include "cuda/emulator/primitives.h"

namespace puna::cuda {
namespace {

constexpr std::align_val_t kAlignment{256};

std::mutex mutex;

struct Allocation {
  size_t size;
  int gpu;
};
std::map<Address, Allocation> allocations;

class EmulatedGraph final : public Graph {
 public:
  EmulatedGraph(const Gpu& gpu, std::span<const Launch> launches)
      : gpu_(gpu), launches_(launches.begin(), launches.end()) {}

  void start() override {
    const std::lock_guard lock(mutex);
    for (const Launch& launch : launches_) {
      const emulator::EmulatedKernel kernel =
          reinterpret_cast<emulator::Describe>(find_kernel(launch.kernel, launch.layout))();
      PUNA_ASSERT(launch.threads <= kernel.most_threads &&
                  launch.arguments.size() == kernel.argument_bytes);
      emulator::run_grid(launch.blocks, launch.threads,
                         [&] { kernel.run(launch.arguments.data()); });
      ++emulator::usage_of(gpu_.index).launches;
    }
  }

 private:
  const Gpu& gpu_;
  std::vector<Launch> launches_;
};

class EmulatedQueue final : public Queue {
 public:
  explicit EmulatedQueue(const Gpu& gpu) : gpu_(gpu), usage_(emulator::usage_of(gpu.index)) {}

  Address allocate(size_t size) override {
    const std::lock_guard lock(mutex);
    if (usage_.bytes + allocated_bytes(size) > gpu_.memory) return 0;
    const auto address = Address(std::memset(operator new(size, kAlignment), 0xFF, size));
    allocations[address] = {size, gpu_.index};
    usage_.most_bytes = std::max(usage_.most_bytes, usage_.bytes += allocated_bytes(size));
    return address;
  }
  void release(Address address) noexcept override {
    const std::lock_guard lock(mutex);
    usage_.bytes -= allocated_bytes(allocations.extract(address).mapped().size);
    operator delete(reinterpret_cast<void*>(address), kAlignment);
  }
  void upload(Address to, const void* from, size_t size) override {
    std::memcpy(own(to, size), from, size);
  }
  void download(void* to, Address from, size_t size) override {
    std::memcpy(to, own(from, size), size);
  }
  void* pinned(size_t size) override {
    pinned_ = std::vector<uint8_t>(size);
    return pinned_.data();
  }
  void copy(Address to, Address from, size_t size) override {
    std::memcpy(own(to, size), own(from, size), size);
  }
  void clear(Address address, size_t size) override { std::memset(own(address, size), 0, size); }
  std::unique_ptr<Graph> record(std::span<const Launch> launches) override {
    const std::lock_guard lock(mutex);
    ++usage_.graphs;
    return std::make_unique<EmulatedGraph>(gpu_, launches);
  }
  void wait() override {}

 private:
  // The range must lie in one allocation of this GPU.
  void* own(Address address, size_t size) const {
    const std::lock_guard lock(mutex);
    const auto next = allocations.upper_bound(address);
    PUNA_ASSERT(next != allocations.begin());
    const auto& [start, allocation] = *std::prev(next);
    PUNA_ASSERT(allocation.gpu == gpu_.index && address + size <= start + allocation.size);
    return reinterpret_cast<void*>(address);
  }

  const Gpu& gpu_;
  emulator::Usage& usage_;
  std::vector<uint8_t> pinned_;
};

}  // namespace

bool emulator::has_faulty_products = std::getenv("PUNA_EMULATED_FAULT") != nullptr;

emulator::Usage& emulator::usage_of(int gpu) {
  static std::vector<Usage> all(inventory().gpus.size());
  return all.at(gpu);
}

const Inventory& inventory() {
  static const Inventory found = [] {
    const char* chosen = std::getenv("PUNA_EMULATED_GPUS");
    std::istringstream sizes(chosen != nullptr ? chosen : "1000000000 1000000000 1000000000");
    const char* count = std::getenv("PUNA_EMULATED_MULTIPROCESSORS");
    Inventory all{.absence = "none is emulated"};
    for (uint64_t size = 0; sizes >> size;) {
      const int index = int(all.gpus.size());
      all.gpus.push_back(
          {index, "Emulated GPU", "emulated", count != nullptr ? std::stoi(count) : 2, size});
    }
    return all;
  }();
  return found;
}

uint64_t free_memory(const Gpu& gpu) {
  const std::lock_guard lock(mutex);
  return gpu.memory - emulator::usage_of(gpu.index).bytes;
}

std::unique_ptr<Queue> open_queue(const Gpu& gpu) { return std::make_unique<EmulatedQueue>(gpu); }

}  // namespace puna::cuda
