#pragma once

#include "quantize/mixes.h"
#include "quantize/observe.h"

namespace puna {

struct CalibrationOptions {
  std::optional<std::string> text = {};  // without it, the model generates its own
  int chunks = 24;
  std::string tokenizer_family = {};
  ContextOptions context = {};
};

// Collects the statistics of each matrix's inputs (the imatrix and GPTQ's Hessian) by running the
// model on a text. It runs a Q8_0 copy, which gives nearly the same inputs at over twice the speed.
// `source` must outlive it.
class Calibration {
 public:
  Calibration(const Checkpoint& source, const Choices& choices, const CalibrationOptions& options,
              Progress progress);
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;

  const Checkpoint& copy() const { return copy_; }
  const Chunks& chunks() const { return chunks_; }
  const Chunks& held_out() const { return held_out_; }
  // Context options, with the memory that is left beside the copy and the sums.
  const ContextOptions& context_options() const { return context_; }

  // A tensor's input statistics, or null if it has no input site. Asking in the order of the sites
  // takes the fewest passes over the text.
  std::shared_ptr<const InputSums> inputs_of(const std::string& tensor);

 private:
  void prepare_text(const CalibrationOptions& options);

  Progress progress_;
  ContextOptions context_;
  uint64_t room_for_sums_;
  Checkpoint copy_;
  RecordedModel model_;
  std::vector<InputSite> sites_;
  Chunks chunks_;
  Chunks held_out_;
  TensorInputs inputs_;
};

}  // namespace puna
