// puna_hub.h for C++17, by the rules of puna.hpp.
#ifndef PUNA_HUB_HPP
#define PUNA_HUB_HPP

#include "puna.hpp"
#include "puna_hub.h"

namespace puna {
inline namespace v1 {

using HubOptions = Sized<puna_hub_options>;

// The local path for a path that exists, or for owner/repo[:TYPE], which may be downloaded.
inline std::string resolve(const Text& name, HubOptions options = {}, const Progress& progress = {},
                           const Log& log = {}) {
  detail::set_progress(options, progress);
  if (log) {
    if (options.log != nullptr)
      throw Error(PUNA_ERROR, "log is given twice: in the options, and as a function");
    options.log = detail::tell_log;
    options.log_data = detail::as_data(log);
  }
  detail::Buffer path;
  detail::call<puna_hub_last_error>(puna_hub_resolve, name.get(), &options, &path);
  return path.as<std::string>();
}

}  // namespace v1
}  // namespace puna
#endif
