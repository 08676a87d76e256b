#pragma once

#include "runtime/context/context.h"

namespace puna {

void scale_to_unit_length(std::span<float> row);

// The model's poolings, with `rank` replaced by the one that its classifier reads. Throws if the
// model cannot be pooled.
std::span<const Pooling> poolings_of(const RecordedModel& model);
// Whether a text's last hidden state is the only one that is needed.
bool pools_only_last(const RecordedModel& model);

// Pools the hidden states of one text's tokens, which come in order. No tokens give zeros.
class Pooler {
 public:
  explicit Pooler(const RecordedModel& model);

  void add(int position, std::span<const float> hidden_state);
  // Appends the result of each of the model's poolings.
  void append_to(std::vector<float>& out) const;

 private:
  std::vector<std::pair<Pooling, std::vector<double>>> pools_;
  int rows_ = 0;
  double position_weights_ = 0;
};

// Pools the hidden states of a whole text, and applies the model's head. It does not normalise.
std::vector<float> pool_text(Context& context, std::span<const std::span<const float>> rows,
                             std::span<const float> adapter_scales);

}  // namespace puna
