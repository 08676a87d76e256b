#include "base/user_folders.h"

#include <pwd.h>
#include <unistd.h>

#include "base/error.h"

namespace puna {
namespace {

std::string setting(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

Path user_home() {
  if (const std::string home = setting("HOME"); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  if (user == nullptr) fail("there is no home folder for the model cache; set HOME");
  return user->pw_dir;
}

}  // namespace

Path expand_path(const std::string& path) {
  return std::filesystem::absolute(
      path == "~" || path.starts_with("~/") ? user_home().string() + path.substr(1) : path);
}

Path cache_folder(const char* variable, const char* name) {
  if (const std::string home = setting(variable); !home.empty()) return expand_path(home);
  const std::string caches = setting("XDG_CACHE_HOME");
  return expand_path(caches.empty() ? "~/.cache" : caches) / name;
}

}  // namespace puna
