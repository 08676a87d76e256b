#include "plan/recorder.h"

#include "base/error.h"
#include "plan/passes.h"

namespace puna {
namespace {

void check_weights(const Weights& weights, int rows, int columns) {
  PUNA_ASSERT(weights.matrix.format->is_supported());
  PUNA_ASSERT(weights.matrix.shape == Shape({rows, columns}));
  PUNA_ASSERT(weights.bias.empty() || weights.bias.size() == size_t(rows));
}

Value record_linear(Projection projection, std::vector<ValueId> inputs) {
  const int width = projection.linear.weights.matrix.rows();
  check_weights(projection.linear.weights, width, projection.input.width());
  if (projection.linear.gate)
    check_weights(*projection.linear.gate, width, projection.input.width());
  return projection.input.recorder->record({std::move(projection.linear), std::move(inputs)},
                                           width);
}

}  // namespace

int Value::width() const { return recorder->plan().values[id].width; }

Value Recorder::record(Op op, int width) {
  if (width > 0) {
    op.output = ValueId(plan_.values.size());
    plan_.values.push_back({.width = width});
  }
  return {this, plan_.ops.emplace_back(std::move(op)).output};
}

Value Recorder::gather(Tensor table) {
  PUNA_ASSERT(table.shape.size() == 2 && table.format->is_supported());
  const int width = table.columns();
  return record({Gather{std::move(table)}}, width);
}

Value Recorder::rope_angles(std::vector<float> frequencies) {
  const int width = 2 * int(frequencies.size());
  return record({RopeAngles{std::move(frequencies)}}, width);
}

int Recorder::add_cache(CacheShape shape) {
  plan_.caches.push_back(shape);
  return int(plan_.caches.size()) - 1;
}

Plan Recorder::finish(Value result) && {
  plan_.result = result.id;
  select_outputs_early(plan_);
  assign_buffers(plan_);
  return std::move(plan_);
}

Value rms_norm(Value x, std::vector<float> gain, float epsilon) {
  PUNA_ASSERT(!gain.empty() && x.width() % gain.size() == 0);
  return x.recorder->record({RmsNorm{std::move(gain), epsilon}, {x.id}}, x.width());
}

Projection linear(Value x, Weights weights) { return {x, {std::move(weights)}}; }

Projection gated_linear(Value x, Weights gate, Weights up) {
  return {x, {std::move(up), std::move(gate)}};
}

Projection::operator Value() && { return record_linear({input, std::move(linear)}, {input.id}); }

Value& operator+=(Value& x, Projection projection) {
  PUNA_ASSERT(x.width() == projection.linear.weights.matrix.rows());
  const ValueId input = projection.input.id;
  return x = record_linear(std::move(projection), {input, x.id});
}

Value rope(Value x, Value angles, Rope settings) {
  PUNA_ASSERT(x.width() % settings.head_width == 0 && angles.width() <= settings.head_width);
  return x.recorder->record({settings, {x.id, angles.id}}, x.width());
}

void cache_write(int cache, Value keys, Value values) {
  const CacheShape shape = keys.recorder->plan().caches.at(cache);
  PUNA_ASSERT(keys.width() == shape.heads * shape.key_width);
  PUNA_ASSERT(values.width() == shape.heads * shape.value_width);
  keys.recorder->record({CacheWrite{cache}, {keys.id, values.id}}, 0);
}

Value attend(Value queries, Attend settings) {
  const CacheShape shape = queries.recorder->plan().caches.at(settings.cache);
  PUNA_ASSERT(queries.width() % (shape.heads * shape.key_width) == 0);
  const int heads = queries.width() / shape.key_width;
  return queries.recorder->record({settings, {queries.id}}, heads * shape.value_width);
}

}  // namespace puna
