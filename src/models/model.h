#pragma once

#include <optional>
#include <set>

#include "models/mapping/folder_mapping.h"
#include "plan/recorder.h"
#include "weights/checkpoint/checkpoint.h"

namespace puna {

class Model;
struct GgufDraft;

// What the plan's main entry should give: logits, or hidden states.
enum class Purpose { generation, embedding };

// A weight and its bias, by name. Taking either binds it and checks its shape, in which dimensions
// of 1 do not count.
class Parameter {
 public:
  Parameter(Model& model, std::string_view name, std::string prefix = "", int expert = -1)
      : model_(model), name_(name), prefix_(std::move(prefix)), expert_(expert) {}

  Model& model() const { return model_; }
  // Without binding it; null if the file has none.
  const Tensor* peek() const;
  bool exists() const { return peek() != nullptr; }
  int rows() const;  // the size of its outermost dimension

  Tensor tensor(const Shape& shape) const;  // as it is stored, in any type
  std::vector<float> values(const Shape& shape) const;
  std::vector<float> vector(int size) const { return values({size}); }
  Tensor matrix(int rows, int columns) const;
  std::vector<float> bias(int size) const;  // empty if there is none
  Weights weights(int rows, int columns) const { return {matrix(rows, columns), bias(rows)}; }
  // One for each expert or group, from a tensor for each or from one that stacks them.
  std::vector<Weights> bank(int count, int rows, int columns) const;

 private:
  std::string name_in_file(bool bias = false) const;
  bool is_in(const FolderMapping::NameSet FolderMapping::*set) const;
  std::vector<float> bias(const Shape& shape) const;
  std::vector<float> factors(int count) const;
  void tell_draft(const Tensor& tensor, std::string_view suffix, int expert) const;

  Model& model_;
  std::string name_;
  std::string prefix_;  // of its layer, as the file spells it
  int expert_;
};

struct Layer {
  Model& model;
  int index;
  std::string prefix;

  Parameter operator[](std::string_view name) const { return {model, name, prefix}; }
  // A setting that may be a list, with an entry for each layer.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  int size(std::string_view key, std::optional<int> fallback = {}) const;
};

// What a model function sees: the checkpoint under GGUF's names, and the plan that it records.
class Model {
 public:
  Model(const Checkpoint& checkpoint, std::string_view architecture,
        std::optional<FolderMapping> mapping, Purpose purpose, PlanOptions options = {});

  const Checkpoint& checkpoint() const { return checkpoint_; }
  bool is_folder() const { return mapping_.has_value(); }
  const FolderMapping& mapping() const { return mapping_.value(); }
  Purpose purpose() const { return purpose_; }
  Parameter operator[](std::string_view name) { return {*this, name}; }
  // Without the layers at the end that only predict further tokens, whose tensors go unused.
  std::vector<Layer> layers();
  std::vector<Layer> layers(int count, std::string_view prefix = "blk.");
  // Declares unused the tensors whose names in the file hold this text.
  void ignore(std::string text) { ignored_.push_back(std::move(text)); }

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
  Metadata::Numbers numbers(std::string_view key) const;
  int checked_size(std::string_view key, int64_t value) const;

  Recorder& recorder() { return recorder_; }
  void output(Value result) { recorder_.end_entry(Role::main, result); }
  // For a model with a table of positions, which no context can pass.
  int position_limit = 0;
  // If a folder is being converted, it is told of each tensor that is bound.
  GgufDraft* draft = nullptr;
  bool is_bound(const std::string& name_in_file) const { return bound_.contains(name_in_file); }
  // Fails if the file holds a tensor that nothing bound.
  Plan finish() &&;

 private:
  friend class Parameter;
  struct Setting {
    const Metadata& source;
    std::string key;
  };

  Setting locate(std::string_view key) const;
  const Tensor& find(const std::string& name, const Shape& shape) const;
  const Tensor& bind(const std::string& name, const Shape& shape);

  const Checkpoint& checkpoint_;
  std::string architecture_;
  std::optional<FolderMapping> mapping_;
  Purpose purpose_;
  std::set<std::string> bound_;
  std::set<std::string> beside_weights_;  // names that are accounted for, if the file has them
  std::vector<std::string> ignored_;
  Recorder recorder_;
};

// The product of two sizes, which must be a size too.
int times(int a, int b);

}  // namespace puna
