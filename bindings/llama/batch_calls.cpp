#include <algorithm>
#include <cstdlib>

#include "context.h"

using namespace puna::llama;

struct llama_batch_ext {
  struct Row {
    std::vector<llama_seq_id> sequences;
    llama_token token = kNoToken;
    std::vector<float> embedding = {};
    llama_pos position = 0;
    bool is_wanted = false;
  };

  bool has_sequence(llama_seq_id id) const { return id >= 0 && uint32_t(id) < sequence_limit; }
  bool fits(const llama_embd& embedding) const {
    return embedding.data != nullptr && embedding.n_rows * embedding.n_embd == width;
  }
  Row& row(int32_t index) {
    if (index < 0 || index >= std::ssize(rows)) fail("the batch has no row {}", index);
    return rows[index];
  }
  int32_t add(Row next, bool is_valid) {
    if (rows.size() >= capacity) return -1;
    if (!has_sequence(next.sequences[0])) return -3;
    if (!is_valid) return -2;
    rows.push_back(std::move(next));
    return int32_t(rows.size() - 1);
  }

  size_t capacity, sequence_limit, width;
  int32_t vocabulary;
  std::vector<Row> rows = {};
};

namespace {

llama_batch_ext& own(llama_batch_ext* batch) { return required(batch, "the batch"); }

Batch read(const llama_batch& given, size_t width) {
  if (given.n_tokens <= 0) fail("the batch has {} rows", given.n_tokens);
  const size_t rows = given.n_tokens;
  Batch batch;
  if (given.token != nullptr) batch.tokens.assign(given.token, given.token + rows);
  if (given.embd != nullptr) batch.embeddings.assign(given.embd, given.embd + rows * width);
  if (given.pos != nullptr) batch.positions.assign(given.pos, given.pos + rows);
  constexpr llama_seq_id kFirst[] = {0};
  for (size_t i = 0; i < rows; ++i) {
    const int count = given.n_seq_id != nullptr ? given.n_seq_id[i] : 1;
    batch.add_row(given.seq_id != nullptr
                      ? array<const llama_seq_id>(given.seq_id[i], count, "seq_id")
                      : kFirst,
                  given.logits != nullptr ? given.logits[i] != 0 : i + 1 == rows);
  }
  return batch;
}

Batch read(const llama_batch_ext& given, size_t width) {
  if (given.width != width) fail("the batch was made for another model");
  Batch batch;
  for (const llama_batch_ext::Row& row : given.rows) {
    if (row.token == kNoToken && row.embedding.empty())
      fail("row {} has neither a token nor an embedding", batch.wanted.size());
    if (row.token != kNoToken) batch.tokens.push_back(row.token);
    batch.embeddings.insert(batch.embeddings.end(), row.embedding.begin(), row.embedding.end());
    batch.positions.push_back(row.position);
    batch.add_row(row.sequences, row.is_wanted);
  }
  if (!batch.tokens.empty() && !batch.embeddings.empty())
    fail("a batch with both tokens and embeddings is not supported");
  return batch;
}

template <class Given>
int32_t process(llama_context* context, llama_process_type type, const Given* batch,
                const char* caller) {
  try {
    const size_t width = required(context, "the context").loaded->info.embedding_width;
    if (type != kEncode && type != kDecode) fail("there is no process type {}", int{type});
    context->process(read(required(batch, "the batch"), width), type);
    return 0;
  } catch (...) {
    switch (log_exception(caller)) {
      case PUNA_NO_ROOM: return type == kDecode ? 1 : -1;
      case PUNA_CANCELLED: return 2;
      case PUNA_NO_MEMORY: return -2;
      case PUNA_INTERNAL:
      case PUNA_CALLBACK_THREW: return -3;
      default: return -1;
    }
  }
}

template <class T>
void allocate(T*& values, size_t count) {
  values = static_cast<T*>(std::calloc(std::max<size_t>(count, 1), sizeof(T)));
  if (values == nullptr) throw std::bad_alloc();
}

}  // namespace

llama_batch llama_batch_get_one(llama_token* tokens, int32_t count) { return {count, tokens}; }

llama_batch llama_batch_init(int32_t rows, int32_t width, int32_t sequences) {
  llama_batch batch{};
  try {
    if (rows < 0 || width < 0 || sequences < 0) fail("a size is negative");
    width > 0 ? allocate(batch.embd, size_t(rows) * width) : allocate(batch.token, rows);
    allocate(batch.pos, rows);
    allocate(batch.n_seq_id, rows);
    allocate(batch.logits, rows);
    allocate(batch.seq_id, size_t(rows) + 1);  // a null ends them
    for (int i = 0; i < rows; ++i) {
      // Not cleared, since callers ask for far more than they touch.
      batch.seq_id[i] =
          static_cast<llama_seq_id*>(std::malloc(sizeof(llama_seq_id) * std::max(sequences, 1)));
      if (batch.seq_id[i] == nullptr) throw std::bad_alloc();
    }
    return batch;
  } catch (...) {
    log_exception(__func__);
    llama_batch_free(batch);
    return {};
  }
}

void llama_batch_free(llama_batch batch) {
  for (llama_seq_id** ids = batch.seq_id; ids != nullptr && *ids != nullptr; ++ids) std::free(*ids);
  for (void* values : std::initializer_list<void*>{batch.token, batch.embd, batch.pos,
                                                   batch.n_seq_id, batch.seq_id, batch.logits}) {
    std::free(values);
  }
}

int32_t llama_encode(llama_context* context, llama_batch batch) {
  return process(context, kEncode, &batch, __func__);
}

int32_t llama_decode(llama_context* context, llama_batch batch) {
  return process(context, kDecode, &batch, __func__);
}

int32_t llama_process(llama_context* context, llama_process_type type, llama_batch_ext* batch) {
  return process(context, type, batch, __func__);
}

llama_batch_ext* llama_batch_ext_init(llama_context* context) {
  return guarded(nullptr, [&] {
    const puna_model_info& info = required(context, "the context").loaded->info;
    return new llama_batch_ext{context->params.n_batch, context->params.n_seq_max,
                               size_t(info.embedding_width), info.vocabulary};
  });
}

void llama_batch_ext_free(llama_batch_ext* batch) { delete batch; }

void llama_batch_ext_clear(llama_batch_ext* batch) {
  guarded([&] { own(batch).rows.clear(); });
}

int32_t llama_batch_ext_add(llama_batch_ext* batch, llama_seq_id sequence) {
  return guarded(-1, [&] { return own(batch).add({{sequence}}, true); });
}

int32_t llama_batch_ext_add_token(llama_batch_ext* batch, llama_seq_id sequence,
                                  llama_token token) {
  return guarded(-1, [&] {
    return own(batch).add({{sequence}, token}, token >= 0 && token < own(batch).vocabulary);
  });
}

int32_t llama_batch_ext_add_embd(llama_batch_ext* batch, llama_seq_id sequence,
                                 llama_embd embedding) {
  return guarded(-1, [&] {
    const bool fits = own(batch).fits(embedding);
    const float* end = fits ? embedding.data + batch->width : embedding.data;
    return batch->add({{sequence}, kNoToken, {embedding.data, end}}, fits);
  });
}

bool llama_batch_ext_add_seq(llama_batch_ext* batch, int32_t index, llama_seq_id sequence) {
  return guarded(false, [&] {
    if (!own(batch).has_sequence(sequence)) return false;
    batch->row(index).sequences.push_back(sequence);
    return true;
  });
}

bool llama_batch_ext_set_embd_token(llama_batch_ext* batch, int32_t index, llama_embd embedding) {
  return guarded(false, [&] {
    std::vector<float>& values = own(batch).row(index).embedding;
    if (!values.empty()) fail("row {} has an embedding already", index);
    if (!batch->fits(embedding)) fail("an embedding must have {} numbers", batch->width);
    values.assign(embedding.data, embedding.data + batch->width);
    return true;
  });
}

bool llama_batch_ext_set_pos(llama_batch_ext* batch, int32_t index, const llama_pos* position) {
  return guarded(false, [&] {
    own(batch).row(index).position = required(position, "the position");
    return true;
  });
}

bool llama_batch_ext_set_output_logits(llama_batch_ext* batch, int32_t index, bool is_wanted) {
  return guarded(false, [&] {
    own(batch).row(index).is_wanted = is_wanted;
    return true;
  });
}

bool llama_batch_ext_set_output_embd(llama_batch_ext* batch, int32_t index, bool is_wanted) {
  return llama_batch_ext_set_output_logits(batch, index, is_wanted);
}
