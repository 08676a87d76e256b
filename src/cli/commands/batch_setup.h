#pragma once

#include "base/digest.h"
#include "cli/options/arguments.h"
#include "serving/catalog/served_model.h"

namespace puna::cli {

// Everything that decides a batch's results, apart from the requests. Users keep result files whose
// ids come from these digests, so a setting that is added must leave them as they are by default.
struct BatchSetup {
  Digest digest;
  Digest early_digest;            // as version 0.1 made it
  std::vector<Path> late_inputs;  // the files that `early_digest` does not cover
};

BatchSetup batch_setup(const Arguments& args, const serving::ServedModel& model);

}  // namespace puna::cli
