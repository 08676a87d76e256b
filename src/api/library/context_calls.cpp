#include <cmath>

#include "api/library/context.h"
#include "runtime/steps/edits.h"

using namespace puna;

namespace {

constexpr int kMostSequencesOfRow = 1 << 16;

template <class Body>
puna_status with(puna_context* context, const Body& body) {
  return abi::guarded([&] { body(*abi::Use(context, "context")); });
}

template <class T>
std::span<const T> optional_array(const T* values, size_t count) {
  return {values, values == nullptr ? 0 : count};
}

steps::Batch read_batch(const puna_batch* given, const Entry& entry) {
  const puna_batch batch = abi::read_struct(&abi::required(given, "batch"), "batch");
  const size_t rows = batch.rows;
  if (rows == 0 || rows > size_t(INT32_MAX)) fail("the batch has {} rows", rows);
  if ((batch.tokens == nullptr) == (batch.embeddings == nullptr))
    fail("a batch needs either tokens or embeddings");
  size_t named = batch.sequence_counts == nullptr ? rows : 0;
  for (const int count : optional_array(batch.sequence_counts, rows))
    named += abi::in_range(count, 1, kMostSequencesOfRow, "a row's count of sequences");
  for (const int type : optional_array(batch.types, rows))
    abi::in_range(type, 0, entry.is_bidirectional ? 1 : 0, "a token's type");
  const auto embeddings = optional_array(batch.embeddings, rows * entry.embedding_width);
  if (!std::ranges::all_of(embeddings, [](float value) { return std::isfinite(value); }))
    fail("an embedding in the batch is not finite");
  return {rows,
          optional_array(batch.tokens, rows),
          embeddings,
          optional_array(batch.positions, rows),
          optional_array(batch.sequence_counts, rows),
          optional_array(batch.sequences, named),
          optional_array(batch.wanted, rows),
          optional_array(batch.types, rows)};
}

puna_status decode(puna_context* context, const puna_batch* batch, Role role) {
  return with(context, [&](api::StepContext& own) {
    const auto& entries = own.context().plan().entries;
    if (!entries.contains(role))
      fail("this model has no encoder beside a decoder; use puna_decode");
    own.decode(read_batch(batch, entries.at(role)), role);
  });
}

int one_sequence(int sequence) { return abi::in_range(sequence, 0, INT32_MAX, "sequence"); }

steps::Positions range_of(int first, int last) {
  return {abi::in_range(first, 0, INT32_MAX, "first"), abi::in_range(last, 0, INT32_MAX, "last")};
}

// Allocates nothing, so it cannot fail with only some of the sequences replaced.
void replace(steps::SequenceMap& sequences, steps::SequenceMap changed) {
  while (!changed.empty()) {
    auto held = changed.extract(changed.begin());
    sequences.erase(held.key());
    if (held.mapped().sequence.size() > 0) sequences.insert(std::move(held));
  }
}

Bytes bytes_at(const void* data, size_t size, const char* name) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  return {size == 0 ? bytes : &abi::required(bytes, name), size};
}

}  // namespace

puna_status puna_context_create(const puna_model* model, const puna_context_options* options,
                                puna_context** context) {
  return abi::guarded([&] {
    puna_context*& out = abi::emptied(context, "context");
    out = new puna_context{std::make_shared<api::StepContext>(
        abi::required(model, "model").state, abi::read_struct(options, "options"))};
  });
}

void puna_context_free(puna_context* context) { delete context; }

puna_status puna_context_set_threads(puna_context* context, int32_t threads) {
  return with(context, [&](api::StepContext& own) { own.set_threads(threads); });
}

puna_status puna_context_set_adapters(puna_context* context, const puna_adapter* const* adapters,
                                      const float* scales, size_t count) {
  return with(context, [&](api::StepContext& own) {
    own.set_adapters(api::read_adapters(own.model(), adapters, scales, count));
  });
}

puna_status puna_context_set_abort(puna_context* context, puna_abort_callback* callback,
                                   void* data) {
  return with(context, [&](api::StepContext& own) { own.set_abort(callback, data); });
}

puna_status puna_context_get_info(puna_context* context, puna_context_info* info) {
  return with(context, [&](api::StepContext& own) { own.describe(abi::cleared(info, "info")); });
}

puna_status puna_decode(puna_context* context, const puna_batch* batch) {
  return decode(context, batch, Role::main);
}

puna_status puna_encode(puna_context* context, const puna_batch* batch) {
  return decode(context, batch, Role::encoder);
}

puna_status puna_get_results(puna_context* context, puna_results* results) {
  return with(context, [&](api::StepContext& own) {
    puna_results& out = abi::cleared(results, "results");
    out.values = own.results().values.data();
    out.batch_rows = own.results().rows.data();
    out.rows = own.results().rows.size();
    out.width = own.context().plan().result_width();
  });
}

puna_status puna_get_pooled(puna_context* context, int32_t sequence, puna_buffer* floats) {
  return with(context, [&](api::StepContext& own) {
    puna_buffer& out = abi::emptied(floats, "floats");
    out = abi::buffer_of(own.pooled(sequence));
  });
}

puna_status puna_sequence_remove(puna_context* context, int32_t sequence, int32_t first,
                                 int32_t last) {
  return with(context, [&](api::StepContext& own) {
    if (sequence != PUNA_ALL) one_sequence(sequence);
    const steps::Positions range = range_of(first, last);
    steps::SequenceMap changed;
    for (const auto& [id, held] : own.sequences()) {
      if ((sequence == PUNA_ALL || sequence == id) && holds_any(held, range))
        changed.emplace(id, without(own.context(), held, range));
    }
    replace(own.sequences(), std::move(changed));
  });
}

puna_status puna_sequence_copy(puna_context* context, int32_t from, int32_t to, int32_t first,
                               int32_t last) {
  return with(context, [&](api::StepContext& own) {
    const steps::Positions range = range_of(first, last);
    const auto source = own.sequences().find(one_sequence(from));
    steps::PositionedSequence copy{Sequence(own.context().pages())};
    if (source != own.sequences().end()) {
      copy = without(own.context(), without(own.context(), source->second, {range.last, INT32_MAX}),
                     {0, range.first});
    }
    replace(own.sequences(), {{one_sequence(to), std::move(copy)}});
  });
}

puna_status puna_sequence_shift(puna_context* context, int32_t sequence, int32_t first,
                                int32_t last, int32_t delta) {
  return with(context, [&](api::StepContext& own) {
    const steps::Positions range = range_of(first, last);
    const auto found = own.sequences().find(one_sequence(sequence));
    if (found != own.sequences().end())
      found->second = shifted(own.context(), found->second, range, delta);
  });
}

puna_status puna_sequence_keep(puna_context* context, int32_t sequence) {
  return with(context, [&](api::StepContext& own) {
    if (sequence != PUNA_ALL) one_sequence(sequence);
    std::erase_if(own.sequences(), [&](const auto& held) { return held.first != sequence; });
  });
}

puna_status puna_sequence_get_info(puna_context* context, int32_t sequence,
                                   puna_sequence_info* info) {
  return with(context, [&](api::StepContext& own) {
    puna_sequence_info& out = abi::cleared(info, "info");
    const auto found = own.sequences().find(one_sequence(sequence));
    if (found == own.sequences().end()) return;
    const steps::PositionedSequence& held = found->second;
    out.count = held.positions.size();
    out.tokens = held.sequence.tokens().data() + held.sequence.prefix_size;
    out.positions = held.positions.data();
  });
}

puna_status puna_state_save(puna_context* context, int32_t sequence, void* data, size_t capacity,
                            size_t* size) {
  return with(context, [&](api::StepContext& own) {
    own.save(sequence, {}, [&](const steps::StateWriter& state) {
      abi::required(size, "size") = state.size();
      auto* next = static_cast<uint8_t*>(data);
      if (next == nullptr) return;
      if (capacity < state.size())
        fail("the state needs {} bytes, but there is room for {}", state.size(), capacity);
      state.write([&](Bytes bytes) { next = std::ranges::copy(bytes, next).out; });
    });
  });
}

puna_status puna_state_restore(puna_context* context, int32_t sequence, const void* data,
                               size_t size, size_t* used) {
  return with(context, [&](api::StepContext& own) {
    own.restore(sequence, bytes_at(data, size, "data"), used != nullptr,
                [&](const steps::RestoredState& state) {
                  if (used != nullptr) *used = state.size;
                });
  });
}

puna_status puna_state_save_file(puna_context* context, int32_t sequence, const char* path,
                                 const void* note, size_t note_size) {
  return with(context, [&](api::StepContext& own) {
    const Path target = abi::required_text(path, "path");
    const auto is_target = [&](const Path& file) { return is_same_file(file, target); };
    if (own.model().checkpoint().owns(target) ||
        std::ranges::any_of(own.context().model().files.paths(), is_target))
      fail("{} is the model itself; give another name for the state", path);
    own.save(sequence, bytes_at(note, note_size, "note"), [&](const steps::StateWriter& state) {
      AtomicFile file(target);
      state.write([&](Bytes bytes) {
        file.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
      });
      file.commit();
    });
  });
}

puna_status puna_state_restore_file(puna_context* context, int32_t sequence, const char* path,
                                    puna_buffer* note) {
  if (note != nullptr) *note = {};
  return with(context, [&](api::StepContext& own) {
    const Mapping file = Mapping::open(abi::required_text(path, "path"));
    own.restore(sequence, file.bytes(), false, [&](const steps::RestoredState& state) {
      file.watch().check();
      if (note != nullptr) *note = abi::buffer_of(state.note);
    });
  });
}
