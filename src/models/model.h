#pragma once

#include <optional>
#include <set>

#include "models/mapping/folder_mapping.h"
#include "plan/recorder.h"
#include "weights/checkpoint/checkpoint.h"

namespace puna {

class Model;
struct GgufBuilder;

// What the plan's main entry should give: logits, or hidden states.
enum class Purpose { generation, embedding };

// A weight and its bias, by GGUF's name. Reading either binds it (marks it as used) and checks its
// shape, ignoring dimensions of size 1.
class Parameter {
 public:
  Parameter(Model& model, std::string_view name, std::string prefix = "", int expert = -1)
      : model_(model), name_(name), prefix_(std::move(prefix)), expert_(expert) {}

  Model& model() const { return model_; }
  // The tensor, without binding it; null if the file has none.
  const Tensor* peek() const;
  bool exists() const { return peek() != nullptr; }
  int rows() const;  // the size of its outermost dimension

  Tensor tensor(const Shape& shape) const;  // as it is stored, in any type
  std::vector<float> values(const Shape& shape) const;
  std::vector<float> vector(int size) const { return values({size}); }
  Tensor matrix(int rows, int columns) const;
  std::vector<float> bias(int size) const;  // empty if there is none
  Weights weights(int rows, int columns) const { return {matrix(rows, columns), bias(rows)}; }
  // A matrix for each expert or group, whether the file stacks them or stores them one by one.
  std::vector<Weights> bank(int count, int rows, int columns) const;

 private:
  std::string name_in_file(bool bias = false) const;
  bool is_in(const FolderMapping::NameSet FolderMapping::*set) const;
  std::vector<float> bias(const Shape& shape) const;
  std::vector<float> factors(int count) const;
  void add_to_gguf(const Tensor& tensor, std::string_view suffix, int expert) const;

  Model& model_;
  std::string name_;
  std::string prefix_;  // of its layer, as the file spells it
  int expert_;
};

// One block of the model: looks up tensors under its prefix, such as "blk.3.".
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
  // Whether llama.cpp's converter wrote the file. It always writes this key, and ours never does.
  bool is_from_llama_cpp() const { return checkpoint_.metadata.has("general.size_label"); }
  const FolderMapping& mapping() const { return mapping_.value(); }
  Purpose purpose() const { return purpose_; }
  Parameter operator[](std::string_view name) { return {*this, name}; }
  // The model's layers, without the MTP layers at the end, whose tensors are marked as ignored.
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
  // The size of a learned table of positions, which no context may exceed; 0 if there is none.
  int position_limit = 0;
  // Set while a folder is converted to GGUF. It receives each tensor that is bound.
  GgufBuilder* builder = nullptr;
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
  std::set<std::string> beside_weights_;  // scale tensors that go with a bound weight
  std::vector<std::string> ignored_;
  Recorder recorder_;
};

// Multiplies two sizes, and fails if the product is past the limit for a size.
int times(int a, int b);

}  // namespace puna
