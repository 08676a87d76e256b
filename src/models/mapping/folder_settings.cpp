#include "models/mapping/folder_settings.h"

#include "base/error.h"

namespace puna {

void set_defaults(FolderMapping& mapping, const Metadata::Entries& defaults) {
  for (const auto& [key, value] : defaults) {
    const auto spelled = mapping.keys.find(key);
    const bool is_null = spelled != mapping.keys.end() && mapping.config.is_null(spelled->second);
    mapping.settings.set(key, is_null ? Metadata::Value() : value);
  }
}

void require_each(const FolderMapping& mapping, std::string_view key,
                  const FolderMapping::NameSet& allowed) {
  if (!mapping.config.has(key)) return;
  for (const std::string& entry : mapping.config.strings(key)) {
    if (!allowed.contains(entry)) {
      fail("{} holds {}, which this model does not have", key, quote(entry));
    }
  }
}

void require_whole_rope(const FolderMapping& mapping) {
  for (const std::string prefix : {"", "rope_scaling.", "rope_parameters."}) {
    mapping.require(prefix + "partial_rotary_factor", {1.0});
  }
}

}  // namespace puna
