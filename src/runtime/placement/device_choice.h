#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace puna {

namespace cuda {
struct Gpu;
}

// Where the user wants a model to run.
struct DeviceChoice {
  enum class Kind { cpu, automatic, gpus };
  static constexpr int kAllLayers = INT32_MAX;

  Kind kind = Kind::cpu;
  std::vector<int> gpus = {};  // by the driver's numbers; none for all
  // The last so many go to GPUs, where the output counts as one. Without it, as many as fit.
  std::optional<int> layers = {};
  int cpu_expert_layers = 0;        // the first so many keep their experts on the CPU
  std::vector<double> shares = {};  // of those layers, by GPU; none to go by their free memory
  uint64_t memory = 0;              // the most to take of all GPUs together; 0 for what is free
  uint64_t held_back = 0;           // of the first GPU, for a draft model

  // Such as "cpu", "auto", "cuda" or "cuda:1,cuda:0". These two throw if they cannot be read.
  void read_names(std::string_view names);
  // Such as "3,1".
  void read_shares(std::string_view numbers);

  // Whether running on the CPU alone would go against it.
  bool needs_gpu() const;
};

// Those that it may use. It throws if it asks for one that is not there.
std::vector<const cuda::Gpu*> chosen_gpus(const DeviceChoice& choice);

// What Puna may take of it now.
uint64_t usable_memory(const cuda::Gpu& gpu);
// Of all that it may use together, within its limit; 0 for the CPU.
uint64_t usable_gpu_memory(const DeviceChoice& choice);

// Such as "cuda:0".
std::string device_name(const cuda::Gpu& gpu);

}  // namespace puna
