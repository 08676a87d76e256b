#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/token.h"

namespace puna {

class Candidates;

enum class SamplerKind {
  penalties,
  dry,
  temperature,
  top_n_sigma,
  top_k,
  top_p,
  min_p,
  typical,
  xtc
};

// A step of the caller's own, which may change logits and remove candidates.
using CustomSampler = std::function<void(Candidates&, std::span<const Token> history)>;
using SamplerStep = std::variant<SamplerKind, CustomSampler>;

// The default chain: transformers' order, which is also the order of SamplerKind.
std::vector<SamplerStep> usual_sampler_order();
// Takes llama.cpp's names.
SamplerKind sampler_named(std::string_view name);
std::string_view sampler_name(SamplerKind kind);
// Parses a chain such as "top_k;top_p;temperature".
std::vector<SamplerStep> sampler_order(std::string_view names);

// The defaults leave the model's distribution unchanged. docs/user/sampling.md defines each field.
struct SamplerSettings {
  double repeat_penalty = 1;
  int repeat_last_n = -1;
  double frequency_penalty = 0;
  double presence_penalty = 0;
  double dry_multiplier = 0;
  double dry_base = 1.75;
  int dry_allowed_length = 2;
  int dry_last_n = -1;
  std::vector<std::string> dry_breakers = {"\n", ":", "\"", "*"};
  double temperature = 1;
  double dynatemp_range = 0;
  double dynatemp_exponent = 1;
  double top_n_sigma = -1;
  int top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double typical_p = 1;
  double xtc_probability = 0;
  double xtc_threshold = 0.1;
  int min_keep = 0;
  int mirostat = 0;
  double mirostat_tau = 5;
  double mirostat_eta = 0.1;
  uint64_t seed = 0;
  std::vector<std::pair<Token, double>> biases = {};
  std::vector<Token> banned = {};
  std::vector<SamplerStep> order = usual_sampler_order();
};

// A setting that is one number, as requests and the command line give it.
struct SamplerField {
  const char* name;     // llama-server's
  const char* options;  // llama.cpp's
  const char* help;
  std::variant<double SamplerSettings::*, int SamplerSettings::*> member;
  double lowest;
  double highest;

  bool is_whole() const { return member.index() == 1; }
  double value_in(const SamplerSettings& settings) const;
};
std::span<const SamplerField> sampler_fields();

using SamplerValues = std::vector<std::pair<const SamplerField*, double>>;

// Applies `values` over `defaults`. Turning Mirostat on drops the default top-k, top-p and min-p,
// which it replaces.
SamplerSettings overridden(SamplerSettings defaults, const SamplerValues& values);

// Throws if a value is out of range.
void check_settings(const SamplerSettings& settings);

}  // namespace puna
