#include "quantize/tensor_coder.h"

#include <cfloat>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace puna {
namespace {

constexpr int kRowsAtOnce = 384;

}  // namespace

const Encoder& TensorCoder::encoder_of(const Format& format) {
  return encoders_.try_emplace(&format, format).first->second;
}

const Feedback* TensorCoder::feedback_of(const std::shared_ptr<const InputSums>& inputs,
                                         Runs runs) {
  if (std::exchange(latest_inputs_, inputs).lock() != inputs) feedbacks_.clear();
  return &feedbacks_
              .try_emplace(runs, inputs->products, inputs->squares, inputs->counts[0], runs, dense_)
              .first->second;
}

Matrix TensorCoder::decode_rows(const Tensor& source, Bytes stored, int64_t first, int count,
                                const Format& format) {
  const float largest = &format == &kF16 ? 65519.0F : &format == &kBF16 ? 0x1.FEp127F : FLT_MAX;
  values_.resize(size_t(count) * source.columns());
  const Matrix rows{values_.data(), count, source.columns(), size_t(source.columns())};
  std::vector<int> misfits(count);
  dense_.threads().run(count, [&](int row, int /*thread*/) {
    source.format->decode(&stored[row * source.row_bytes()], rows[row]);
    misfits[row] = are_within(rows[row], largest) ? 0 : 1;
  });
  for (int row = 0; row < count; ++row) {
    if (misfits[row] == 0) continue;
    const bool is_finite =
        std::ranges::all_of(rows[row], [](float value) { return std::isfinite(value); });
    fail("row {} of tensor {} has a weight that {}", first + row, quote(source.name),
         is_finite ? fmt::format("is too large for {}; give it another type", format.name)
                   : "is not finite, so the model is damaged");
  }
  return rows;
}

void TensorCoder::encode(const Tensor& source, const Format& format,
                         const std::shared_ptr<const InputSums>& inputs, const Sink& sink) {
  if (source.weights() == 0) return;
  if (source.shape.empty() || !source.format->is_supported()) {
    sink({reinterpret_cast<const char*>(source.bytes.data()), source.bytes.size()},
         source.weights());
    return;
  }
  const int columns = source.columns();
  const int64_t rows = source.weights() / columns;
  const bool is_copy = &format == source.format;
  const bool has_products = inputs && !inputs->products.empty() && format.is_integer() && !is_copy;
  const Feedback* feedback =
      has_products ? feedback_of(inputs, encoder_of(format).runs()) : nullptr;
  const int64_t expert_rows =
      inputs && rows % std::ssize(inputs->counts) == 0 ? rows / std::ssize(inputs->counts) : rows;
  for (int64_t first = 0; first < rows;) {
    const int count = int(std::min<int64_t>(kRowsAtOnce, expert_rows - first % expert_rows));
    const Bytes stored(source.read_rows(int(first), count, made_), count * source.row_bytes());
    const Matrix values = decode_rows(source, stored, first, count, format);
    if (is_copy) {
      bytes_.assign(reinterpret_cast<const char*>(stored.data()), stored.size());
    } else {
      bytes_.resize(count * format.bytes_for(columns));
      const auto importance =
          inputs ? std::span(inputs->squares).subspan(first / expert_rows * columns, columns)
                 : std::span<const float>();
      encoder_of(format).encode(values, importance, feedback, dense_,
                                reinterpret_cast<uint8_t*>(bytes_.data()));
    }
    if (source.mapped) release_file_pages(source.make_rows ? source.bytes : stored);
    sink(bytes_, int64_t{count} * columns);
    first += count;
  }
}

Tensor TensorCoder::encode_to_memory(const Tensor& source, const Format& format,
                                     const std::shared_ptr<const InputSums>& inputs,
                                     std::vector<Mapping>& storage) {
  Tensor held{source.name, &format, source.shape};
  uint8_t* next = storage.emplace_back(Mapping::allocate(held.size())).data();
  held.bytes = {next, held.size()};
  encode(source, format, inputs, [&](std::string_view bytes, int64_t /*weights*/) {
    next = std::copy(bytes.begin(), bytes.end(), next);
  });
  return held;
}

Tensor recoded(const Tensor& source, const Format& format) {
  Tensor made{source.name, &format, source.shape, source.bytes, source.mapped};
  made.make_rows = [source, &format](int first, int count, uint8_t* out) {
    std::vector<float> values = source.decode_rows(first, count);
    ThreadPool alone(1);
    Dense dense(alone);
    Encoder(format).encode({values.data(), count, source.columns(), size_t(source.columns())}, {},
                           nullptr, dense, out);
  };
  return made;
}

}  // namespace puna
