#include "base/error.h"
#include "models/mapping/gguf_builder.h"
#include "models/model.h"

namespace puna {
namespace {

const Tensor& decodable(const Tensor& tensor) {
  if (tensor.format->is_supported()) return tensor;
  if (is_retired(*tensor.format)) {
    fail(
        "tensor {} has type {}, which GGUF has retired; quantize the model again, or get a newer "
        "file",
        quote(tensor.name), tensor.format->name);
  }
  fail(
      "tensor {} has type {}, which is not supported for weights; docs/user/models.md lists the "
      "types that are",
      quote(tensor.name), tensor.format->name);
}

Tensor shaped(const Tensor& tensor, Shape shape) {
  decodable(tensor);
  return with_context("tensor " + quote(tensor.name),
                      [&] { return tensor.reshaped(std::move(shape)); });
}

}  // namespace

bool Parameter::is_in(const FolderMapping::NameSet FolderMapping::*set) const {
  return model_.mapping_ && (*model_.mapping_.*set).contains(name_);
}

// The name under which the file has this tensor or, if it has none, the likeliest name.
std::string Parameter::name_in_file(bool bias) const {
  const auto& mapping = model_.mapping_;
  const std::string spelling =
      mapping && mapping->tensors.contains(name_) ? mapping->tensors.at(name_) : name_;
  std::string likeliest;
  for (std::string name : alternatives(spelling)) {
    if (const size_t at = name.find("{}"); at != std::string::npos) {
      name.replace(at, 2, std::to_string(std::max(expert_, 0)));
    }
    for (const std::string& root : mapping ? mapping->roots : std::vector<std::string>{""}) {
      // Early BERT checkpoints call a norm's two parts gamma and beta.
      for (const char* suffix :
           {bias ? ".bias" : ".weight", bias ? "_bias" : "", bias ? ".beta" : ".gamma"}) {
        std::string full = fmt::format("{}{}{}{}", root, prefix_, name, suffix);
        if (model_.checkpoint_.tensors.contains(full)) return full;
        if (likeliest.empty()) likeliest = name == "lm_head" ? name + suffix : full;
      }
    }
  }
  return likeliest;
}

const Tensor* Parameter::peek() const {
  const auto found = model_.checkpoint_.tensors.find(name_in_file());
  return found == model_.checkpoint_.tensors.end() ? nullptr : &found->second;
}

int Parameter::rows() const {
  const Tensor* found = peek();
  if (found == nullptr) fail("tensor {} is missing", quote(name_in_file()));
  return found->shape.empty() ? 1 : std::max(1, found->rows());
}

void Parameter::add_to_gguf(const Tensor& tensor, std::string_view suffix, int expert) const {
  if (model_.builder == nullptr) return;
  std::string name = name_;
  const bool is_whole =
      name.ends_with(".bias") || name.ends_with(".scale") || name == "ssm_a" || name == "ssm_d";
  if (!is_whole) name += name == "exp_probs_b" ? ".bias" : suffix;
  for (const auto& [ours, theirs] : model_.mapping_->layer_prefixes) {
    if (!prefix_.starts_with(theirs)) continue;
    name = fmt::format("{}{}.{}", ours, std::stoi(prefix_.substr(theirs.size())), name);
  }
  if (const auto& mtp = model_.builder->mtp_prefixes; mtp.contains(prefix_))
    name = mtp.at(prefix_) + name;
  if (expert < 0) {
    model_.builder->tensors[name] = tensor;
    return;
  }
  std::vector<Tensor>& stack = model_.builder->stacks[name];
  stack.resize(std::max<size_t>(stack.size(), expert + 1));
  stack[expert] = tensor;
}

Tensor Parameter::tensor(const Shape& shape) const { return model_.bind(name_in_file(), shape); }

std::vector<float> Parameter::values(const Shape& shape) const {
  std::vector<float> decoded = decodable(tensor(shape)).decode();
  if (is_in(&FolderMapping::plus_one)) {
    for (float& value : decoded) value += 1;
  }
  if (model_.builder) add_to_gguf(tensor_of(shape, decoded), ".weight", expert_);
  return decoded;
}

// The scale of each of `count` matrices. A GGUF keeps those of NVFP4 and F8 weights in a ".scale"
// tensor beside them, unless the model function has bound that tensor for a use of its own.
std::vector<float> Parameter::factors(int count) const {
  std::vector<float> ones(count, 1.0F);
  if (model_.is_folder()) return ones;
  const std::string weight = name_in_file();
  const std::string stem = weight.substr(0, weight.rfind('.'));
  model_.beside_weights_.insert(stem + ".input_scale");  // for rounding activations to small floats
  const std::string name = stem + ".scale";
  if (!model_.checkpoint_.tensors.contains(name) || model_.bound_.contains(name)) return ones;
  model_.beside_weights_.insert(name);
  return decodable(model_.find(name, {count})).decode();
}

Tensor Parameter::matrix(int rows, int columns) const {
  Tensor result = is_in(&FolderMapping::transposed)
                      ? shaped(tensor({columns, rows}), {columns, rows}).transposed()
                      : shaped(tensor({rows, columns}), {rows, columns});
  result.factor = factors(1)[0];
  add_to_gguf(result, ".weight", expert_);
  return result;
}

std::vector<float> Parameter::bias(const Shape& shape) const {
  const std::string name = name_in_file(true);
  const bool wanted =
      model_.mapping_ ? is_in(&FolderMapping::biased) : model_.checkpoint_.tensors.contains(name);
  if (!wanted) return {};
  std::vector<float> decoded = decodable(model_.bind(name, shape)).decode();
  if (model_.builder) add_to_gguf(tensor_of(shape, decoded), ".bias", expert_);
  return decoded;
}

std::vector<float> Parameter::bias(int size) const { return bias(Shape{size}); }

std::vector<Weights> Parameter::bank(int count, int rows, int columns) const {
  std::vector<Weights> all;
  if (name_in_file() != Parameter(model_, name_, prefix_, 1).name_in_file()) {
    for (int i = 0; i < count; ++i) {
      all.push_back(Parameter(model_, name_, prefix_, i).weights(rows, columns));
    }
    return all;
  }
  const bool transposed = is_in(&FolderMapping::transposed);
  const int outer = transposed ? columns : rows;
  const int inner = transposed ? rows : columns;
  const Shape flat{times(count, outer), inner};
  const bool is_flat = exists() && peek()->shape == flat;
  const Tensor stack = shaped(tensor(is_flat ? flat : Shape{count, outer, inner}), flat);
  const std::vector<float> biases = bias(Shape{count, rows});
  const std::vector<float> each = factors(count);
  for (int i = 0; i < count; ++i) {
    Tensor one = stack.slice_rows(i * outer, outer);
    one.factor = each[i];
    Weights& weights = all.emplace_back(Weights{transposed ? one.transposed() : one});
    add_to_gguf(weights.matrix, ".weight", i);
    if (!biases.empty()) {
      weights.bias.assign(&biases[size_t(i) * rows], &biases[size_t(i) * rows] + rows);
    }
  }
  return all;
}

}  // namespace puna
