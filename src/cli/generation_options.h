#pragma once

#include "cli/options/arguments.h"
#include "runtime/load/ready_model.h"

// What the command line says about generating.
namespace puna::cli {

// Puts the sampling options of the command line over the model's own defaults.
void override_defaults(const Arguments& args, ReadyModel& model);

// Reads a file with a prompt, a grammar or a schema. "-" is the standard input.
std::string read_user_text(const std::string& file);
// The same, but it may hold zero bytes.
std::string read_input(const std::string& file);
// The path of an input that may be "-".
Path input_path(const std::string& file);

std::optional<Constraint> chosen_constraint(const Arguments& args);
std::optional<int> reasoning_budget(const Arguments& args);

}  // namespace puna::cli
