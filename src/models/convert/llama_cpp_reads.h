#pragma once

#include <optional>

#include "weights/checkpoint/metadata.h"

// What llama.cpp reads of each architecture that we convert, by llama.cpp's src/llama-model.cpp and
// src/models.
namespace puna {

// The value in the type that llama.cpp expects of this key; none if it would not read the key.
std::optional<Metadata::Value> for_llama_cpp(std::string_view architecture, std::string_view key,
                                             const Metadata::Value& value);

// False for a tensor that a folder may have, but with which llama.cpp would not load the file.
bool llama_cpp_loads(std::string_view architecture, std::string_view tensor);

// Rounds doubles to floats, as writing them to a GGUF will.
Metadata::Value in_single_precision(Metadata::Value value);

}  // namespace puna
