// The static CUDA runtime looks for a driver when it is first asked, so the program needs none.
#include <cuda_runtime_api.h>

#include "backends/cuda/driver.h"
#include "base/error.h"
#include "base/os/system.h"

namespace puna::cuda {
namespace {

constexpr int kOldestCapability = 75;

void check(cudaError_t status, const Gpu& gpu) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation) {
    fail<OutOfMemory>("cuda:{} ({}) is out of memory; stop what else uses it, or use --device cpu",
                      gpu.index, gpu.name);
  }
  fail("cuda:{} ({}) failed: {}; run `puna selftest --device cuda`, or use --device cpu", gpu.index,
       gpu.name, cudaGetErrorString(status));
}

void* pointer_to(Address address) { return reinterpret_cast<void*>(address); }

std::string version_name(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

Inventory take_inventory() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return {.absence = "there is no NVIDIA driver"};
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || status == cudaErrorStubLibrary) {
    return {.absence = "the NVIDIA driver shows no GPU"};
  }
  if (status == cudaErrorInsufficientDriver) {
    return {.absence = fmt::format("the NVIDIA driver is for CUDA {}, and this Puna needs {}",
                                   version_name(driver), CUDART_VERSION / 1000),
            .is_faulty = true};
  }
  if (status != cudaSuccess) {
    return {.absence = fmt::format("the NVIDIA driver failed: {}", cudaGetErrorString(status)),
            .is_faulty = true};
  }
  const std::string release = driver_version("nvidia");
  Inventory found;
  for (int index = 0; index < count; ++index) {
    Gpu& gpu = found.gpus.emplace_back(Gpu{index});
    cudaDeviceProp facts;
    if (const cudaError_t error = cudaGetDeviceProperties(&facts, index); error != cudaSuccess) {
      gpu.problem = cudaGetErrorString(error);
      continue;
    }
    gpu.name = facts.name;
    gpu.identity = std::string(facts.uuid.bytes, sizeof facts.uuid.bytes) + version_name(driver) +
                   release + PUNA_KERNEL_DIGEST;
    gpu.multiprocessors = facts.multiProcessorCount;
    gpu.memory = facts.totalGlobalMem;
    if (10 * facts.major + facts.minor < kOldestCapability) {
      gpu.problem = fmt::format("its compute capability is {}.{}, and Puna needs 7.5", facts.major,
                                facts.minor);
    }
  }
  return found;
}

class RuntimeQueue final : public Queue {
 public:
  explicit RuntimeQueue(const Gpu& gpu) : gpu_(gpu) {
    call(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking);
  }
  ~RuntimeQueue() override {
    cudaSetDevice(gpu_.index);
    cudaStreamDestroy(stream_);
    cudaFreeHost(pinned_);
  }

  Address allocate(size_t size) override {
    check(cudaSetDevice(gpu_.index), gpu_);
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, size);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return 0;
    }
    check(status, gpu_);
    return reinterpret_cast<Address>(memory);
  }
  void release(Address address) noexcept override {
    cudaSetDevice(gpu_.index);
    cudaStreamSynchronize(stream_);
    cudaFree(pointer_to(address));
  }

  // The host's memory is pageable, so the runtime has read it all when it returns.
  void upload(Address to, const void* from, size_t size) override {
    call(cudaMemcpyAsync, pointer_to(to), from, size, cudaMemcpyHostToDevice, stream_);
  }
  void download(void* to, Address from, size_t size) override {
    call(cudaMemcpyAsync, to, pointer_to(from), size, cudaMemcpyDeviceToHost, stream_);
    wait();
  }
  void* pinned(size_t size) override {
    if (size <= pinned_size_) return pinned_;
    pinned_size_ = 0;
    call(cudaFreeHost, std::exchange(pinned_, nullptr));
    if (cudaMallocHost(&pinned_, size) == cudaSuccess) {
      pinned_size_ = size;
      return pinned_;
    }
    cudaGetLastError();
    return pinned_ = nullptr;
  }
  void copy(Address to, Address from, size_t size) override {
    call(cudaMemcpyAsync, pointer_to(to), pointer_to(from), size, cudaMemcpyDeviceToDevice,
         stream_);
  }
  void clear(Address address, size_t size) override {
    call(cudaMemsetAsync, pointer_to(address), 0, size, stream_);
  }
  void wait() override { call(cudaStreamSynchronize, stream_); }

  std::unique_ptr<Graph> record(std::span<const Launch> launches) override {
    auto graph = std::make_unique<RuntimeGraph>(*this);
    call(cudaGraphCreate, &graph->nodes, 0);
    cudaGraphNode_t last = nullptr;
    for (const Launch& launch : launches) {
      void* arguments = const_cast<uint8_t*>(launch.arguments.data());
      cudaKernelNodeParams node = {};
      node.func = reinterpret_cast<void*>(find_kernel(launch.kernel, launch.layout));
      node.gridDim = dim3(launch.blocks);
      node.blockDim = dim3(launch.threads);
      node.kernelParams = &arguments;
      const cudaGraphNode_t before = last;
      call(cudaGraphAddKernelNode, &last, graph->nodes, before ? &before : nullptr, before ? 1 : 0,
           &node);
    }
    call(cudaGraphInstantiateWithFlags, &graph->ready, graph->nodes, 0);
    return graph;
  }

 private:
  struct RuntimeGraph final : Graph {
    explicit RuntimeGraph(RuntimeQueue& owner) : queue(owner) {}
    ~RuntimeGraph() override {
      if (ready != nullptr) cudaGraphExecDestroy(ready);
      if (nodes != nullptr) cudaGraphDestroy(nodes);
    }
    void start() override { queue.call(cudaGraphLaunch, ready, queue.stream_); }

    RuntimeQueue& queue;
    cudaGraph_t nodes = nullptr;
    cudaGraphExec_t ready = nullptr;
  };

  // The choice of device belongs to the calling thread.
  template <class... Parameters>
  void call(cudaError_t (*function)(Parameters...), std::type_identity_t<Parameters>... arguments) {
    check(cudaSetDevice(gpu_.index), gpu_);
    check(function(arguments...), gpu_);
  }

  const Gpu& gpu_;
  cudaStream_t stream_ = nullptr;
  void* pinned_ = nullptr;
  size_t pinned_size_ = 0;
};

}  // namespace

const Inventory& inventory() {
  static const int64_t process = process_id();
  static const Inventory found = take_inventory();
  static const Inventory in_child{.absence = "CUDA cannot be used after fork", .is_faulty = true};
  return process_id() == process || found.gpus.empty() ? found : in_child;
}

uint64_t free_memory(const Gpu& gpu) {
  size_t free = 0;
  size_t total = 0;
  const cudaError_t status = cudaSetDevice(gpu.index);
  // Other programs may leave no room even for the driver, or have it to themselves.
  if (status == cudaErrorMemoryAllocation || status == cudaErrorDevicesUnavailable) {
    cudaGetLastError();
    return 0;
  }
  check(status, gpu);
  check(cudaMemGetInfo(&free, &total), gpu);
  return free;
}

std::unique_ptr<Queue> open_queue(const Gpu& gpu) { return std::make_unique<RuntimeQueue>(gpu); }

}  // namespace puna::cuda
