#include "models/model.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace puna {
namespace {

constexpr int64_t kMaxSize = int64_t{1} << 28;
constexpr int kMaxLayers = 4096;

}  // namespace

int times(int a, int b) {
  if (int64_t{a} * b > kMaxSize) {
    fail("the model's settings give a size of {} times {}, over the limit of {}", a, b, kMaxSize);
  }
  return a * b;
}

int64_t Layer::integer(std::string_view key, std::optional<int64_t> fallback) const {
  if (fallback && !model.has(key)) return *fallback;
  const Metadata::Integers values = model.integers(key);
  if (values.size() == 1) return values[0];
  if (size_t(index) >= values.size()) {
    fail("setting {} has no entry for layer {}", quote(model.key_in_file(key)), index);
  }
  return values[index];
}

int Layer::size(std::string_view key, std::optional<int> fallback) const {
  return model.checked_size(key, integer(key, fallback));
}

Model::Model(const Checkpoint& checkpoint, std::string_view architecture,
             std::optional<FolderMapping> mapping, Purpose purpose, PlanOptions options)
    : checkpoint_(checkpoint),
      architecture_(architecture),
      mapping_(std::move(mapping)),
      purpose_(purpose),
      recorder_(options) {}

std::vector<Layer> Model::layers(int count, std::string_view prefix) {
  if (count > kMaxLayers) fail("the model has {} layers, over the limit of {}", count, kMaxLayers);
  if (mapping_) prefix = mapping_->layer_prefixes.at(std::string(prefix));
  std::vector<Layer> all;
  all.reserve(count);
  for (int index = 0; index < count; ++index) {
    all.push_back({*this, index, fmt::format("{}{}.", prefix, index)});
  }
  return all;
}

std::vector<Layer> Model::layers() {
  // A GGUF's block_count includes the MTP layers, and a folder's does not.
  const int extra = int(std::clamp<int64_t>(integer("nextn_predict_layers", 0), 0, kMaxLayers));
  std::vector<Layer> all = layers(size("block_count") + (is_folder() ? extra : 0));
  for (int i = 0; i < extra && !all.empty(); ++i, all.pop_back()) ignore(all.back().prefix);
  return all;
}

Model::Setting Model::locate(std::string_view key) const {
  if (!mapping_) return {checkpoint_.metadata, fmt::format("{}.{}", architecture_, key)};
  const auto spelled = mapping_->keys.find(key);
  if (spelled == mapping_->keys.end()) return {mapping_->settings, std::string(key)};
  const std::vector<std::string> names = alternatives(spelled->second);
  for (const std::string& name : names) {
    if (mapping_->config.has(name)) return {mapping_->config, name};
  }
  if (mapping_->settings.has(key)) return {mapping_->settings, std::string(key)};
  return {mapping_->config, names[0]};
}

bool Model::has(std::string_view key) const {
  const Setting setting = locate(key);
  return setting.source.has(setting.key);
}

int Model::size(std::string_view key, std::optional<int> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const Setting setting = locate(key);
  // GGUF may give a size once for each layer.
  const Metadata::Integers values = setting.source.integers(setting.key);
  if (values.empty() || std::ranges::count(values, values[0]) != std::ssize(values)) {
    fail("setting {} differs between layers, which this model does not allow", quote(setting.key));
  }
  return checked_size(key, values[0]);
}

int Model::checked_size(std::string_view key, int64_t value) const {
  if (value < 1 || value > kMaxSize) {
    fail("setting {} is {}, but must be from 1 to {}", quote(key_in_file(key)), value, kMaxSize);
  }
  return int(value);
}

float Model::positive(std::string_view key, std::optional<float> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const Setting setting = locate(key);
  const double value = setting.source.number(setting.key);
  if (!(value >= 1e-37 && value <= 1e37)) {
    fail("setting {} is {}, but must be a positive number", quote(setting.key), value);
  }
  return float(value);
}

double Model::number(std::string_view key, double fallback) const {
  const Setting setting = locate(key);
  const double value = setting.source.find_number(setting.key).value_or(fallback);
  if (!(std::abs(value) <= 1e37) && value != fallback) {
    fail("setting {} is {}, but must be a finite number", quote(setting.key), value);
  }
  return value;
}

int64_t Model::integer(std::string_view key, int64_t fallback) const {
  const Setting setting = locate(key);
  return setting.source.find_integer(setting.key).value_or(fallback);
}

bool Model::flag(std::string_view key, bool fallback) const {
  const Setting setting = locate(key);
  return setting.source.find_flag(setting.key).value_or(fallback);
}

std::string Model::text(std::string_view key, std::string_view fallback) const {
  const Setting setting = locate(key);
  return setting.source.find_string(setting.key).value_or(std::string(fallback));
}

Metadata::Integers Model::integers(std::string_view key) const {
  const Setting setting = locate(key);
  return setting.source.integers(setting.key);
}

Metadata::Numbers Model::numbers(std::string_view key) const {
  const Setting setting = locate(key);
  return setting.source.numbers(setting.key);
}

const Tensor& Model::find(const std::string& name, const Shape& shape) const {
  const auto found = checkpoint_.tensors.find(name);
  if (found == checkpoint_.tensors.end()) fail("tensor {} is missing", quote(name));
  const Tensor& tensor = found->second;
  const auto trimmed = [](Shape full) {
    std::erase(full, 1);
    return full;
  };
  if (trimmed(tensor.shape) != trimmed(shape)) {
    fail("tensor {} has shape {}, but the model's settings call for {}", quote(name),
         format_shape(tensor.shape), format_shape(shape));
  }
  return tensor;
}

const Tensor& Model::bind(const std::string& name, const Shape& shape) {
  bound_.insert(name);
  return find(name, shape);
}

Plan Model::finish() && {
  for (const auto& [name, tensor] : checkpoint_.tensors) {
    if (bound_.contains(name) || beside_weights_.contains(name) || contains_any(name, ignored_))
      continue;
    fail(
        "tensor {} has no place in a {} model with these settings, so this variant would run "
        "wrongly",
        quote(name), architecture_);
  }
  return std::move(recorder_).finish();
}

}  // namespace puna
