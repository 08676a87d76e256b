#pragma once

// Which of a repo's files make up the model that a name asks for.

#include <functional>
#include <string>
#include <vector>

#include "weights/hub/hub.h"
#include "weights/hub/listing.h"
#include "weights/hub/names.h"

namespace puna::hub {

struct GgufModel {
  std::string stem;   // its path, less the shard number and ".gguf"
  std::string type;   // in capitals; empty when its name has none
  std::string label;  // the TYPE that picks it alone
  int shards = 0;     // 0 when it is not split

  std::vector<std::string> files() const;
};

// Projectors and importance matrices are left out.
std::vector<GgufModel> gguf_models(const Listing& listing);

// The models that fit `type` best. More than one means that it is ambiguous.
std::vector<GgufModel> matching_models(const Listing& listing, std::string_view type);

struct Selection {
  std::vector<std::string> files;  // all in the listing, with safe names
  std::string entry;               // the file to open; empty for the folder
};

// Gives the local path of a file, such as the shard index, that names other files.
using Fetch = std::function<Path(const std::string& file)>;

// For a repo with no GGUF model it selects the safetensors folder, which a TYPE is then made from.
Selection select_files(const Name& name, Need need, const Listing& listing, const Fetch& fetch);

}  // namespace puna::hub
