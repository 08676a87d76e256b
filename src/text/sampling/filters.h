#pragma once

#include "text/sampling/candidates.h"
#include "text/sampling/settings.h"

// The steps of a chain that look only at the candidates. Each does nothing while it is off.
namespace puna::filters {

void temperature(Candidates& candidates, const SamplerSettings& settings);
void top_n_sigma(Candidates& candidates, const SamplerSettings& settings);
void top_p(Candidates& candidates, const SamplerSettings& settings);
void min_p(Candidates& candidates, const SamplerSettings& settings);
void typical(Candidates& candidates, const SamplerSettings& settings);
void xtc(Candidates& candidates, const SamplerSettings& settings, double draw);

// Keeps the tokens that the bound on surprise allows, each with its probability among all.
void mirostat(Candidates& candidates, int version, double bound);

}  // namespace puna::filters
