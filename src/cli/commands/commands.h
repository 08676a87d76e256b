#pragma once

#include "cli/options/arguments.h"

namespace puna::cli {

void run(const Arguments& args);
void serve(const Arguments& args);
void batch(const Arguments& args);
void embed(const Arguments& args);
void pull(const Arguments& args);
void list(const Arguments& args);
void remove(const Arguments& args);
void inspect(const Arguments& args);
void tokenize(const Arguments& args);
void logits(const Arguments& args);
void bench(const Arguments& args);
void quantize(const Arguments& args);
void imatrix(const Arguments& args);
void perplexity(const Arguments& args);
void selftest(const Arguments& args);

}  // namespace puna::cli
