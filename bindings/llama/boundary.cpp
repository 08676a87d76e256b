#include "boundary.h"

#include <algorithm>
#include <chrono>
#include <mutex>

namespace puna::llama {
namespace {

void log_to_stderr(ggml_log_level level, const char* text, void* /*data*/) {
  if (level != kLogDebug) std::fputs(text, stderr);
}

struct Logger {
  ggml_log_callback callback = log_to_stderr;
  void* data = nullptr;
};

std::mutex logger_mutex;
Logger logger;

Logger current_logger() {
  const std::lock_guard lock(logger_mutex);
  return logger;
}

}  // namespace

void log(ggml_log_level level, const char* source, const char* text) noexcept {
  try {
    const Logger own = current_logger();
    own.callback(level, fmt::format("{}: {}\n", source, text).c_str(), own.data);
  } catch (...) {
    // A failure to log has nowhere to be reported.
  }
}

void check(puna_status status) {
  if (status != PUNA_OK) throw Failure(status, puna_last_error());
}

puna_status log_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    log(failure.status == PUNA_CANCELLED ? kLogInfo : kLogError, function, failure.what());
    return failure.status;
  } catch (const std::bad_alloc&) {
    log(kLogError, function, "out of memory");
    return PUNA_NO_MEMORY;
  } catch (const std::exception& error) {
    log(kLogError, function, error.what());
  } catch (...) {
    log(kLogError, function, "a callback threw");
  }
  return PUNA_INTERNAL;
}

int32_t copy_text(std::string_view text, char* buffer, size_t capacity) {
  if (capacity > 0) buffer[text.copy(&required(buffer, "the buffer"), capacity - 1)] = '\0';
  return int32_t(std::min<size_t>(text.size(), INT32_MAX));
}

double milliseconds() { return double(llama_time_us()) / 1000; }

}  // namespace puna::llama

using namespace puna::llama;

void llama_log_set(ggml_log_callback callback, void* data) {
  {
    const std::lock_guard lock(logger_mutex);
    logger = {callback != nullptr ? callback : log_to_stderr, data};
  }
  const auto forward = [](void* /*data*/, int32_t level, const char* line) {
    log(level == PUNA_LOG_WARNING ? kLogWarning : kLogInfo, "puna", line);
  };
  puna_set_log(callback != nullptr ? +forward : nullptr, nullptr);
}

void llama_log_get(ggml_log_callback* callback, void** data) {
  const Logger own = current_logger();
  if (callback != nullptr) *callback = own.callback;
  if (data != nullptr) *data = own.data;
}

int64_t llama_time_us() {
  using namespace std::chrono;
  return duration_cast<microseconds>(steady_clock::now().time_since_epoch()).count();
}
