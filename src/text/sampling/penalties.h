#pragma once

#include "text/sampling/candidates.h"
#include "text/sampling/settings.h"

// The steps of a chain that look at the tokens so far. Each does nothing while it is off.
namespace puna {

struct History {
  std::span<const Token> tokens = {};
  size_t prompt_size = 0;
  std::function<std::string_view(Token)> piece = {};  // without it, DRY finds no breakers
};

void penalise_tokens(Candidates& candidates, const SamplerSettings& settings,
                     const History& history);
void penalise_sequences(Candidates& candidates, const SamplerSettings& settings,
                        const History& history);

}  // namespace puna
