#pragma once

#include "weights/checkpoint/checkpoint.h"
#include "weights/quant/old_blocks.h"

// The containers from before GGUF. Their layouts are those that llama.cpp read (llama_file_loader
// and llama_apply_lora_from_file, until August 2023) and wrote (convert.py and
// convert-lora-to-ggml.py).
namespace puna {

enum class Container { ggml, ggmf, ggjt1, ggjt2, ggjt3, ggla };

struct OldToken {
  std::string text;  // as it is printed
  float score = 0;
};

struct OldFile {
  struct Header {
    Container container = Container::ggml;
    // Set for a model.
    int vocabulary = 0;
    int width = 0;
    int heads = 0;
    int layers = 0;
    int file_type = 0;
    // Set for an adapter.
    int rank = 0;
    int alpha = 0;

    bool operator==(const Header&) const = default;
  };

  Header header;
  int parts = 1;  // how many files the model has
  std::vector<OldToken> tokens;
  Tensors tensors;                          // under GGUF's names, and in its formats
  std::vector<const OldBlock*> old_blocks;  // the old layouts that its tensors use

  // Whether the two can be parts of one model.
  bool is_like(const OldFile& other) const;
};

bool is_old_file(Bytes file);
bool is_old_adapter(Bytes file);

// Reads a Llama model, one part of one, or an adapter. It throws if a tensor is missing.
OldFile read_old_file(Bytes file);

}  // namespace puna
