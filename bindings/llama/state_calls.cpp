#include <algorithm>
#include <filesystem>
#include <fstream>

#include "context.h"

using namespace puna::llama;

namespace {

// llama.cpp's two flags ask for part of the state, or for less copying. The whole state serves
// both.
constexpr uint32_t kKnownFlags = 3;

// The start of a saved state, as docs/dev/saved-state.md has it. The note is the caller's tokens.
struct StateHeader {
  char magic[8];
  char before_note_size[40];
  uint64_t note_size;
  uint64_t counts;
};

llama_context& own(llama_context* context, llama_seq_id sequence, uint32_t flags = 0) {
  required(context, "the context");
  if (sequence != PUNA_ALL) context->check_sequence(sequence);
  if ((flags & ~kKnownFlags) != 0) fail("the flags {:#x} are not supported", flags);
  return *context;
}

// With no buffer, it only measures.
size_t save(llama_context* context, llama_seq_id sequence, uint8_t* buffer, size_t capacity,
            uint32_t flags = 0) {
  size_t size = 0;
  check(puna_state_save(own(context, sequence, flags).cache(), sequence, buffer, capacity, &size));
  return size;
}

size_t restore(llama_context* context, llama_seq_id sequence, const uint8_t* state, size_t size,
               uint32_t flags = 0) {
  size_t used = 0;
  check(puna_state_restore(own(context, sequence, flags).cache_to_edit(), sequence, state, size,
                           &used));
  return used;
}

size_t save_file(llama_context* context, llama_seq_id sequence, const char* path,
                 const llama_token* tokens, size_t count) {
  const auto note = array(tokens, int64_t(count), "the list of tokens");
  check(puna_state_save_file(own(context, sequence).cache(), sequence, path, note.data(),
                             note.size_bytes()));
  return std::filesystem::file_size(path);
}

size_t count_tokens_in(const char* path) {
  const size_t size = std::filesystem::file_size(&required(path, "the path"));
  StateHeader header{};
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&header), sizeof header);
  if (std::string_view(header.magic, sizeof header.magic) != "PUNASTAT" ||
      header.note_size > size || header.note_size % sizeof(llama_token) != 0)
    fail("{} is not a state that this library saved", path);
  return header.note_size / sizeof(llama_token);
}

size_t restore_file(llama_context* context, llama_seq_id sequence, const char* path,
                    llama_token* tokens, size_t capacity, size_t* count) {
  const size_t held = count_tokens_in(path);
  if (held > capacity) fail("{} has {} tokens, but there is room for {}", path, held, capacity);
  const auto out = array(tokens, int64_t(held), "the list of tokens");
  size_t& count_out = required(count, "the count");
  const size_t size = std::filesystem::file_size(path);
  Buffer note;
  check(puna_state_restore_file(own(context, sequence).cache_to_edit(), sequence, path, &note));
  if (note.size != out.size_bytes()) fail("{} changed while it was read", path);
  std::ranges::copy(note.as<llama_token>(), out.begin());
  count_out = held;
  return size;
}

}  // namespace

size_t llama_state_get_size(llama_context* context) {
  return guarded(0, [&] { return save(context, PUNA_ALL, nullptr, 0); });
}

size_t llama_state_get_data(llama_context* context, uint8_t* buffer, size_t capacity) {
  return guarded(
      0, [&] { return save(context, PUNA_ALL, &required(buffer, "the buffer"), capacity); });
}

size_t llama_state_set_data(llama_context* context, const uint8_t* state, size_t size) {
  return guarded(0, [&] { return restore(context, PUNA_ALL, state, size); });
}

bool llama_state_save_file(llama_context* context, const char* path, const llama_token* tokens,
                           size_t count) {
  return guarded(false, [&] { return save_file(context, PUNA_ALL, path, tokens, count) > 0; });
}

bool llama_state_load_file(llama_context* context, const char* path, llama_token* tokens,
                           size_t capacity, size_t* count) {
  return guarded(
      false, [&] { return restore_file(context, PUNA_ALL, path, tokens, capacity, count) > 0; });
}

size_t llama_state_seq_get_size_ext(llama_context* context, llama_seq_id sequence, uint32_t flags) {
  return guarded(0, [&] { return save(context, sequence, nullptr, 0, flags); });
}

size_t llama_state_seq_get_data_ext(llama_context* context, uint8_t* buffer, size_t capacity,
                                    llama_seq_id sequence, uint32_t flags) {
  return guarded(
      0, [&] { return save(context, sequence, &required(buffer, "the buffer"), capacity, flags); });
}

size_t llama_state_seq_set_data_ext(llama_context* context, const uint8_t* state, size_t size,
                                    llama_seq_id sequence, uint32_t flags) {
  return guarded(0, [&] { return restore(context, sequence, state, size, flags); });
}

size_t llama_state_seq_get_size(llama_context* context, llama_seq_id sequence) {
  return llama_state_seq_get_size_ext(context, sequence, 0);
}

size_t llama_state_seq_get_data(llama_context* context, uint8_t* buffer, size_t capacity,
                                llama_seq_id sequence) {
  return llama_state_seq_get_data_ext(context, buffer, capacity, sequence, 0);
}

size_t llama_state_seq_set_data(llama_context* context, const uint8_t* state, size_t size,
                                llama_seq_id sequence) {
  return llama_state_seq_set_data_ext(context, state, size, sequence, 0);
}

size_t llama_state_seq_save_file(llama_context* context, const char* path, llama_seq_id sequence,
                                 const llama_token* tokens, size_t count) {
  return guarded(0, [&] { return save_file(context, sequence, path, tokens, count); });
}

size_t llama_state_seq_load_file(llama_context* context, const char* path, llama_seq_id sequence,
                                 llama_token* tokens, size_t capacity, size_t* count) {
  return guarded(0, [&] {
    if (tokens != nullptr) return restore_file(context, sequence, path, tokens, capacity, count);
    required(count, "the count") = count_tokens_in(path);
    return sizeof(StateHeader);
  });
}
