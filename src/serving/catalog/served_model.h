#pragma once

#include <ctime>

#include "runtime/load/ready_model.h"
#include "runtime/scheduler/scheduler.h"
#include "serving/catalog/adapter_scales.h"

namespace puna::serving {

enum class Ability { completion, embedding, rerank };

std::string_view ability_name(Ability ability);

// Gives llama.cpp's order and penalty windows to settings that have transformers'.
SamplerSettings with_llama_defaults(SamplerSettings sampler);

// A model of the catalog. All of this is known without loading its weights.
struct ServedModel : ReadyModel {
  ServedModel(ReadyModel model, std::string served_name)
      : ReadyModel(std::move(model)),
        name(std::move(served_name)),
        llama_sampler(with_llama_defaults(defaults.sampler)) {}

  std::string name;
  SamplerSettings llama_sampler;  // replaces defaults.sampler in llama-server's and Ollama's APIs
  std::optional<uint64_t> seed;   // for requests that give none; unset means a random one each time
  std::optional<bool> reasons;    // these two are defaults for a chat request
  std::optional<int> reasoning_budget;
  std::shared_ptr<AdapterScales> adapter_scales = std::make_shared<AdapterScales>();

  // The catalog sets these.
  ContextOptions context = {};
  SchedulerOptions batching = {};
  int context_size = 0;
  uint64_t pool_bytes = 0;
  uint64_t host_bytes = 0;  // of memory, without the KV cache
  std::shared_ptr<Counters> counters = std::make_shared<Counters>();

  Ability ability() const;
  int vocabulary() const { return recorded.plan.entries.at(Role::main).vocabulary; }
  int embedding_width() const { return recorded.plan.entries.at(Role::main).embedding_width; }
  int64_t parameters() const;
  uint64_t bytes() const;
  std::string_view main_type() const;  // the one with the most weights
  std::time_t modified() const;
};

}  // namespace puna::serving
