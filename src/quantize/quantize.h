#pragma once

#include "quantize/calibration.h"
#include "quantize/output.h"
#include "quantize/perplexity.h"

namespace puna {

struct QuantizeOptions {
  const Mix* mix = nullptr;  // if null, `size` decides the types
  uint64_t size = 0;
  std::vector<Override> overrides = {};
  uint64_t shard_bytes = 0;
  Path imatrix = {};
  bool is_fast = false;  // skips calibration
  CalibrationOptions calibration = {};
};

// The format with this name, in upper or lower case. Throws unless Puna can write it.
const Format& writable_format(std::string name);

// Before the work, which may take hours: throws if `path` is an input, or cannot be written.
void check_output(const Path& path, const Checkpoint& model, std::span<const Path> inputs,
                  bool is_dry_run);

double bits_per_weight(const Choices& choices);

// Quantizes a GGUF model and writes the result. `source` and `model` must outlive it.
class Quantizer {
 public:
  // Chooses every tensor's type. It writes nothing, and runs the model only to fill a size.
  Quantizer(const Checkpoint& source, const RecordedModel& model, const Path& path,
            QuantizeOptions options, Progress progress);

  const Choices& choices() const { return choices_; }
  const OutputLayout& layout() const { return *layout_; }

  // Writes the files. None appears under its name until all are complete.
  void write();
  // The result's quality against the source, on held-out text. Empty if there was no calibration.
  std::optional<Quality> measure() const;

 private:
  bool calibrates() const;
  void fill_size(const Path& path);
  std::shared_ptr<const InputSums> inputs_of(const Choice& choice);

  const Checkpoint& source_;
  const RecordedModel& model_;
  QuantizeOptions options_;
  Progress progress_;
  Choices choices_;  // in the order in which the model uses them
  std::optional<OutputLayout> layout_;
  TensorInputs importance_;
  std::optional<Calibration> calibration_;
  Chunks held_out_;
};

}  // namespace puna
