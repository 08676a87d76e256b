#include "runtime/steps/rope_shift.h"

#include <algorithm>

namespace puna::steps {
namespace {

// Follows a cache's keys back to the rotation that they went through, if there is one.
class KeyTracer {
 public:
  KeyTracer(const Plan& plan, int delta, bool is_long)
      : plan_(plan), delta_(delta), is_long_(is_long), producers_(plan.values.size()) {
    for (const Op& op : plan.entries.at(Role::main).ops) {
      if (op.output != kNoValue) producers_[op.output] = &op;
    }
  }

  std::optional<RopeShift> shift_of(ValueId keys, const CacheShape& shape, int first = 0) const {
    if (!has_rope(keys)) return RopeShift();
    const Op* op = producers_[keys];
    if (op == nullptr) return std::nullopt;
    if (const auto* rope = std::get_if<Rope>(&op->kind)) {
      const Op* producer = producers_[op->inputs[1]];
      const auto* angles = producer != nullptr ? std::get_if<HostInput>(&producer->kind) : nullptr;
      if (angles == nullptr || first + rope->head_width != shape.key_width) return std::nullopt;
      return RopeShift(*angles, plan_.values[op->inputs[1]].width, rope->style, first, delta_,
                       is_long_);
    }
    // Latent attention's one key ends with the part that has RoPE.
    const auto* joined = std::get_if<Rearrange>(&op->kind);
    if (joined == nullptr || shape.heads > 1 || joined->runs.size() != 2 ||
        has_rope(op->inputs[joined->runs[0].input])) {
      return std::nullopt;
    }
    return shift_of(op->inputs[joined->runs[1].input], shape, first + joined->runs[0].count);
  }

 private:
  // Whether RoPE has been applied to the value since the layer's projections.
  bool has_rope(ValueId value) const {
    if (plan_.values[value].owner != kNoValue) return has_rope(plan_.values[value].owner);
    const Op* op = producers_[value];
    if (op == nullptr || std::holds_alternative<Linear>(op->kind)) return false;
    return std::holds_alternative<Rope>(op->kind) ||
           std::ranges::any_of(op->inputs, [this](ValueId input) { return has_rope(input); });
  }

  const Plan& plan_;
  int delta_;
  bool is_long_;
  std::vector<const Op*> producers_;
};

bool embeds_positions(const Op& op) {
  const auto* gather = std::get_if<Gather>(&op.kind);
  return gather != nullptr && gather->row_of &&
         gather->row_of({.position = 0}) != gather->row_of({.position = 1});
}

}  // namespace

// The angles may be scaled, and may not start at 0, so this divides by those of position 0.
RopeShift::RopeShift(const HostInput& angles, int width, RopeStyle style, int first, int delta,
                     bool is_long)
    : style_(style), first_(first) {
  std::vector<float> from(width);
  std::vector<float> to(width);
  angles.fill({.position = 0, .is_long = is_long}, from);
  angles.fill({.position = delta, .is_long = is_long}, to);
  for (int i = 0, half = width / 2; i < half; ++i) {
    const double cosine = from[i];
    const double sine = from[half + i];
    const double square = cosine * cosine + sine * sine;
    cosines_.push_back(float((to[i] * cosine + to[half + i] * sine) / square));
    sines_.push_back(float((to[half + i] * cosine - to[i] * sine) / square));
  }
}

void RopeShift::apply(const CacheShape& shape, uint8_t* key) {
  if (cosines_.empty()) return;
  decoded_.resize(shape.padded_key_width());
  shape.formats.keys->decode(key, decoded_);
  const bool in_pairs = style_ == RopeStyle::pairs;
  for (size_t i = 0; i < cosines_.size(); ++i) {
    float& x = decoded_[first_ + (in_pairs ? 2 * i : i)];
    float& y = decoded_[first_ + (in_pairs ? 2 * i + 1 : cosines_.size() + i)];
    std::tie(x, y) = std::pair(x * cosines_[i] - y * sines_[i], x * sines_[i] + y * cosines_[i]);
  }
  shape.formats.keys->encode(decoded_, key);
}

std::optional<std::vector<RopeShift>> rope_shifts(const Plan& plan, int delta, bool is_long) {
  const KeyTracer tracer(plan, delta, is_long);
  std::vector<RopeShift> shifts(plan.caches.size());
  for (const Op& op : plan.entries.at(Role::main).ops) {
    if (embeds_positions(op) || std::holds_alternative<IndexTopK>(op.kind)) return std::nullopt;
    const auto* write = std::get_if<CacheWrite>(&op.kind);
    if (write == nullptr) continue;
    std::optional<RopeShift> shift = tracer.shift_of(op.inputs[0], plan.caches[write->cache]);
    if (!shift) return std::nullopt;
    shifts[write->cache] = std::move(*shift);
  }
  return shifts;
}

}  // namespace puna::steps
