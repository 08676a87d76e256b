#pragma once

#include <filesystem>

// library.h's files, for tests that cannot see the project's own names. They last until the end.
namespace model_files {

std::filesystem::path folder();
std::filesystem::path model();
std::filesystem::path adapter();

}  // namespace model_files
