#include "plan/recorder.h"

#include "support/testing.h"

namespace puna {
namespace {

Weights shaped(int rows, int columns) { return {{"", &kF32, {rows, columns}}}; }

Plan record_layers(int layers) {
  Recorder recorder;
  Value x = recorder.gather(shaped(10, 40).matrix);
  for (int layer = 0; layer < layers; ++layer) {
    const Value normed = rms_norm(x, std::vector<float>(40), 1);
    const int cache = recorder.add_cache({1, 8, 8});
    const Value queries = linear(normed, shaped(16, 40));
    const Value keys = linear(normed, shaped(8, 40));
    cache_write(cache, keys, keys);
    x += linear(attend(queries, {cache, 1}), shaped(40, 16));
    x += linear(gated_linear(x, shaped(100, 40), shaped(100, 40)), shaped(40, 100));
  }
  const Value logits = linear(x, shaped(10, 40));
  return std::move(recorder).finish(logits);
}

TEST(Plan, NoValueIsOverwrittenBeforeItsLastUse) {
  const Plan plan = record_layers(3);
  std::vector<ValueId> owner(plan.arena_floats_per_token, kNoValue);
  for (const Op& op : plan.ops) {
    if (op.output != kNoValue && op.output != plan.result) {
      const ValueLayout& value = plan.values[op.output];
      for (size_t i = 0; i < value.stride; ++i) owner.at(value.offset + i) = op.output;
    }
    for (const ValueId input : op.inputs) {
      const ValueLayout& value = plan.values[input];
      for (size_t i = 0; i < value.stride; ++i) ASSERT_EQ(owner.at(value.offset + i), input);
    }
  }
}

TEST(Plan, TheArenaDoesNotGrowWithDepth) {
  EXPECT_LE(record_layers(50).arena_floats_per_token, 2 * record_layers(1).arena_floats_per_token);
}

TEST(Plan, OpsAfterTheLastAttentionComputeOnlyWantedRows) {
  const Plan plan = record_layers(2);
  std::vector<Rows> rows;
  for (const Op& op : plan.ops) {
    if (std::holds_alternative<Linear>(op.kind)) rows.push_back(plan.values[op.output].rows);
  }
  std::vector<Rows> expected(7, Rows::tokens);
  expected.resize(11, Rows::outputs);
  EXPECT_EQ(rows, expected);
}

TEST(Plan, AShapeMismatchIsCaughtWhileRecording) {
  Recorder recorder;
  const Value x = recorder.gather(shaped(10, 40).matrix);
  EXPECT_THROW(static_cast<void>(Value(linear(x, shaped(8, 41)))), std::logic_error);
}

}  // namespace
}  // namespace puna
