#pragma once

#include "quantize/mixes.h"
#include "quantize/observe.h"

namespace puna {

struct CalibrationOptions {
  std::optional<std::string> text = {};  // in place of the model's own
  int chunks = 24;
  std::string tokenizer_family = {};
  ContextOptions context = {};
};

// What a model's matrices are given as it reads a text. It runs a copy in eight bits, which gives
// nearly the same inputs at over twice the speed. `source` must outlive it.
class Calibration {
 public:
  Calibration(const Checkpoint& source, const Choices& choices, const CalibrationOptions& options,
              Progress progress);
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;

  const Checkpoint& copy() const { return copy_; }
  const Chunks& chunks() const { return chunks_; }
  const Chunks& held_out() const { return held_out_; }
  // What is left for a context beside the copy and the sums.
  const ContextOptions& context_options() const { return context_; }

  // Null for a tensor with no site. Asking in the order of the sites reads the text the fewest
  // times.
  std::shared_ptr<const InputSums> inputs_of(const std::string& tensor);

 private:
  void prepare_text(const CalibrationOptions& options);

  Progress progress_;
  ContextOptions context_;
  uint64_t room_for_sums_;
  Checkpoint copy_;
  RecordedModel model_;
  std::vector<Site> sites_;
  Chunks chunks_;
  Chunks held_out_;
  TensorInputs inputs_;
};

}  // namespace puna
