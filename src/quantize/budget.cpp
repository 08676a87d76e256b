#include "quantize/budget.h"

#include <list>

#include "base/resources.h"
#include "checkpoint/gguf_writer.h"
#include "quantize/perplexity.h"
#include "quantize/tensor_coder.h"

namespace puna {
namespace {

constexpr int kDepths = 4;
constexpr int kSampledRows = 16;
// Coarse enough that its effect stands out, and fine enough that the effect still goes with the
// error.
const Format& kProbe = kIQ4_NL;

// The smallest first.
std::vector<const Format*> options_for(const Tensor& tensor) {
  if (tensor.columns() % kStretch == 0) {
    return {&kIQ1_S, &kIQ1_M,  &kIQ2_XXS, &kIQ2_XS, &kIQ2_S, &kIQ3_XXS,
            &kIQ3_S, &kIQ4_XS, &kQ4_K,    &kQ5_K,   &kQ6_K,  &kQ8_0};
  }
  if (tensor.columns() % 32 == 0) return {&kIQ4_NL, &kQ4_1, &kQ5_0, &kQ5_1, &kQ8_0};
  return {&kF16};
}

std::string encoded(TensorCoder& coder, const Tensor& source, const Format& format) {
  std::string all;
  coder.encode(source, format, nullptr,
               [&](std::string_view bytes, int64_t /*weights*/) { all += bytes; });
  return all;
}

Bytes bytes_of(const std::string& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// The squared error of a few rows from all over the tensor, as a share of their squares.
double relative_error(TensorCoder& coder, const Tensor& tensor, const Format& format) {
  const int64_t rows = tensor.weights() / tensor.columns();
  std::string stored;
  for (int i = 0; i < kSampledRows; ++i) {
    const Bytes row =
        tensor.bytes.subspan(rows * i / kSampledRows * tensor.row_bytes(), tensor.row_bytes());
    stored.append(row.begin(), row.end());
  }
  const Tensor sample{
      tensor.name, tensor.format, {kSampledRows, tensor.columns()}, bytes_of(stored)};
  const std::vector<float> exact = sample.decode();
  std::vector<float> rounded(exact.size());
  format.decode(bytes_of(encoded(coder, sample, format)).data(), rounded);
  double errors = 0;
  double squares = 1e-300;
  for (size_t i = 0; i < exact.size(); ++i) {
    errors += (double(exact[i]) - rounded[i]) * (double(exact[i]) - rounded[i]);
    squares += double(exact[i]) * exact[i];
  }
  return errors / squares;
}

std::vector<std::vector<Choice*>> by_role_and_depth(Choices& choices) {
  int layers = 1;
  for (const Choice& choice : choices) layers = std::max(layers, layer_of(*choice.source) + 1);
  std::map<std::pair<std::string_view, int>, std::vector<Choice*>> groups;
  for (Choice& choice : choices) {
    if (choice.is_fixed || options_for(*choice.source).size() == 1) continue;
    groups[{role_of(*choice.source), layer_of(*choice.source) * kDepths / layers}].push_back(
        &choice);
  }
  std::vector<std::vector<Choice*>> list;
  for (auto& [key, group] : groups) list.push_back(std::move(group));
  return list;
}

// The rounded weights go back to floats, or rounding the activations would be measured too.
RecordedModel with_probes(const Checkpoint& checkpoint, std::span<Choice* const> group,
                          TensorCoder& coder, std::list<std::string>& storage) {
  Checkpoint changed{
      .path = checkpoint.path, .metadata = checkpoint.metadata, .tensors = checkpoint.tensors};
  for (const Choice* choice : group) {
    const Tensor& source = *choice->source;
    const std::string rounded = encoded(coder, source, kProbe);
    storage.push_back(
        encoded(coder, {source.name, &kProbe, source.shape, bytes_of(rounded)}, kF16));
    changed.tensors[source.name] = {source.name, &kF16, source.shape, bytes_of(storage.back())};
  }
  return record_model(changed);
}

struct Ladder {
  Choice* choice;
  std::vector<std::pair<const Format*, double>> divergences = {};
  double now = 0;
};

uint64_t padded(const Tensor& tensor, const Format& format) {
  return round_up<uint64_t>(format.bytes_for(tensor.weights()), kGgufAlignment);
}

// Always takes the step that gains most for its bytes, of those that still fit.
void climb(std::vector<Ladder>& ladders, uint64_t spare) {
  while (true) {
    double most = 0;
    std::function<void()> take;
    for (Ladder& ladder : ladders) {
      const Tensor& tensor = *ladder.choice->source;
      for (const auto& step : ladder.divergences) {
        const auto cost =
            int64_t(padded(tensor, *step.first) - padded(tensor, *ladder.choice->format));
        const double gain = (ladder.now - step.second) / double(std::max<int64_t>(cost, 1));
        if (cost < 0 || uint64_t(cost) > spare || gain <= most) continue;
        most = gain;
        take = [&, cost] {
          std::tie(ladder.choice->format, ladder.now) = step;
          spare -= cost;
        };
      }
    }
    if (!take) return;
    take();
  }
}

}  // namespace

void choose_smallest(Choices& choices) {
  for (Choice& choice : choices) {
    if (!choice.is_fixed) choice.format = options_for(*choice.source)[0];
  }
}

void spend_budget(const Checkpoint& checkpoint, Choices& choices, uint64_t spare_bytes,
                  const Chunks& sample, const ContextOptions& options, const Progress& progress) {
  std::vector<std::vector<float>> base;
  {
    const RecordedModel model = record_model(checkpoint);
    Context context(model, options);
    for (const std::vector<Token>& chunk : sample) base.push_back(scoring_logits(context, chunk));
  }
  ThreadPool threads(options.threads > 0 ? options.threads : usable_cpus());
  TensorCoder coder(threads);
  const std::vector<std::vector<Choice*>> groups = by_role_and_depth(choices);
  std::vector<Ladder> ladders;
  for (size_t i = 0; i < groups.size(); ++i) {
    std::list<std::string> storage;
    const RecordedModel probed = with_probes(checkpoint, groups[i], coder, storage);
    Context context(probed, options);
    const double divergence =
        measure_quality(context, sample, [&](size_t chunk) { return base[chunk]; }, {}).mean_kld;
    // A sample that never reaches a tensor does not show that it is of no use.
    const double of_each = std::max(divergence, 1e-6) / double(groups[i].size());
    for (Choice* choice : groups[i]) {
      const double for_error =
          of_each / std::max(1e-9, relative_error(coder, *choice->source, kProbe));
      Ladder& ladder = ladders.emplace_back(Ladder{choice});
      for (const Format* format : options_for(*choice->source)) {
        ladder.divergences.emplace_back(
            format, for_error * relative_error(coder, *choice->source, *format));
      }
      ladder.now = ladder.divergences[0].second;
    }
    progress.advance("Choosing types", double(i + 1) / double(groups.size()));
  }
  climb(ladders, spare_bytes);
}

}  // namespace puna
