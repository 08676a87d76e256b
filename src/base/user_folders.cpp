#include "base/user_folders.h"

#include "base/error.h"
#include "base/os/system.h"

namespace puna {
namespace {

Path user_home() {
  std::string home = environment_value("HOME");
  if (home.empty()) home = account_home();
  if (home.empty()) fail("there is no home folder for the model cache; set HOME");
  return home;
}

}  // namespace

Path expand_path(const std::string& path) {
  return std::filesystem::absolute(
      path == "~" || path.starts_with("~/") ? user_home().string() + path.substr(1) : path);
}

Path cache_folder(const char* variable, const char* name) {
  if (const std::string home = environment_value(variable); !home.empty()) return expand_path(home);
  const std::string caches = environment_value("XDG_CACHE_HOME");
  return expand_path(caches.empty() ? "~/.cache" : caches) / name;
}

}  // namespace puna
