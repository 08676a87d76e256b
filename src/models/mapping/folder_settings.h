#pragma once

#include "models/mapping/folder_mapping.h"

namespace puna {

// What settings are where config.json lacks them. One that it gives as null gets no default.
void set_defaults(FolderMapping& mapping, const Metadata::Entries& defaults);

// Fails unless the list is absent, or holds only these.
void require_each(const FolderMapping& mapping, std::string_view key,
                  const FolderMapping::NameSet& allowed);

// For a model whose RoPE transformers cannot apply to a part of a head.
void require_whole_rope(const FolderMapping& mapping);

}  // namespace puna
