#pragma once

#include "quantize/observe.h"
#include "quantize/output.h"
#include "quantize/perplexity.h"

namespace puna {

struct QuantizeOptions {
  const Mix* mix = nullptr;  // or else a size
  uint64_t size = 0;
  std::vector<Override> overrides = {};
  uint64_t shard_bytes = 0;
  Path imatrix = {};
  bool is_fast = false;                  // so it is not calibrated
  std::optional<std::string> text = {};  // to calibrate on, in place of the model's own
  int chunks = 24;                       // of that
  std::string tokenizer_family = {};
  ContextOptions context = {};
};

// Writes a GGUF model with other types. The first two arguments must outlive it.
class Quantizer {
 public:
  // Chooses every tensor's type. It writes nothing, and runs the model only to fill a size.
  Quantizer(const Checkpoint& source, const RecordedModel& model, const Path& path,
            QuantizeOptions options, Progress progress);

  const Choices& choices() const { return choices_; }
  const OutputLayout& layout() const { return *layout_; }

  // No file has its name before all are whole.
  void write();
  // Against the source, on text that calibration did not use. Empty if there was no calibration.
  std::optional<Quality> measure() const;

 private:
  bool calibrates() const;
  void prepare_text();
  void fill_size(const Path& path);
  std::shared_ptr<const InputSums> take_inputs(const Choice& choice);

  const Checkpoint& source_;
  const RecordedModel& model_;
  QuantizeOptions options_;
  Progress progress_;
  std::vector<Site> sites_;
  Choices choices_;  // in the order of their sites
  std::optional<OutputLayout> layout_;
  Chunks calibration_;
  Chunks held_out_;
  TensorInputs inputs_;
  size_t observed_ = 0;  // of the sites
};

}  // namespace puna
