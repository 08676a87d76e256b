#include "models/mapping/gguf_builder.h"

#include <cstring>
#include <memory>

#include "base/error.h"

namespace puna {

Tensor tensor_of(Shape shape, std::vector<float> values) {
  Tensor tensor{"", &kF32, std::move(shape)};
  PUNA_ASSERT(tensor.weights() == std::ssize(values));
  tensor.make_rows = [kept = std::make_shared<const std::vector<float>>(std::move(values)),
                      columns = size_t(tensor.columns())](int first, int count, uint8_t* out) {
    std::memcpy(out, kept->data() + first * columns, count * columns * sizeof(float));
  };
  return tensor;
}

void GgufBuilder::put(const std::string& name, Shape shape, std::vector<float> values) {
  tensors[name] = tensor_of(std::move(shape), std::move(values));
}

void GgufBuilder::drop(std::string_view text) {
  const auto holds_text = [&](const auto& entry) { return entry.first.find(text) != text.npos; };
  std::erase_if(tensors, holds_text);
  std::erase_if(stacks, holds_text);
}

void GgufBuilder::rename(const std::string& name, const std::string& new_name) {
  if (auto entry = tensors.extract(name)) tensors[new_name] = std::move(entry.mapped());
}

std::string gguf_name(const Layer& layer, std::string_view name) {
  return fmt::format("blk.{}.{}", layer.index, name);
}

void refuse_for_gguf(std::string_view what) {
  fail("a GGUF file cannot hold {}; run the folder itself", what);
}

}  // namespace puna
