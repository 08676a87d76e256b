#include "weights/checkpoint/gguf.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/numbers.h"
#include "weights/checkpoint/cursor.h"
#include "weights/checkpoint/tensor_layout.h"

namespace puna {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxHeaderBytes = uint64_t{256} << 20;
constexpr uint64_t kMaxArrayLength = uint64_t{1} << 24;
constexpr uint64_t kMaxEntries = uint64_t{1} << 20;  // of keys, and of tensors
constexpr int kMaxArrayDepth = 64;
constexpr uint32_t kMaxDimensions = 8;

using Type = GgufType;

std::string read_string(Cursor& cursor) { return cursor.read_text(cursor.read<uint64_t>()); }

uint64_t read_count(Cursor& cursor, uint64_t limit, std::string_view things) {
  const auto count = cursor.read<uint64_t>();
  if (count > limit) {
    fail("it declares {} {}, over the limit of {}; the file is damaged", count, things, limit);
  }
  return count;
}

Type read_type(Cursor& cursor) {
  const auto type = cursor.read<Type>();
  if (type > Type::f64) fail("unknown value type {}; the file is damaged", uint32_t(type));
  return type;
}

int64_t read_integer(Cursor& cursor, Type type) {
  switch (type) {
    case Type::u8: return cursor.read<uint8_t>();
    case Type::i8: return cursor.read<int8_t>();
    case Type::u16: return cursor.read<uint16_t>();
    case Type::i16: return cursor.read<int16_t>();
    case Type::u32: return cursor.read<uint32_t>();
    case Type::i32: return cursor.read<int32_t>();
    case Type::u64: return int64_t(std::min<uint64_t>(cursor.read<uint64_t>(), INT64_MAX));
    case Type::i64: return cursor.read<int64_t>();
    default: break;
  }
  const auto flag = cursor.read<uint8_t>();
  if (flag > 1) fail("{} is neither true nor false; the file is damaged", flag);
  return flag;
}

double read_number(Cursor& cursor, Type type) {
  return type == Type::f32 ? cursor.read<float>() : cursor.read<double>();
}

Metadata::Value read_array(Cursor& cursor, int depth) {
  if (depth > kMaxArrayDepth) fail("arrays nest deeper than {} levels", kMaxArrayDepth);
  const Type type = read_type(cursor);
  const uint64_t count = read_count(cursor, kMaxArrayLength, "elements");
  const auto read_all = [&](auto read_one) {
    std::vector<decltype(read_one())> values;
    for (uint64_t i = 0; i < count; ++i) values.push_back(read_one());
    return values;
  };
  switch (type) {
    case Type::string: return read_all([&] { return read_string(cursor); });
    case Type::f32:
    case Type::f64: return read_all([&] { return read_number(cursor, type); });
    case Type::array:
      for (uint64_t i = 0; i < count; ++i) read_array(cursor, depth + 1);
      return Metadata::Nested();
    default: return read_all([&] { return read_integer(cursor, type); });
  }
}

Metadata::Value read_value(Cursor& cursor) {
  switch (const Type type = read_type(cursor)) {
    case Type::string: return read_string(cursor);
    case Type::f32:
    case Type::f64: return read_number(cursor, type);
    case Type::flag: return read_integer(cursor, type) != 0;
    case Type::array: return read_array(cursor, 1);
    default: return read_integer(cursor, type);
  }
}

TensorEntry read_tensor_entry(Cursor& cursor, int64_t alignment) {
  TensorEntry entry;
  Tensor& tensor = entry.tensor;
  tensor.name = read_string(cursor);
  with_context("tensor " + quote(tensor.name), [&] {
    const auto dimensions = cursor.read<uint32_t>();
    if (dimensions > kMaxDimensions) fail("it has {} dimensions; the file is damaged", dimensions);
    for (uint32_t i = 0; i < dimensions; ++i) {
      tensor.shape.insert(tensor.shape.begin(), cursor.read<int64_t>());
    }
    const auto type = cursor.read<uint32_t>();
    tensor.format = find_format(type);
    if (tensor.format == nullptr) {
      fail("unknown weight type {}; the file is damaged, or made for another engine", type);
    }
    entry.size = tensor_bytes(*tensor.format, tensor.shape);
    entry.offset = cursor.read<uint64_t>();
    if (entry.offset % alignment != 0) {
      fail("its offset {} is not a multiple of {}; the file is damaged", entry.offset, alignment);
    }
  });
  return entry;
}

void read_magic_and_version(Cursor& cursor, Bytes file) {
  if (has_magic(file, "version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the model; fetch it with `git lfs pull`");
  }
  cursor.read<uint32_t>();
  if (!has_magic(file, "GGUF")) {
    fail("not a GGUF file: it begins with {}", quote(std::string(file.begin(), file.begin() + 4)));
  }
  const auto version = cursor.read<uint32_t>();
  if (version == 2 << 24 || version == 3 << 24) {
    fail("this GGUF file is for big-endian computers; convert it with gguf-convert-endian");
  }
  if (version != 2 && version != 3) fail("GGUF version {} is not supported: only 2 and 3", version);
}

void read_shard_keys(GgufFile& gguf) {
  const int64_t count = gguf.metadata.find_integer("split.count").value_or(0);
  if (count == 0 || count == 1) return;  // a file merged from shards has a count of 0
  const int64_t index = gguf.metadata.integer("split.no");
  if (index < 0 || index >= count || count > UINT16_MAX) {
    fail("split.no is {} and split.count is {}; the file is damaged", index, count);
  }
  gguf.shard = int(index);
  gguf.shards = int(count);
  gguf.tensors_in_all_shards = gguf.metadata.integer("split.tensors.count");
}

}  // namespace

std::string shard_suffix(int64_t index, int64_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

GgufFile read_gguf(Bytes file) {
  Cursor cursor(file, kMaxHeaderBytes);
  read_magic_and_version(cursor, file);
  const uint64_t tensor_count = read_count(cursor, kMaxEntries, "tensors");
  const uint64_t key_count = read_count(cursor, kMaxEntries, "keys");

  GgufFile gguf;
  for (uint64_t i = 0; i < key_count; ++i) {
    const std::string key = read_string(cursor);
    if (gguf.metadata.has(key)) fail("key {} appears twice; the file is damaged", quote(key));
    const uint64_t start = cursor.position();
    gguf.metadata.set(key, with_context("key " + quote(key), [&] { return read_value(cursor); }));
    gguf.stored_values[key] = file.subspan(start, cursor.position() - start);
  }
  read_shard_keys(gguf);

  const int64_t alignment = gguf.metadata.find_integer("general.alignment").value_or(32);
  if (alignment < 1 || alignment > UINT32_MAX) {
    fail("general.alignment is {}; the file is damaged", alignment);
  }
  std::vector<TensorEntry> entries;
  for (uint64_t i = 0; i < tensor_count; ++i) {
    entries.push_back(read_tensor_entry(cursor, alignment));
  }
  const auto data_start = round_up<uint64_t>(cursor.position(), alignment);
  uint64_t end = data_start;
  for (const TensorEntry& entry : entries) {
    end = std::max(end, data_start + entry.offset + entry.size);
  }
  gguf.tensors = locate_tensors(std::move(entries), file, data_start);

  for (const uint64_t next : {end, round_up<uint64_t>(end, alignment)}) {
    if (next < file.size() && has_magic(file.subspan(next), "GGUF")) {
      fail(
          "a second GGUF file begins at byte {}: shards cannot be joined with cat; "
          "keep them as separate files, and give any one of them",
          next);
    }
  }
  return gguf;
}

}  // namespace puna
