#include "weights/checkpoint/safetensors.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/numbers.h"
#include "weights/checkpoint/tensor_layout.h"

namespace puna {
namespace {

constexpr uint64_t kMaxJsonHeaderBytes = 100'000'000;  // the format's own limit
constexpr size_t kMaxShapeLength = 8;

Shape read_sizes(const Json& description, const char* key) {
  const auto list = description.find(key);
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  if (list == description.end() || !list->is_array() || list->size() > kMaxShapeLength ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    fail("its {} should be a short list of whole numbers; the file is damaged", key);
  }
  return list->get<Shape>();
}

TensorEntry read_entry(const std::string& name, const Json& description) {
  const auto type = description.find("dtype");
  if (type == description.end() || !type->is_string()) fail("it has no dtype; the file is damaged");
  const Format* format = find_format(type->get<std::string>());
  if (format == nullptr || format->block_weights != 1) {
    fail("dtype {} is not supported", quote(type->get<std::string>()));
  }
  const Shape shape = read_sizes(description, "shape");
  const Shape ends = read_sizes(description, "data_offsets");
  const uint64_t size = tensor_bytes(*format, shape);
  if (ends.size() != 2 || ends[1] - ends[0] != int64_t(size)) {
    fail("it needs {} bytes, but its data_offsets are {}; the file is damaged", size,
         format_shape(ends));
  }
  return {{name, format, shape}, uint64_t(ends[0]), size};
}

}  // namespace

Tensors read_safetensors(Bytes file) {
  if (file.size() < 8) fail_cut_short(8, file.size());
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the weights; fetch them with `git lfs pull`");
  }
  const auto header_bytes = load_unaligned<uint64_t>(file.data());
  if (header_bytes > kMaxJsonHeaderBytes) {
    fail("not a safetensors file: it declares a header of {} bytes", header_bytes);
  }
  const uint64_t data_start = 8 + header_bytes;
  if (data_start > file.size()) fail_cut_short(data_start, file.size());

  const Json header = parse_json(text.substr(8, header_bytes), "its header");
  if (!header.is_object()) fail("its header is not a JSON object; the file is damaged");
  std::vector<TensorEntry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    entries.push_back(with_context("tensor " + quote(item.key()),
                                   [&] { return read_entry(item.key(), item.value()); }));
  }
  // The format leaves no byte unclaimed, so a gap means that the offsets are not the data's.
  uint64_t expected = data_start;
  for (const TensorEntry& entry : entries) expected += entry.size;
  Tensors tensors = locate_tensors(std::move(entries), file, data_start);
  if (expected != file.size()) {
    fail("damaged: expected {} bytes, but it has {}; download it again", expected, file.size());
  }
  return tensors;
}

}  // namespace puna
