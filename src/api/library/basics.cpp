
#include <mutex>

#include "api/boundary/boundary.h"
#include "api/library/log.h"
#include "backends/devices/device_choice.h"
#include "base/json.h"
#include "base/os/resources.h"
#include "base/os/system.h"
#include "text/chat/built_in.h"

using namespace puna;

namespace {

std::recursive_mutex log_mutex;  // a callback may call the library
puna_log_callback* log_callback = nullptr;
void* log_data = nullptr;

// A child of fork() lacks the thread that may have held the lock.
[[gnu::constructor]] void unlock_log_in_children() {
  call_after_fork([] { std::construct_at(&log_mutex); });
}

void log_line(int level, std::string_view line) {
  const std::lock_guard lock(log_mutex);
  try {
    abi::call_back(
        +[](int own_level, const char* text) {
          if (log_callback != nullptr) {
            log_callback(log_data, own_level, text);
          } else if (own_level == PUNA_LOG_WARNING) {
            std::fprintf(stderr, "puna: %s\n", text);
          }
          return 0;
        },
        level, std::string(line).c_str());
  } catch (const std::exception&) {
    // A failure of the log has nowhere to be reported.
  }
}

}  // namespace

void api::inform(std::string_view line) { log_line(PUNA_LOG_INFO, line); }
void api::warn(std::string_view line) { log_line(PUNA_LOG_WARNING, line); }

void puna_set_log(puna_log_callback* callback, void* data) {
  const std::lock_guard lock(log_mutex);
  log_callback = callback;
  log_data = data;
}

const char* puna_last_error(void) { return abi::last_error(); }

const char* puna_version(void) { return PUNA_VERSION; }

void puna_buffer_free(puna_buffer* buffer) {
  if (buffer != nullptr) std::free(std::exchange(*buffer, {}).data);
}

puna_status puna_system_info(puna_buffer* json) {
  return abi::guarded([&] {
    puna_buffer& out = abi::emptied(json, "json");
    std::vector<std::string> isas;
    for (const auto& variant : cpu_variants()) isas.push_back(variant->description());
    std::vector<std::string> devices = {"cpu"};
    for (const Device* gpu : chosen_gpus({DeviceChoice::Kind::automatic}))
      devices.push_back(gpu->name());
    out = abi::buffer_of(to_text({{"version", PUNA_VERSION},
                                  {"isa", cpu_device().description()},
                                  {"isas", isas},
                                  {"devices", devices},
                                  {"threads", usable_cpus()},
                                  {"memory", usable_memory()},
                                  {"chat_templates", built_in_template_names()}}));
  });
}
