#pragma once

#include "models/model.h"

// What Gemma's generations share.
namespace puna {

Value gemma_embed(Model& model);
Value gemma_head(Model& model, Value x, float cap);

// A soft cap's setting, or 0 for none. `in_gguf` is for a GGUF that lacks it.
float soft_cap_of(const Model& model, std::string_view key, float in_gguf);

// The tensors, keys and defaults of Gemma 2 and later, which Gemma 1 adjusts.
void map_gemma_decoder(FolderMapping& mapping, int64_t default_context_length);
// The sliding-window layers' own RoPE, under keys that end in "_swa".
void map_local_rope(FolderMapping& mapping);

}  // namespace puna
