#include "api/boundary/boundary.h"

#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace puna::abi {
namespace {

constexpr size_t kLargestStruct = 4096;

// A fixed array, so that reporting a failed allocation needs none.
thread_local char last_message[4096] = "";

puna_status set_error(puna_status status, const char* message) {
  std::snprintf(last_message, sizeof last_message, "%s", message);
  return status;
}

}  // namespace

const char* last_error() { return last_message; }

puna_status status_of_exception() {
  try {
    throw;
  } catch (const Failure& error) {
    return set_error(error.status, error.what());
  } catch (const OutOfMemory& error) {
    return set_error(PUNA_NO_MEMORY, error.what());
  } catch (const NoRoom& error) {
    return set_error(PUNA_NO_ROOM, error.what());
  } catch (const Unsupported& error) {
    return set_error(PUNA_UNSUPPORTED, error.what());
  } catch (const Error& error) {
    return set_error(PUNA_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return set_error(PUNA_NO_MEMORY, "out of memory");
  } catch (const std::system_error& error) {
    return set_error(PUNA_ERROR, error.what());
  } catch (const std::exception& error) {
    return set_error(PUNA_INTERNAL, error.what());
  }
}

void callback_threw() {
  try {
    throw;
#ifdef __GLIBCXX__
  } catch (const __cxxabiv1::__forced_unwind&) {
    throw;  // the thread is ending, as Python's do at exit
#endif
  } catch (const std::exception& error) {
    throw Failure(PUNA_CALLBACK_THREW, fmt::format("a callback threw: {}", error.what()));
  } catch (...) {
    throw Failure(PUNA_CALLBACK_THREW, "a callback threw");
  }
}

int in_range(int64_t value, int lowest, int highest, const char* name) {
  if (value < lowest || value > highest)
    fail("{} is {}, not from {} to {}", name, value, lowest, highest);
  return int(value);
}

void check_size(size_t given, size_t own, const char* name) {
  if (given < own || given > kLargestStruct)
    fail("{} has a size of {}; set it to the size of the struct, {}", name, given, own);
}

puna_buffer new_buffer(size_t size) {
  auto* data = static_cast<char*>(std::malloc(size + 1));
  if (data == nullptr) throw std::bad_alloc();
  data[size] = '\0';
  return {data, size};
}

}  // namespace puna::abi
