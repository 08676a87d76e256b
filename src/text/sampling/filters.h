#pragma once

#include "text/sampling/candidates.h"
#include "text/sampling/settings.h"

// The samplers that need only the candidates. Each does nothing if its setting is off.
namespace puna::filters {

void temperature(Candidates& candidates, const SamplerSettings& settings);
void top_n_sigma(Candidates& candidates, const SamplerSettings& settings);
void top_p(Candidates& candidates, const SamplerSettings& settings);
void min_p(Candidates& candidates, const SamplerSettings& settings);
void typical(Candidates& candidates, const SamplerSettings& settings);
void xtc(Candidates& candidates, const SamplerSettings& settings, double draw);

// Keeps the tokens that Mirostat's bound on surprise (mu) allows. `softmax` is the candidates'.
void mirostat(Candidates& candidates, const Softmax& softmax, int version, double bound);

}  // namespace puna::filters
