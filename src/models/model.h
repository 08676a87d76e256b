#pragma once

#include <optional>
#include <set>

#include "checkpoint/checkpoint.h"
#include "models/folder_mapping.h"
#include "plan/recorder.h"

namespace puna {

class Model;

// A weight and its bias, by name. Taking either binds it and checks its shape.
class Parameter {
 public:
  Parameter(Model& model, std::string_view name, int layer)
      : model_(model), name_(name), layer_(layer) {}

  Model& model() const { return model_; }
  bool exists() const;
  std::optional<int> rows() const;

  std::vector<float> vector(int size) const;
  Tensor matrix(int rows, int columns) const;
  std::vector<float> bias(int size) const;  // empty if there is none
  Weights weights(int rows, int columns) const { return {matrix(rows, columns), bias(rows)}; }

 private:
  std::string name_in_file(std::string_view suffix) const;

  Model& model_;
  std::string name_;
  int layer_;  // -1 outside the layers
};

struct Layer {
  Model& model;
  int index;

  Parameter operator[](std::string_view name) const { return {model, name, index}; }
};

// What a model function sees: the checkpoint under GGUF's names, and the plan that it records.
class Model {
 public:
  Model(const Checkpoint& checkpoint, std::string_view architecture,
        std::optional<FolderMapping> mapping);

  bool is_folder() const { return mapping_.has_value(); }
  Parameter operator[](std::string_view name) { return {*this, name, -1}; }
  std::vector<Layer> layers();

  // Settings. One with no fallback must be there. An error names the key as the file spells it.
  bool has(std::string_view key) const;
  std::string key_in_file(std::string_view key) const { return locate(key).key; }
  int size(std::string_view key, std::optional<int> fallback = {}) const;          // from 1 up
  float positive(std::string_view key, std::optional<float> fallback = {}) const;  // and finite
  double number(std::string_view key, double fallback) const;
  int64_t integer(std::string_view key, int64_t fallback) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::string_view fallback) const;
  Metadata::Integers integers(std::string_view key) const;

  Recorder& recorder() { return recorder_; }
  void output(Value logits) { logits_ = logits; }
  // Fails if the file holds a tensor that nothing bound.
  Plan finish() &&;

 private:
  friend class Parameter;
  struct Setting {
    const Metadata& source;
    std::string key;
  };

  Setting locate(std::string_view key) const;
  const Tensor& bind(const std::string& name, const Shape& shape);

  const Checkpoint& checkpoint_;
  std::string architecture_;
  std::optional<FolderMapping> mapping_;
  std::set<std::string> bound_;
  Recorder recorder_;
  Value logits_;
};

}  // namespace puna
