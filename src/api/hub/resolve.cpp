#include <puna_hub.h>

#include <cstdio>

#include "api/boundary/boundary.h"
#include "base/clock.h"
#include "weights/hub/hub.h"

using namespace puna;

namespace {

void check(puna_status status) {
  if (status == PUNA_ERROR) fail("{}", puna_last_error());
  if (status < 0) throw abi::Failure(status, puna_last_error());
}

hub::Quantizing quantizing(const puna_hub_options& options) {
  const auto quantize = [&options](const char* folder, const std::string& type, const char* file) {
    const puna_quantize_options fast{.size = sizeof fast,
                                     .type = type.c_str(),
                                     .fast = 1,
                                     .threads = options.threads,
                                     .progress = options.progress,
                                     .progress_data = options.progress_data};
    check(puna_quantize(folder, file, &fast, nullptr));
  };
  return {.check_type = [quantize](const std::string& type) { quantize(nullptr, type, nullptr); },
          .write = [quantize](const Path& folder, const std::string& type,
                              const Path& file) { quantize(folder.c_str(), type, file.c_str()); },
          .is_whole =
              [](const Path& file) {
                const puna_model_options unloaded{.size = sizeof unloaded,
                                                  .weights = PUNA_WEIGHTS_NONE};
                puna_model* model = nullptr;
                const bool opens = puna_model_load(file.c_str(), &unloaded, &model) == PUNA_OK;
                puna_model_free(model);
                return opens;
              }};
}

hub::Events events(const puna_hub_options& options) {
  const auto log = [](const puna_hub_options* own, const char* line) {
    if (own->log != nullptr) {
      own->log(own->log_data, PUNA_LOG_WARNING, line);
    } else {
      std::fprintf(stderr, "puna: %s\n", line);
    }
    return 0;
  };
  struct Report {
    std::string stage = "Connecting";
    double fraction = 0;
    Clock::time_point time = Clock::now();
  };
  const auto last = std::make_shared<Report>();
  const auto report = [&options, last] {
    last->time = Clock::now();
    abi::call_back(options.progress, options.progress_data, last->stage.c_str(), last->fraction);
  };
  return {.progress =
              [last, report](const hub::Progress& progress) {
                *last = {progress.file,
                         progress.total == 0 ? 1 : double(progress.done) / double(progress.total)};
                report();
              },
          .notice =
              [&options, log](std::string_view line) {
                abi::call_back(+log, &options, std::string(line).c_str());
              },
          .heartbeat =
              [last, report] {
                if (seconds_since(last->time) < 0.5) return;
                if (last->fraction == 1) *last = {};
                report();
              }};
}

}  // namespace

puna_status puna_hub_resolve(const char* name, const puna_hub_options* options, puna_buffer* path) {
  return abi::guarded([&] {
    puna_buffer& out = abi::emptied(path, "path");
    const puna_hub_options given = abi::read_struct(options, "options");
    const hub::Need need = given.tokenizer_only != 0 ? hub::Need::tokenizer : hub::Need::everything;
    out = abi::buffer_of(
        hub::locate(abi::required_text(name, "name"), need, quantizing(given), events(given))
            .string());
  });
}

const char* puna_hub_last_error(void) { return abi::last_error(); }
