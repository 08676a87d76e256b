#include "backends/reference/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/numbers.h"
#include "plan/arithmetic.h"
#include "plan/functions.h"
#include "plan/host_ops.h"

namespace puna::reference {

using namespace arithmetic;

namespace {

float exp(float x) { return apply(Function::exp, x); }

float adjust_score(const Attend& op, int head, int offset, float score) {
  if (op.soft_cap > 0) score = op.soft_cap * apply(Function::tanh, score / op.soft_cap);
  if (!op.slopes.empty()) score = std::fma(-op.slopes[head], float(std::abs(offset)), score);
  if (!op.distance_biases.empty()) score += distance_bias(op.distance_biases[head], offset);
  return score;
}

}  // namespace

float apply(Function function, float a, float b) { return ScalarFunctions::apply(function, a, b); }

float sum(Row x) {
  std::array<float, kLanes> lanes{};
  for (size_t i = 0; i < x.size(); ++i) lanes[i % kLanes] += x[i];
  return fold_lanes(lanes);
}

void norm(const Norm& op, Row x, float* out) {
  for (size_t start = 0; start < x.size(); start += op.group) {
    const Row group = x.subspan(start, op.group);
    const float mean = op.kind == Norm::Kind::layer ? sum(group) / float(op.group) : 0;
    std::array<float, kLanes> squares{};
    for (size_t i = 0; i < group.size(); ++i) {
      squares[i % kLanes] = std::fma(group[i] - mean, group[i] - mean, squares[i % kLanes]);
    }
    const float count = op.kind == Norm::Kind::l2 ? 1 : float(op.group);
    const float scale = 1 / std::sqrt(fold_lanes(squares) / count + op.epsilon);
    for (size_t i = start; i < start + op.group; ++i) {
      out[i] = (x[i] - mean) * scale;
      if (!op.gain.empty()) out[i] *= op.gain[i % op.gain.size()];
      if (!op.bias.empty()) out[i] += op.bias[i % op.bias.size()];
    }
  }
}

void rope(Row head, Row angles, RopeStyle style, float* out) {
  std::copy(head.begin(), head.end(), out);
  const size_t pairs = angles.size() / 2;
  for (size_t i = 0; i < pairs; ++i) {
    const size_t a = style == RopeStyle::pairs ? 2 * i : i;
    const size_t b = style == RopeStyle::pairs ? 2 * i + 1 : pairs + i;
    const float cos = angles[i];
    const float sin = angles[pairs + i];
    out[a] = std::fma(head[a], cos, -head[b] * sin);
    out[b] = std::fma(head[b], cos, head[a] * sin);
  }
}

QuantizedRow quantize(const Coding& weights, Row x) {
  QuantizedRow row;
  for (size_t start = 0; start < x.size(); start += kChunk) {
    const Row chunk = x.subspan(start, kChunk);
    // Compared as bits, so that a NaN is the largest and reaches the result through the scale.
    uint32_t largest = 0;
    for (const float value : chunk) {
      largest = std::max(largest, std::bit_cast<uint32_t>(std::abs(value)));
    }
    const float scale = std::bit_cast<float>(largest) / float(largest_code(weights));
    const bool usable = scale >= kSmallestScale && std::isfinite(scale);
    for (const float value : chunk) {
      row.codes.push_back(usable ? int8_t(std::nearbyint(value * (1 / scale))) : 0);
    }
    row.scales.push_back(scale);
  }
  return row;
}

float dot(Row weights, Row x) {
  float sum = 0;
  for (size_t i = 0; i < x.size(); ++i) sum = std::fma(weights[i], x[i], sum);
  return sum;
}

float bfloat_dot(Row weights, Row x) {
  float sum = 0;
  for (size_t step = 0; step < round_up<size_t>(x.size(), 2); ++step) {
    const size_t i = step ^ 1;
    if (i < x.size()) sum = std::fma(bfloat_operand(weights[i]), bfloat_operand(x[i]), sum);
  }
  return sum;
}

std::vector<Block> unpack(const Format& format, const uint8_t* bytes, size_t weights) {
  std::vector<Block> blocks(weights / format.block_weights);
  for (size_t i = 0; i < blocks.size(); ++i)
    format.unpack(bytes + i * format.block_bytes, blocks[i]);
  return blocks;
}

float dot(const Coding& coding, std::span<const Block> weights, const QuantizedRow& x) {
  float sum = 0;
  size_t column = 0;
  for (const Block& block : weights) {
    for (int group = 0; group < coding.groups(); ++group) {
      const size_t chunk = column / kChunk;
      int whole = 0;
      int activations = 0;
      for (int i = group * coding.group; i < (group + 1) * coding.group; ++i, ++column) {
        whole += coding.value(block.codes[i]) * x.codes[column];
        activations += x.codes[column];
      }
      sum = std::fma(float(whole), block.group_scale(coding, group) * x.scales[chunk], sum);
      if (coding.has_minimum) {
        sum = std::fma(-block.group_minimum(coding, group), x.scales[chunk] * float(activations),
                       sum);
      }
    }
  }
  return sum;
}

namespace {

// For quantized keys, the query is quantized as activations are for quantized weights.
class ScaledQuery {
 public:
  ScaledQuery(Row query, float scale, const Format& keys)
      : format_(keys),
        scaled_(round_up<size_t>(query.size(), keys.block_weights)),
        key_(scaled_.size()) {
    for (size_t i = 0; i < query.size(); ++i) scaled_[i] = query[i] * scale;
    if (keys.is_integer()) quantized_ = quantize(keys.coding, scaled_);
  }

  float score(const uint8_t* key) {
    if (format_.is_integer()) {
      return dot(format_.coding, unpack(format_, key, scaled_.size()), quantized_);
    }
    format_.decode(key, key_);
    return dot(key_, scaled_);
  }

 private:
  const Format& format_;
  std::vector<float> scaled_;
  std::vector<float> key_;
  QuantizedRow quantized_;
};

}  // namespace

void attend(const Attend& op, int head, Row query, const VisibleCells& cells,
            std::span<float> out) {
  std::fill(out.begin(), out.end(), 0.0F);
  ScaledQuery scaled(query, op.scale, *cells.formats.keys);
  std::vector<float> value(round_up<size_t>(out.size(), cells.formats.values->block_weights));
  float highest = op.sinks.empty() ? -INFINITY : op.sinks[head];
  float total = op.sinks.empty() ? 0 : 1;
  const int last = cells.first_cell + int(cells.keys.size());
  for (int begin = cells.first_cell, end = 0; begin < last; begin = end) {
    end = std::min(last, round_up(begin + 1, kSegmentCells));

    std::vector<int> seen;
    for (int cell = begin; cell < end; ++cell) {
      if (cells.keys[cell - cells.first_cell] != nullptr) seen.push_back(cell);
    }
    if (seen.empty()) continue;

    std::vector<float> scores;
    for (const int cell : seen) {
      const float score = scaled.score(cells.keys[cell - cells.first_cell]);
      scores.push_back(adjust_score(op, head, cell - cells.own_cell, score));
    }
    const float segment_highest = *std::max_element(scores.begin(), scores.end());

    std::array<float, kLanes> lanes{};
    std::vector<float> mixed(out.size());
    for (size_t at = 0; at < seen.size(); ++at) {
      const int cell = seen[at];
      const float weight = exp(scores[at] - segment_highest);
      lanes[cell % kLanes] += weight;
      cells.formats.values->decode(cells.values[cell - cells.first_cell], value);
      for (size_t i = 0; i < out.size(); ++i) {
        mixed[i] = std::fma(value[i], weight, mixed[i]);
      }
    }

    const float merged_highest = std::max(highest, segment_highest);
    const float earlier = exp(highest - merged_highest);
    const float later = exp(segment_highest - merged_highest);
    for (size_t i = 0; i < out.size(); ++i) out[i] = std::fma(out[i], earlier, mixed[i] * later);
    total = std::fma(total, earlier, fold_lanes(lanes) * later);
    highest = merged_highest;
  }
  for (float& sum : out) sum /= total;
}

float index_score(const IndexTopK& op, Row queries, const float* key, size_t step) {
  float total = 0;
  for (size_t start = 0; start < queries.size(); start += op.key_width) {
    float product = 0;
    for (int i = 0; i < op.key_width; ++i) {
      product = std::fma(key[i * step], queries[start + i], product);
    }
    total += product > 0 ? product : 0;
  }
  return total;
}

void scan(const Scan& op, const ScanInput& input, float* state, float* out) {
  for (int column = 0; column < op.value_width; ++column) {
    const auto cell = [&](int i) -> float& { return state[size_t(i) * op.value_width + column]; };
    const auto read = [&](Row by) {
      float total = 0;
      for (int i = 0; i < op.key_width; ++i) total = std::fma(cell(i), by[i], total);
      return total;
    };
    if (op.reads_first) out[column] = read(input.query);
    for (int i = 0; i < op.key_width; ++i) cell(i) *= input.decays[i % input.decays.size()];
    const float written =
        input.beta ? (input.value[column] - read(input.key)) * *input.beta : input.value[column];
    for (int i = 0; i < op.key_width; ++i) cell(i) = std::fma(written, input.key[i], cell(i));
    if (!op.reads_first) out[column] = read(input.query);
  }
}

}  // namespace puna::reference
