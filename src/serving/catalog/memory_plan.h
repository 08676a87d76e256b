#pragma once

#include "serving/catalog/served_model.h"

namespace puna::serving {

struct PoolOptions {
  ContextOptions context;  // its memory is for all the models together, and is not 0
  int parallel = 16;
  int kv_tokens = 0;  // 0 leaves the choice to Puna
  bool paces_prompts = true;
  DiskCache* disk = nullptr;
};

// Gives each model the memory that it may take while it is loaded, and the sizes that follow from
// that. Models that can be loaded together leave each other room for it. If `only` is given, the
// other models are not changed.
void plan_memory(std::span<ServedModel* const> models, const PoolOptions& options,
                 const ServedModel* only = nullptr);

// Whether a model alone gets all that it can use: the pool that is asked for, or else its whole
// context, beside all of its weights. A default MTP head must leave it that.
bool fits_whole(const RecordedModel& model, const PoolOptions& options);

}  // namespace puna::serving
