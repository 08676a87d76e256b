#include "weights/checkpoint/gguf_writer.h"

#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "weights/checkpoint/gguf.h"

namespace puna {
namespace {

class Header {
 public:
  std::string bytes;

  template <class T>
  void put(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put(const std::string& text) {
    put<uint64_t>(text.size());
    bytes += text;
  }

  void operator()(bool flag) { put_value(GgufType::flag, flag); }
  void operator()(double number) { put_value(GgufType::f32, float(number)); }
  void operator()(const std::string& text) { put_value(GgufType::string, text); }
  void operator()(int64_t integer) {
    if (std::in_range<uint32_t>(integer)) return put_value(GgufType::u32, uint32_t(integer));
    put_value(GgufType::i64, integer);
  }
  void operator()(const Metadata::Numbers& numbers) { put_array<float>(GgufType::f32, numbers); }
  void operator()(const Metadata::Strings& texts) {
    put_array<std::string>(GgufType::string, texts);
  }
  void operator()(const Metadata::Integers& integers) {
    if (std::ranges::all_of(integers, std::in_range<int32_t, int64_t>)) {
      return put_array<int32_t>(GgufType::i32, integers);
    }
    put_array<int64_t>(GgufType::i64, integers);
  }
  template <class NullOrNested>
  void operator()(const NullOrNested& /*value*/) {
    fail("its value cannot be written to a GGUF file");
  }

  // Writes the few lists that need an element type other than i32. Returns false for other keys.
  bool put_special_list(std::string_view key, const Metadata::Value& value) {
    const auto* list = std::get_if<Metadata::Integers>(&value);
    if (list == nullptr) return false;
    if (key.ends_with(".precompiled_charsmap")) {
      put_array<uint8_t>(GgufType::u8, *list);
    } else if (key.ends_with(".sliding_window_pattern") || key.ends_with(".recurrent_layers")) {
      put_array<bool>(GgufType::flag, *list);
    } else if (key.find(".ple.") != key.npos && !key.ends_with(".layers")) {
      put_array<uint64_t>(GgufType::u64, *list);
    }
    return !bytes.empty();
  }

 private:
  template <class T>
  void put_value(GgufType type, const T& value) {
    put(type);
    put(value);
  }

  template <class Stored, class List>
  void put_array(GgufType type, const List& list) {
    put_value(GgufType::array, type);
    put<uint64_t>(list.size());
    for (const auto& element : list) put(Stored(element));
  }
};

}  // namespace

GgufValues gguf_values(const Metadata& metadata) {
  GgufValues values;
  for (const auto& entry : metadata.entries()) {
    Header value;
    if (!value.put_special_list(entry.first, entry.second)) {
      with_context("key " + quote(entry.first), [&] { std::visit(value, entry.second); });
    }
    values[entry.first] = std::move(value.bytes);
  }
  return values;
}

std::string gguf_header(const Metadata& metadata, std::span<const Tensor> tensors) {
  return gguf_header(gguf_values(metadata), tensors);
}

std::string gguf_padding(const Tensor& tensor) {
  return std::string(round_up(tensor.size(), kGgufAlignment) - tensor.size(), '\0');
}

std::string gguf_header(const GgufValues& values, std::span<const Tensor> tensors) {
  Header header{"GGUF"};
  header.put<uint32_t>(3);
  header.put<uint64_t>(tensors.size());
  header.put<uint64_t>(values.size());
  for (const auto& [key, value] : values) {
    header.put(key);
    header.bytes += value;
  }
  uint64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    header.put(tensor.name);
    header.put(uint32_t(tensor.shape.size()));
    for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size) header.put(*size);
    header.put<uint32_t>(tensor.format->id);
    header.put(offset);
    offset += round_up(tensor.size(), kGgufAlignment);
  }
  header.bytes.resize(round_up(header.bytes.size(), kGgufAlignment));
  return std::move(header.bytes);
}

}  // namespace puna
