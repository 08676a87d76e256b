#include "api/model_files.h"

#include "api/library.h"

namespace model_files {
namespace {

struct Files {
  puna::TemporaryFolder folder;
  puna::Path model = puna::write_model(folder);
  puna::Path adapter = puna::write_adapter(folder);
};

const Files& files() {
  static const Files written;
  return written;
}

}  // namespace

std::filesystem::path folder() { return files().folder.path(); }
std::filesystem::path model() { return files().model; }
std::filesystem::path adapter() { return files().adapter; }

}  // namespace model_files
