#pragma once

#include "models/adapters/adapter.h"
#include "models/registry.h"

// The first half of loading, for every interface: from a model's files to its recorded plan.
namespace puna {

// Takes one line for the user, from any thread.
using Log = std::function<void(std::string_view)>;

// Where loading sends its notes, and in whose terms it words them.
struct Reporter {
  Log log;
  bool is_program = false;  // so messages may name commands and flags

  std::string_view if_program(std::string_view remedy) const { return is_program ? remedy : ""; }
};

struct AdapterFile {
  std::string path;
  float scale = 1;
};

struct OpenOptions {
  std::optional<Purpose> purpose = {};  // none for the one that the model's files state
  std::optional<Pooling> pooling = {};
  PlanOptions plan = {};
  // If set, an MTP head that drafts fast enough to pay is added, unless this refuses the result.
  std::function<bool(const RecordedModel&)> has_room_for_mtp_head = {};
  bool converts_to_gguf = false;           // a folder's tensors get the names and order of GGUF
  std::vector<AdapterFile> adapters = {};  // attached to the plan, for each request to scale
  std::vector<AdapterFile> merged_adapters = {};  // added into the tensors of a GGUF
};

// A model's mapped files and its plan. No weight has been read yet.
struct OpenModel {
  std::string source;  // the name that the user gave
  std::shared_ptr<const Checkpoint> files;
  RecordedModel recorded;
  std::vector<std::shared_ptr<const Checkpoint>> adapter_files = {};
  const Checkpoint& checkpoint = *files;
};

// These two also report what was converted from a format before GGUF.
Checkpoint open_model_files(const Path& path, const Log& log,
                            FolderWeights weights = FolderWeights::required);
Adapter open_adapter(const Path& path, const Checkpoint& model, const Log& log);

OpenModel open_model(std::string source, const Path& path, const OpenOptions& options,
                     const Reporter& reporter);
// Records another plan over files that are open already. Those are neither converted nor merged.
OpenModel open_model(std::string source, std::shared_ptr<const Checkpoint> files,
                     const OpenOptions& options, const Reporter& reporter);

}  // namespace puna
