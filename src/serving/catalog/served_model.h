#pragma once

#include <ctime>

#include "runtime/load/text_parts.h"
#include "runtime/scheduler/scheduler.h"
#include "serving/catalog/adapter_scales.h"
#include "text/chat/prompter.h"

namespace puna::serving {

// llama-server's way to ask for one, beside -1.
inline constexpr uint64_t kRandomSeed = UINT32_MAX;

enum class Ability { completion, embedding, rerank };

std::string_view ability_name(Ability ability);

// All of a model that the server knows without loading its weights.
struct ServedModel {
  std::string name;
  std::string source;  // as the command line gave it
  std::shared_ptr<const Checkpoint> files;
  RecordedModel recorded;
  Tokenizer tokenizer;
  Prompter prompter;
  GenerateOptions defaults;
  std::optional<bool> reasons;  // these two are defaults too
  std::optional<int> reasoning_budget;
  std::unique_ptr<AdapterScales> adapter_scales = std::make_unique<AdapterScales>();

  const Checkpoint& checkpoint = *files;

  // The catalog sets these.
  ContextOptions context = {};
  SchedulerOptions batching = {};
  int context_size = 0;
  uint64_t pool_bytes = 0;
  uint64_t host_bytes = 0;  // that it takes before any cache
  std::unique_ptr<Counters> counters = std::make_unique<Counters>();

  Ability ability() const;
  int vocabulary() const { return recorded.plan.entries.at(Role::main).vocabulary; }
  int embedding_width() const { return recorded.plan.entries.at(Role::main).embedding_width; }
  int64_t parameters() const;
  uint64_t bytes() const;
  std::string_view main_type() const;  // the one with the most weights
  std::time_t modified() const;
};

}  // namespace puna::serving
