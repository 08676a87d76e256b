#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/cuda/launch.h"

// All that the back end asks of the CUDA runtime. runtime.cpp answers it or, in a build without the
// toolkit, no_toolkit.cpp. The tests link an emulator in their place.
namespace puna::cuda {

struct Gpu {
  int index = 0;
  std::string name;
  std::string identity;  // of the device, its driver and these kernels
  int multiprocessors = 0;
  uint64_t memory = 0;
  std::string problem = {};  // why it cannot be used
};

struct Inventory {
  std::vector<Gpu> gpus = {};
  std::string absence = {};  // why there are none
  bool is_faulty = false;    // there is a driver, so the user would expect one
};

const Inventory& inventory();
uint64_t free_memory(const Gpu& gpu);

struct Launch {
  Kernel kernel;
  int layout = 0;
  int blocks = 0;
  int threads = 0;
  std::vector<uint8_t> arguments;
};

template <class Arguments>
Launch make_launch(Kernel kernel, int blocks, int threads, const Arguments& arguments,
                   int layout = 0) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&arguments);
  return {kernel, layout, blocks, threads, {bytes, bytes + sizeof arguments}};
}

// A CUDA graph: launches that run in order, on the queue that recorded them.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void start() = 0;
};

// A CUDA stream: work for one GPU, done in order. One thread uses it at a time.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual Address allocate(size_t size) = 0;  // 0 if there is no room
  virtual void release(Address address) noexcept = 0;
  // `upload` and `download` are done with the host's memory when they return.
  virtual void upload(Address to, const void* from, size_t size) = 0;
  virtual void download(void* to, Address from, size_t size) = 0;
  // Host memory that the GPU writes faster, until the next call. Null if there is no room.
  virtual void* pinned(size_t size) = 0;
  virtual void copy(Address to, Address from, size_t size) = 0;
  virtual void clear(Address address, size_t size) = 0;
  virtual std::unique_ptr<Graph> record(std::span<const Launch> launches) = 0;
  virtual void wait() = 0;
};

std::unique_ptr<Queue> open_queue(const Gpu& gpu);

}  // namespace puna::cuda
