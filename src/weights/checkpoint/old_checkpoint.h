#pragma once

#include "weights/checkpoint/old_file.h"

namespace puna {

// What old files do not record, and the user may give in a JSON file, under GGUF's keys.
struct OldSettings {
  Path file;
  Metadata given = {};
  const Checkpoint* adapted = nullptr;  // the model that an adapter is for, if it is known
};

// Gives `checkpoint` the settings and tensors of a model's parts, which are all alike, or of
// an adapter.
void take_old_files(Checkpoint& checkpoint, std::span<const OldFile> parts,
                    const OldSettings& settings);

// As `open_checkpoint`, but a ggla file takes what it does not record from the model.
Checkpoint open_adapter_file(const Path& path, const Checkpoint& model);

// What was assumed or rounded in reading an old file, a line each; the user must be told. A GGUF
// file that is made from it keeps them as a record.
Metadata::Strings conversion_notes(const Checkpoint& checkpoint);

}  // namespace puna
