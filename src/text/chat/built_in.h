#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Chat formats by name, for models whose files carry no template.

namespace puna {

struct BuiltInTemplate {
  std::string source;       // in Jinja; it begins with `bos_token`
  std::string end_of_turn;  // the text that closes a reply, if there is any
};

std::optional<BuiltInTemplate> find_built_in_template(std::string_view name);

// Every name that `find_built_in_template` knows.
std::vector<std::string> built_in_template_names();

}  // namespace puna
