#include "models/model.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace puna {
namespace {

constexpr int64_t kMaxSize = int64_t{1} << 28;
constexpr int kMaxLayers = 4096;

std::string supported_names() {
  std::string names;
  for (const Format* format : supported_formats()) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", format->name);
  }
  return names;
}

}  // namespace

std::string Parameter::name_in_file(std::string_view suffix) const {
  const auto& mapping = model_.mapping_;
  const std::string layer =
      layer_ < 0 ? "" : fmt::format("{}{}.", mapping ? mapping->layer_prefix : "blk.", layer_);
  const bool renamed = mapping && mapping->tensors.contains(name_);
  return fmt::format("{}{}.{}", layer, renamed ? mapping->tensors.at(name_) : name_, suffix);
}

bool Parameter::exists() const {
  return model_.checkpoint_.tensors.contains(name_in_file("weight"));
}

std::optional<int> Parameter::rows() const {
  if (!exists()) return std::nullopt;
  const Tensor& tensor = model_.checkpoint_.tensors.at(name_in_file("weight"));
  return tensor.shape.empty() ? 1 : std::max(1, tensor.rows());
}

std::vector<float> Parameter::vector(int size) const {
  return model_.bind(name_in_file("weight"), {size}).decode();
}

Tensor Parameter::matrix(int rows, int columns) const {
  Tensor tensor = model_.bind(name_in_file("weight"), {rows, columns});
  tensor.shape = {rows, columns};
  return tensor;
}

std::vector<float> Parameter::bias(int size) const {
  const std::string name = name_in_file("bias");
  const auto& mapping = model_.mapping_;
  const bool wanted =
      mapping ? mapping->biased.contains(name_) : model_.checkpoint_.tensors.contains(name);
  return wanted ? model_.bind(name, {size}).decode() : std::vector<float>();
}

Model::Model(const Checkpoint& checkpoint, std::string_view architecture,
             std::optional<FolderMapping> mapping)
    : checkpoint_(checkpoint), architecture_(architecture), mapping_(std::move(mapping)) {}

std::vector<Layer> Model::layers() {
  const int count = size("block_count");
  if (count > kMaxLayers)
    fail("{} is {}, over the limit of {}", key_in_file("block_count"), count, kMaxLayers);
  std::vector<Layer> all;
  all.reserve(count);
  for (int index = 0; index < count; ++index) all.push_back({*this, index});
  return all;
}

Model::Setting Model::locate(std::string_view key) const {
  if (!mapping_) return {checkpoint_.metadata, fmt::format("{}.{}", architecture_, key)};
  const auto spelled = mapping_->keys.find(key);
  if (spelled != mapping_->keys.end() &&
      (mapping_->config.has(spelled->second) || !mapping_->settings.has(key))) {
    return {mapping_->config, spelled->second};
  }
  return {mapping_->settings, std::string(key)};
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
  if (values[0] < 1 || values[0] > kMaxSize) {
    fail("setting {} is {}, but must be from 1 to {}", quote(setting.key), values[0], kMaxSize);
  }
  return int(values[0]);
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
  return setting.source.find_number(setting.key).value_or(fallback);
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

const Tensor& Model::bind(const std::string& name, const Shape& shape) {
  const auto found = checkpoint_.tensors.find(name);
  if (found == checkpoint_.tensors.end()) fail("tensor {} is missing", quote(name));
  const Tensor& tensor = found->second;
  // GGUF writers may add or drop outer dimensions of 1.
  const auto trimmed = [](const Shape& full) {
    return Shape(std::ranges::find_if(full, [](int64_t size) { return size != 1; }), full.end());
  };
  if (trimmed(tensor.shape) != trimmed(shape)) {
    fail("tensor {} has shape {}, but the model's settings call for {}", quote(name),
         format_shape(tensor.shape), format_shape(shape));
  }
  if (!tensor.format->is_supported()) {
    fail("tensor {} has type {}, which is not supported yet; use a file of {}", quote(name),
         tensor.format->name, supported_names());
  }
  bound_.insert(name);
  return tensor;
}

Plan Model::finish() && {
  for (const auto& entry : checkpoint_.tensors) {
    const std::string& name = entry.first;
    const auto is_suffix = [&](const std::string& suffix) { return name.ends_with(suffix); };
    if (bound_.contains(name) ||
        (mapping_ && std::ranges::any_of(mapping_->unused_suffixes, is_suffix)))
      continue;
    fail(
        "tensor {} has no place in a {} model with these settings, so this variant would run "
        "wrongly",
        quote(name), architecture_);
  }
  return std::move(recorder_).finish(logits_);
}

}  // namespace puna
