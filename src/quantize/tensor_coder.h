#pragma once

#include "quantize/observe.h"
#include "quantize/rounding/encoder.h"

namespace puna {

// Converts whole tensors to other formats, a few rows at a time.
class TensorCoder {
 public:
  using Sink = std::function<void(std::string_view bytes, int64_t weights)>;

  explicit TensorCoder(ThreadPool& threads) : dense_(threads) {}

  // `inputs` may be null. It throws, with the row, for a weight that is not finite or does not fit.
  void encode(const Tensor& source, const Format& format,
              const std::shared_ptr<const InputSums>& inputs, const Sink& sink);
  // Like `encode`, but returns a tensor whose bytes are in a new mapping in `storage`.
  Tensor encode_to_memory(const Tensor& source, const Format& format,
                          const std::shared_ptr<const InputSums>& inputs,
                          std::vector<Mapping>& storage);

 private:
  const Encoder& encoder_of(const Format& format);
  const Feedback* feedback_of(const std::shared_ptr<const InputSums>& inputs, Runs runs);
  Matrix decode_rows(const Tensor& source, Bytes stored, int64_t first, int count,
                     const Format& format);

  Dense dense_;
  std::map<const Format*, Encoder> encoders_;
  // Tensors that share an input come one after another, so only the latest factors are kept.
  std::weak_ptr<const InputSums> latest_inputs_;
  std::map<Runs, Feedback> feedbacks_;
  std::vector<uint8_t> made_;
  std::vector<float> values_;
  std::string bytes_;
};

// A tensor whose rows are rounded, with no importance, whenever they are read.
Tensor recoded(const Tensor& source, const Format& format);

}  // namespace puna
