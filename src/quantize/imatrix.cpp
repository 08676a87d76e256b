#include "quantize/imatrix.h"

#include <cmath>

#include "base/error.h"
#include "weights/checkpoint/gguf_writer.h"

namespace puna {
namespace {

constexpr std::string_view kSquares = ".in_sum2";
constexpr std::string_view kCounts = ".counts";

std::vector<float> checked_values(const Checkpoint& file, const std::string& name) {
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end() || found->second.format != &kF32)
    fail("it has no F32 tensor {}", quote(name));
  std::vector<float> values = found->second.decode();
  if (!std::ranges::all_of(values,
                           [](float value) { return std::isfinite(value) && value >= 0; })) {
    fail("tensor {} has a value that is negative or not finite; make the matrix again",
         quote(name));
  }
  return values;
}

}  // namespace

void write_imatrix(AtomicFile& file, const TensorInputs& inputs, const std::string& dataset,
                   const Chunks& chunks) {
  Metadata metadata;
  metadata.set("general.type", std::string("imatrix"));
  metadata.set("imatrix.datasets", Metadata::Strings{dataset});
  metadata.set("imatrix.chunk_count", int64_t(chunks.size()));
  metadata.set("imatrix.chunk_size", int64_t(chunks[0].size()));
  std::vector<Tensor> tensors;
  for (const auto& [name, sums] : inputs) {
    const int64_t experts = std::ssize(sums->counts);
    for (const auto& [ending, values] :
         {std::pair(kSquares, &sums->squares), {kCounts, &sums->counts}}) {
      tensors.push_back(
          {name + std::string(ending),
           &kF32,
           {experts, std::ssize(*values) / experts},
           {reinterpret_cast<const uint8_t*>(values->data()), values->size() * sizeof(float)}});
    }
  }
  file.write(gguf_header(metadata, tensors));
  for (const Tensor& tensor : tensors) {
    file.write({reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()});
    file.write(gguf_padding(tensor));
  }
}

TensorInputs read_imatrix(const Path& path, const Checkpoint& model) {
  const Checkpoint file = open_checkpoint(path);
  return with_context(path.string(), [&] {
    TensorInputs inputs;
    for (const auto& [name, tensor] : model.tensors) {
      if (!file.tensors.contains(name + std::string(kSquares))) continue;
      InputSums sums{checked_values(file, name + std::string(kCounts)),
                     checked_values(file, name + std::string(kSquares))};
      if (tensor.shape.size() < 2 || sums.counts.empty() ||
          sums.squares.size() != sums.counts.size() * tensor.columns()) {
        fail("its entry for {} does not fit the shape {}; it is of another model", quote(name),
             format_shape(tensor.shape));
      }
      inputs[name] = std::make_shared<InputSums>(std::move(sums));
    }
    for (const auto& entry : file.tensors) {
      const std::string& name = entry.first;
      if (name.ends_with(kSquares) &&
          !inputs.contains(name.substr(0, name.size() - kSquares.size()))) {
        fail("the model has no tensor for its entry {}; it is of another model", quote(name));
      }
    }
    file.watched.check();
    if (inputs.empty()) fail("it is not an importance matrix of this model");
    return inputs;
  });
}

}  // namespace puna
