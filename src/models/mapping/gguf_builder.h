#pragma once

#include "models/model.h"

namespace puna {

struct RecordedModel;

// Collects a GGUF's settings and tensors while a folder is converted. Recording the model fills in
// what it reads; the architecture's `Conversion` then amends what a GGUF stores differently.
struct GgufBuilder {
  std::string architecture;
  Metadata::Entries settings = {};                         // by their keys without the architecture
  FolderMapping::Names spellings = {};                     // of their keys in config.json
  Metadata::Entries own_keys = {};                         // whole keys that only Puna reads
  Tensors tensors = {};                                    // by their whole names
  std::map<std::string, std::vector<Tensor>> stacks = {};  // tensors with a part for each expert
  // The MTP head's layers, which follow the others, and the GGUF's prefix for each of its folder's.
  int mtp_layers = 0;
  FolderMapping::Names mtp_prefixes = {};
  std::vector<std::string> unused = {};  // the folder's tensors that nothing bound
  std::vector<std::string> notes = {};

  void put(const std::string& name, Shape shape, std::vector<float> values);
  // Erases the tensors whose names hold this text.
  void drop(std::string_view text);
  void rename(const std::string& name, const std::string& new_name);
};

// Records the folder's model for its usual purpose, and fills `builder`. An MTP head is left out,
// with a note, if it cannot be recorded.
RecordedModel record_for_gguf(const Checkpoint& folder, GgufBuilder& builder);

// An F32 tensor that owns its values.
Tensor tensor_of(Shape shape, std::vector<float> values);

// Such as "blk.3.attn_q.weight".
std::string gguf_name(const Layer& layer, std::string_view name);

[[noreturn]] void refuse_for_gguf(std::string_view what);

}  // namespace puna
