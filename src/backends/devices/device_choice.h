#pragma once

#include "backends/devices/registry.h"

namespace puna {

// Where the user wants a model to run.
struct DeviceChoice {
  enum class Kind { cpu, automatic, gpus };
  static constexpr int kAllLayers = INT32_MAX;

  Kind kind = Kind::cpu;
  // Device names, or one back end's name for all its GPUs. Empty for the preferred back end's.
  std::vector<std::string> gpus = {};
  // -ngl: how many of the last layers go to GPUs, counting the output as one. Unset: all that fit.
  std::optional<int> layers = {};
  int cpu_expert_layers = 0;        // how many of the first layers keep their experts on the CPU
  std::vector<double> shares = {};  // -ts: each GPU's share of the layers; empty to go by memory
  uint64_t memory = 0;              // the most to take of all GPUs together; 0 for what is free
  uint64_t held_back = 0;           // bytes of the first GPU that are kept for a draft model

  // Parses --device: "cpu", "auto", a back end's name, or a list of GPUs. Throws on anything else.
  void read_names(std::string_view names);
  // Parses -ts, such as "3,1".
  void read_shares(std::string_view numbers);

  // Whether running on the CPU alone would go against the user's choice.
  bool needs_gpu() const;
};

// For help texts: the GPU back ends' names, then `joint`, then an example of a list of GPUs.
std::string gpu_name_examples(std::string_view joint);

// The GPUs that `choice` allows. Throws if it asks for one that is missing or unusable.
std::vector<const Device*> chosen_gpus(const DeviceChoice& choice);

// The memory that `choice` allows on all its GPUs together; 0 for the CPU.
uint64_t usable_gpu_memory(const DeviceChoice& choice);

// Why no GPU can be used, where the user would expect one; else empty.
std::string why_no_gpu();

}  // namespace puna
