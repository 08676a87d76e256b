#include <algorithm>

#include "context.h"

using namespace puna::llama;

// A model with no KV cache has a null memory, on which all of these succeed.
namespace {

llama_pos start_of(llama_pos first) { return std::max(first, 0); }
llama_pos end_of(llama_pos last) { return last < 0 ? INT32_MAX : last; }

bool begins_with(const puna_sequence_info& whole, const puna_sequence_info& part) {
  return part.count <= whole.count &&
         std::equal(part.positions, part.positions + part.count, whole.positions) &&
         std::equal(part.tokens, part.tokens + part.count, whole.tokens) &&
         std::count(part.tokens, part.tokens + part.count, kNoToken) == 0;
}

// With kv_unified, llama.cpp's copy adds to what `to` holds; otherwise it replaces that.
void copy(llama_context& context, llama_seq_id from, llama_seq_id to, llama_pos first,
          llama_pos last) {
  context.check_sequence(from);
  context.check_sequence(to);
  if (from == to) return;
  const puna_sequence_info held = context.sequence(to);
  if (context.params.kv_unified && held.count > 0 && !context.loaded->has(PUNA_MODEL_RECURRENT)) {
    const llama_pos next = held.positions[held.count - 1] + 1;
    if (first > next || !begins_with(context.sequence(from), held))
      fail("sequence {} holds other tokens, and a merge is not supported; remove them first", to);
    first = 0;
    last = std::max(last, next);
  }
  check(puna_sequence_copy(context.cache_to_edit(), from, to, first, last));
}

// Tokens that would go below position 0 are dropped.
void shift(llama_context& context, llama_seq_id id, llama_pos first, llama_pos last,
           llama_pos delta) {
  if (delta == 0) return;
  if (!context.loaded->has(PUNA_MODEL_SHIFTS)) fail("this model's positions cannot be shifted");
  context.check_sequence(id);
  if (const auto kept = llama_pos(std::min<int64_t>(-int64_t{delta}, last)); kept > first) {
    check(puna_sequence_remove(context.cache_to_edit(), id, first, kept));
  }
  check(puna_sequence_shift(context.cache_to_edit(), id, first, last, delta));
}

}  // namespace

llama_memory_i* llama_get_memory(const llama_context* context) {
  return guarded(nullptr, [&] {
    const LoadedModel& loaded = *required(context, "the context").loaded;
    const bool keeps_nothing = !loaded.has_weights || loaded.has(PUNA_MODEL_BIDIRECTIONAL);
    return keeps_nothing ? nullptr : const_cast<llama_memory_i*>(&context->memory);
  });
}

// What an encoder has read stays, as it does in llama.cpp.
void llama_memory_clear(llama_memory_i* memory, bool /*wipes_data*/) {
  if (memory == nullptr) return;
  guarded([&] {
    puna_context* cache = memory->context.cache_to_edit();
    check(memory->context.loaded->has(PUNA_MODEL_ENCODER)
              ? puna_sequence_remove(cache, PUNA_ALL, 0, INT32_MAX)
              : puna_sequence_keep(cache, PUNA_ALL));
  });
}

bool llama_memory_seq_rm(llama_memory_i* memory, llama_seq_id sequence, llama_pos first,
                         llama_pos last) {
  if (memory == nullptr) return true;
  if (sequence >= 0 && llama_memory_seq_pos_max(memory, sequence) < start_of(first)) return true;
  return guarded(false, [&, caller = __func__] {
    const puna_status status =
        puna_sequence_remove(memory->context.cache_to_edit(), sequence < 0 ? PUNA_ALL : sequence,
                             start_of(first), end_of(last));
    // Callers try a removal to learn whether it is supported, so a refusal is no error.
    status == PUNA_UNSUPPORTED ? log(kLogDebug, caller, puna_last_error()) : check(status);
    return status == PUNA_OK;
  });
}

void llama_memory_seq_cp(llama_memory_i* memory, llama_seq_id from, llama_seq_id to,
                         llama_pos first, llama_pos last) {
  if (memory == nullptr) return;
  guarded([&] { copy(memory->context, from, to, start_of(first), end_of(last)); });
}

void llama_memory_seq_keep(llama_memory_i* memory, llama_seq_id sequence) {
  if (memory == nullptr) return;
  guarded([&] {
    memory->context.check_sequence(sequence);
    check(puna_sequence_keep(memory->context.cache_to_edit(), sequence));
  });
}

void llama_memory_seq_add(llama_memory_i* memory, llama_seq_id sequence, llama_pos first,
                          llama_pos last, llama_pos delta) {
  if (memory == nullptr) return;
  guarded([&] { shift(memory->context, sequence, start_of(first), end_of(last), delta); });
}

// Callers use it to learn how far a sequence can be rewound.
llama_pos llama_memory_seq_pos_min(llama_memory_i* memory, llama_seq_id sequence) {
  if (memory == nullptr) return -1;
  return guarded(-1, [&] {
    const llama_context& context = memory->context;
    const puna_sequence_info held = context.sequence(sequence);
    const size_t window = context.params.swa_full ? 0 : context.loaded->info.window;
    const size_t kept = context.loaded->has(PUNA_MODEL_RECURRENT) ? 1
                        : window > 0                              ? window
                                                                  : held.count;
    return held.count == 0 ? -1 : held.positions[held.count - std::min(kept, held.count)];
  });
}

llama_pos llama_memory_seq_pos_max(llama_memory_i* memory, llama_seq_id sequence) {
  if (memory == nullptr) return -1;
  return guarded(-1, [&] {
    const puna_sequence_info held = memory->context.sequence(sequence);
    return held.count == 0 ? -1 : held.positions[held.count - 1];
  });
}

bool llama_memory_can_shift(llama_memory_i* memory) {
  return memory != nullptr && memory->context.loaded->has(PUNA_MODEL_SHIFTS);
}
