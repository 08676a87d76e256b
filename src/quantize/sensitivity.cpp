#include "quantize/sensitivity.h"

#include <list>

#include "quantize/perplexity.h"
#include "quantize/size_budget.h"
#include "quantize/tensor_coder.h"

namespace puna {
namespace {

// A probe is a tensor with this many times the error of IQ4_NL, so that its effect stands out from
// that of rounding the activations.
constexpr float kProbeGain = 5;
// Probed tensors stay in memory until measured. Past this size, only some of a group are probed.
constexpr int64_t kMostProbedWeights = int64_t{1} << 28;
// The other types are tried on a few rows.
constexpr int kSampledRows = 64;
// The sample is the start of a few chunks.
constexpr size_t kSampleChunks = 4;
constexpr size_t kSampleTokens = 64;

// Tensors of one role, width and type at one depth.
struct Group {
  std::vector<Choice*> members;
  std::vector<Tensor> rounded = {};  // of some of them
  std::vector<Mapping> storage = {};
  std::vector<Sensitivity> sensitivities = {};  // with errors as multiples of that of IQ4_NL
};

// The first and last layers differ most from their neighbours.
int depth_of(int layer, int layers) {
  return layer <= 0 ? 0 : layer == layers - 1 ? 4 : 1 + 3 * layer / layers;
}

Tensor sampled_rows(const Tensor& tensor) {
  Tensor sample{tensor.name, tensor.format, {kSampledRows, tensor.columns()}};
  sample.make_rows = [&tensor](int first, int count, uint8_t* out) {
    std::vector<uint8_t> buffer;
    for (int i = first; i < first + count; ++i) {
      const auto row = int(tensor.weights() / tensor.columns() * i / kSampledRows);
      out = std::copy_n(tensor.read_rows(row, 1, buffer), tensor.row_bytes(), out);
    }
  };
  return sample;
}

// Drops the Hessian: GPTQ's gain is mostly on the calibration text, and much the same for any type.
std::shared_ptr<const InputSums> without_products(const std::shared_ptr<const InputSums>& inputs) {
  if (!inputs) return nullptr;
  return std::make_shared<InputSums>(
      InputSums{inputs->counts, inputs->squares, {}, inputs->input_errors});
}

// The squared error of the output: from rounding the weights, and from rounding the inputs as the
// format makes llama.cpp do. A bank of experts has all its columns count alike.
double error_of(const Tensor& sample, const Format& format,
                const std::shared_ptr<const InputSums>& inputs, TensorCoder& coder) {
  const bool is_weighed = inputs && inputs->counts.size() == 1;
  std::vector<Mapping> storage;
  const std::vector<float> exact = sample.decode();
  const std::vector<float> rounded =
      coder.encode_to_memory(sample, format, is_weighed ? inputs : nullptr, storage).decode();
  const std::span<const float> input_errors = is_weighed && format.block_weights == kLongInputBlock
                                                  ? inputs->input_errors
                                                  : std::span<const float>();
  double sum = 1e-300;  // so that errors can be divided
  for (size_t i = 0; i < exact.size(); ++i) {
    const size_t column = i % sample.columns();
    const double miss = double(exact[i]) - rounded[i];
    sum += miss * miss * (is_weighed ? inputs->squares[column] : 1);
    if (!input_errors.empty()) sum += double(exact[i]) * exact[i] * input_errors[column];
  }
  return sum;
}

std::vector<TypeCost> relative_errors(const Tensor& tensor,
                                      const std::shared_ptr<const InputSums>& inputs,
                                      TensorCoder& coder) {
  const Tensor sample = sampled_rows(tensor);
  const std::vector<float> values = sample.decode();
  const Tensor floats{
      tensor.name,
      &kF32,
      sample.shape,
      {reinterpret_cast<const uint8_t*>(values.data()), sizeof(float) * values.size()}};
  const double unit = error_of(floats, kIQ4_NL, inputs, coder);
  std::vector<TypeCost> costs;
  for (const Format* format : types_for(tensor))
    costs.push_back(
        {format, format == tensor.format ? 0 : error_of(floats, *format, inputs, coder) / unit});
  return costs;
}

Tensor probe_of(const Tensor& exact, const Tensor& rounded) {
  Tensor probe{exact.name, &kF32, exact.shape};
  probe.make_rows = [&](int first, int count, uint8_t* out) {
    std::vector<float> values = exact.decode_rows(first, count);
    const std::vector<float> others = rounded.decode_rows(first, count);
    for (size_t i = 0; i < values.size(); ++i) values[i] += kProbeGain * (others[i] - values[i]);
    std::memcpy(out, values.data(), sizeof(float) * values.size());
  };
  return recoded(probe, kQ8_0);
}

class Prober {
 public:
  explicit Prober(const Calibration& calibration) : calibration_(calibration) {
    const Chunks& all = calibration.chunks();
    for (size_t i = 0; i < kSampleChunks; ++i) {
      const std::vector<Token>& chunk = all[i * all.size() / kSampleChunks];
      const size_t size = std::min(kSampleTokens, chunk.size() / kSampleChunks + 1);
      std::vector<Token>& part = sample_.emplace_back(1, chunk[0]);
      const auto first = chunk.begin() + ptrdiff_t(i * (chunk.size() - size) / kSampleChunks);
      part.insert(part.end(), first + 1, first + ptrdiff_t(size));
    }
    base_ = logits_with({});
  }

  double divergence_with(const Group& group, ThreadPool& threads) const {
    return mean_divergence(logits_with(group), base_, sample_.size() * scored(), threads);
  }

 private:
  // Skips the first tokens, whose huge activations the last layers cancel: an error there would
  // swamp the rest.
  int scored() const { return int(sample_[0].size() - sample_[0].size() / 4); }

  std::vector<float> logits_with(const Group& group) const {
    const Checkpoint& copy = calibration_.copy();
    Checkpoint changed{.path = copy.path, .metadata = copy.metadata, .tensors = copy.tensors};
    for (const Tensor& rounded : group.rounded) {
      const auto member = std::ranges::find_if(
          group.members, [&](const Choice* one) { return one->source->name == rounded.name; });
      changed.tensors.at(rounded.name) = probe_of(*(*member)->source, rounded);
    }
    const RecordedModel model = record_model(changed);
    Context context(model, calibration_.context_options());
    std::list<Sequence> sequences;
    std::vector<Feed> feeds;
    for (const std::vector<Token>& part : sample_)
      feeds.push_back({&sequences.emplace_back(context.pages()), part, scored()});
    std::vector<float> logits;
    context.decode(feeds, [&](size_t /*feed*/, std::span<const float> row) {
      logits.insert(logits.end(), row.begin(), row.end());
    });
    return logits;
  }

  const Calibration& calibration_;
  Chunks sample_;
  std::vector<float> base_;
};

}  // namespace

std::vector<Sensitivity> measure_sensitivities(Choices& choices, const Calibration& calibration,
                                               const InputsOf& inputs_of,
                                               const Progress& progress) {
  int layers = 1;
  for (const Choice& choice : choices) {
    if (!choice.is_fixed) layers = std::max(layers, layer_of(*choice.source) + 1);
  }
  std::map<std::tuple<std::string_view, int, int, int>, Group> groups;
  std::vector<std::pair<Choice*, Group*>> free;
  for (Choice& choice : choices) {
    const Tensor& tensor = *choice.source;
    if (choice.is_fixed || types_for(tensor).size() == 1) continue;
    Group& group = groups[{role_of(tensor), tensor.columns(), tensor.format->id,
                           depth_of(layer_of(tensor), layers)}];
    group.members.push_back(&choice);
    free.emplace_back(&choice, &group);
  }

  const Prober prober(calibration);
  ThreadPool threads(calibration.context_options().threads);
  TensorCoder coder(threads);
  std::vector<Sensitivity> sensitivities;
  double done = 0;
  for (const auto& [choice, group] : free) {
    const Tensor& tensor = *choice->source;
    const int64_t count = std::ssize(group->members);
    const int64_t place = std::ranges::find(group->members, choice) - group->members.begin();
    const int64_t step = std::min(count, divide_up(count * tensor.weights(), kMostProbedWeights));
    const std::shared_ptr<const InputSums> inputs = without_products(inputs_of(*choice));
    group->sensitivities.push_back({choice, relative_errors(tensor, inputs, coder)});
    if (place % step == step / 2)
      group->rounded.push_back(coder.encode_to_memory(tensor, kIQ4_NL, inputs, group->storage));
    if (place + 1 == count) {
      // A sample that never reaches a tensor does not show that it is of no use.
      const double divergence = std::max(1e-5, prober.divergence_with(*group, threads));
      for (Sensitivity& sensitivity : group->sensitivities) {
        for (TypeCost& option : sensitivity.costs)
          option.divergence *=
              divergence / (kProbeGain * kProbeGain * double(group->rounded.size()));
        sensitivities.push_back(std::move(sensitivity));
      }
      *group = {};
    }
    progress.advance("Choosing types", ++done / double(free.size()));
  }
  return sensitivities;
}

}  // namespace puna
