#include "models/blocks/ngram_embedding.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/numbers.h"
#include "models/mapping/gguf_builder.h"

namespace puna {
namespace {

constexpr int kMaxNgramSize = TokenInput::kLookBack;

// Presents a folder's shards of the table as one tensor, without copying them: they are huge.
Tensor join_shards(const Layer& layer, int width) {
  struct Shards {
    std::vector<Tensor> tensors;
    std::vector<int64_t> ends;
  };
  const auto shards = std::make_shared<Shards>();
  int64_t rows = 0;
  for (int i = 0;; ++i) {
    const Parameter shard = layer[fmt::format("ple.ple_embedding.ngram_embedding.shard_{}", i)];
    if (i > 0 && !shard.exists()) break;
    const int count = shard.exists() && shard.peek()->weights() == 0 ? 0 : shard.rows();
    const Tensor& tensor = shards->tensors.emplace_back(shard.matrix(count, width));
    shards->ends.push_back(rows += count);
    if (tensor.format != shards->tensors[0].format || rows > INT32_MAX) {
      fail("tensor {} does not fit the shards before it", quote(tensor.name));
    }
  }
  Tensor table{shards->tensors[0].name, shards->tensors[0].format, {rows, width}};
  table.make_rows = [shards](int first, int count, uint8_t* out) {
    for (int64_t row = first; row < first + count; ++row) {
      const auto end = std::ranges::upper_bound(shards->ends, row);
      const Tensor& shard = shards->tensors[end - shards->ends.begin()];
      const size_t size = shard.row_bytes();
      out = std::copy_n(&shard.bytes[(row - *end + shard.rows()) * size], size, out);
    }
  };
  return table;
}

Tensor table_of(const Layer& layer, int heads) {
  Model& model = layer.model;
  if (!model.is_folder()) {
    const Parameter table = model["per_layer_token_embd"];
    return table.matrix(table.rows(), model.size("embedding_length_per_layer_input"));
  }
  const int width = model.size("ple.width", model.size("embedding_length"));
  if (width % heads != 0) {
    fail("{} is {}, which the {} n-gram heads do not divide", model.key_in_file("ple.width"), width,
         heads);
  }
  const Parameter whole = layer["ple.ple_embedding.ngram_embedding"];
  return whole.exists() ? whole.matrix(whole.rows(), width / heads)
                        : join_shards(layer, width / heads);
}

// The hash's constants: a setting in a GGUF file, and a tensor in a folder.
Metadata::Integers hash_constants(const Layer& layer, const char* key, const char* tensor,
                                  int count) {
  if (!layer.model.is_folder()) {
    Metadata::Integers values = layer.model.integers(key);
    if (std::ssize(values) < count) {
      fail("{} has {} entries, not {}", layer.model.key_in_file(key), values.size(), count);
    }
    return values;
  }
  const Tensor stored = layer[fmt::format("ple.ple_embedding.{}", tensor)].tensor({count});
  if (stored.format != find_format("I64")) {
    fail("tensor {} has type {}, not I64", quote(stored.name), stored.format->name);
  }
  Metadata::Integers values(count);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = load_unaligned<int64_t>(&stored.bytes[i * sizeof(int64_t)]);
  }
  return values;
}

struct Hashes {
  explicit Hashes(const Layer& layer)
      : longest(ngram_size(layer.model)),
        per_order(layer.model.size("ple.heads_per_ngram")),
        heads(times(longest - 1, per_order)),
        table(table_of(layer, heads)),
        multipliers(hash_constants(layer, "ple.layer_multipliers", "layer_multipliers", longest)),
        offsets(hash_constants(layer, "ple.head_offsets", "ngram_heads_offsets", heads)),
        sizes(hash_constants(layer, "ple.head_vocab_sizes", "ngram_heads_vocab_sizes", heads)) {}

  int longest;
  int per_order;
  int heads;
  Tensor table;
  Metadata::Integers multipliers;
  Metadata::Integers offsets;
  Metadata::Integers sizes;
};

// An n-gram stops at the last end-of-text token, and is padded with that token.
uint64_t hash(const TokenInput& input, const Metadata::Integers& multipliers, int64_t end_of_text) {
  if (input.embedding != nullptr) {
    fail("this model hashes its tokens, so it cannot take embeddings");
  }
  uint64_t mixed = uint64_t(input.token) * multipliers[0];
  int64_t token = 0;
  for (size_t back = 1; back < multipliers.size(); ++back) {
    const bool has_ended = back > input.earlier.size() || (back > 1 && token == end_of_text);
    token = has_ended ? end_of_text : input.earlier[input.earlier.size() - back];
    mixed ^= uint64_t(token) * multipliers[back];
  }
  return mixed;
}

}  // namespace

int ngram_size(const Model& model) {
  const int size = model.size("ple.ngram_size");
  if (size < 2 || size > kMaxNgramSize) {
    fail("{} is {}, but must be from 2 to {}", model.key_in_file("ple.ngram_size"), size,
         kMaxNgramSize);
  }
  return size;
}

Value embed_ngrams(const Layer& layer) {
  Model& model = layer.model;
  const Parameter stored_scale = model["per_layer_token_embd.scale"];
  const float scale = stored_scale.exists() ? stored_scale.vector(1)[0] : 1;
  const auto [longest, per_order, heads, table, multipliers, offsets, sizes] = Hashes(layer);
  const Metadata::Integers ends = model.integers("ple.eos_token_id");
  if (ends.empty()) fail("{} is empty", model.key_in_file("ple.eos_token_id"));

  std::vector<Value> rows;
  for (int head = 0; head < heads; ++head) {
    const int64_t offset = offsets[head];
    const int64_t size = sizes[head];
    if (offset < 0 || size < 1 || size > table.rows() - offset) {
      fail("n-gram head {} has {} rows from row {} on, but tensor {} has {}", head, size, offset,
           quote(table.name), table.rows());
    }
    const Metadata::Integers used(multipliers.begin(), multipliers.begin() + 2 + head / per_order);
    const auto row_of = [used, offset, size, end_of_text = ends[0]](const TokenInput& input) {
      return int(offset + hash(input, used, end_of_text) % size);
    };
    rows.push_back(model.recorder().gather({table, row_of, scale}));
  }
  return concat(rows);
}

void amend_ngrams(const Layer& layer, GgufBuilder& builder) {
  const Hashes hashes(layer);
  builder.drop("ngram_embedding");
  builder.tensors["per_layer_token_embd.weight"] = hashes.table;
  builder.settings["embedding_length_per_layer_input"] = int64_t{hashes.table.columns()};
  builder.settings["ple.layers"] = Metadata::Integers{layer.index};
  builder.settings["ple.layer_multipliers"] = hashes.multipliers;
  builder.settings["ple.head_offsets"] = hashes.offsets;
  builder.settings["ple.head_vocab_sizes"] = hashes.sizes;
  builder.settings["ple.eos_token_id"] = layer.model.integers("ple.eos_token_id")[0];
}

}  // namespace puna
