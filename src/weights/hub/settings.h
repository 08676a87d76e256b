#pragma once

#include <string>

#include "base/files.h"

namespace puna::hub {

// What the environment says, read as huggingface_hub reads it. An empty variable counts as unset.
Path cache_root();
bool is_offline();

struct Connection {
  std::string endpoint;  // with no slash at its end
  std::string token;
  std::string ca_file;
  std::string ca_folder;
  int stall_seconds;
};

Connection connection_settings();

}  // namespace puna::hub
