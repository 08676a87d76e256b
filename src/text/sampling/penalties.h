#pragma once

#include "text/sampling/candidates.h"
#include "text/sampling/settings.h"
#include "text/sampling/string_finder.h"

// The samplers that look at earlier tokens. Each does nothing if its setting is off.
namespace puna {

struct History {
  std::span<const Token> tokens = {};
  size_t prompt_size = 0;
  std::function<std::string_view(Token)> piece = {};  // a token's text, for DRY's sequence breakers
};

// The repetition, frequency and presence penalties.
void penalise_tokens(Candidates& candidates, const SamplerSettings& settings,
                     const History& history);
// DRY ("don't repeat yourself"): penalises a token that would extend a repeated sequence.
void penalise_sequences(Candidates& candidates, const SamplerSettings& settings,
                        const StringFinder& breakers, const History& history);

}  // namespace puna
