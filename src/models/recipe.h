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

// The steps around the plan that make a text an embedding. Dense layers are in the plan's head.
struct EmbeddingRecipe {
  bool lowercases = false;
  std::map<std::string, std::string> prompts;  // by name; one goes before the text
  std::string usual_prompt;
  bool pools_prompt = true;
  std::vector<Pooling> poolings;  // their results lie side by side
  bool pooling_is_assumed = false;
  bool normalises = false;  // as the last step
  int stated_length = 0;    // max_seq_length, or 0
  std::string refusal;      // why it will not run unless a pooling is chosen, if it will not
  std::vector<std::shared_ptr<const Checkpoint>> dense_files;  // which the plan refers to

  bool ranks() const { return poolings == std::vector{Pooling::rank}; }
};

// Call it once the main entry has ended. It records the head, if there is anything to put in one.
EmbeddingRecipe record_recipe(Model& model, std::optional<Pooling> chosen);

// Declares unused the classifier and the dense layers that a GGUF may have.
void ignore_heads(Model& model);

}  // namespace puna
