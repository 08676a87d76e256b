#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "models/model.h"

namespace puna {

// How a text's hidden states become one vector. With `rank`, a classifier then scores it.
enum class Pooling { cls, max, mean, mean_sqrt_length, weighted_mean, last, rank };

std::string_view pooling_name(Pooling pooling);
// Takes our names and those of sentence-transformers.
Pooling pooling_named(std::string_view name);

// The sentence-transformers steps that turn a text into an embedding: prompt, pooling and
// normalisation. Dense layers and classifiers are in the plan's head entry.
struct EmbeddingRecipe {
  bool lowercases = false;
  std::map<std::string, std::string> prompts;  // by name; one goes before the text
  std::string usual_prompt;
  bool pools_prompt = true;
  std::vector<Pooling> poolings;  // their results are concatenated
  bool pooling_is_assumed = false;
  bool normalises = false;  // as the last step
  int stated_length = 0;    // max_seq_length, or 0
  std::string refusal;      // if set, the error to give unless a pooling is chosen
  std::vector<std::shared_ptr<const Checkpoint>> dense_files;  // which the plan refers to
  std::vector<Path> module_folders;                            // those that modules.json names

  bool ranks() const { return poolings == std::vector{Pooling::rank}; }
};

// Reads the recipe, and records the head entry if one is needed. Call it after the main entry ends.
EmbeddingRecipe record_recipe(Model& model, std::optional<Pooling> chosen);

// Declares unused the classifier and the dense layers that a GGUF may have.
void ignore_heads(Model& model);

}  // namespace puna
