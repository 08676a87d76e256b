#pragma once

#include "cli/options/arguments.h"
#include "runtime/load/text_parts.h"
#include "runtime/scheduler/generation.h"

// What the command line and a model's own files say about generating.
namespace puna::cli {

GenerateOptions generate_options(const Arguments& args, const Checkpoint& checkpoint,
                                 const Tokenizer& tokenizer);

// A prompt, a grammar or a schema. "-" is the standard input.
std::string read_user_text(const std::string& file);

std::optional<int> reasoning_budget(const Arguments& args);
std::optional<Constraint> chosen_constraint(const Arguments& args);

std::optional<ChatTemplate> chosen_template(const Arguments& args, const Checkpoint& checkpoint,
                                            const Tokenizer& tokenizer);

}  // namespace puna::cli
