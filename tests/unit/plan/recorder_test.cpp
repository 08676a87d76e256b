#include "plan/recorder.h"

#include "plan/host_ops.h"
#include "support/testing.h"

namespace puna {
namespace {

Weights shaped(int rows, int columns) { return {{"", &kF32, {rows, columns}}}; }

Plan record_layers(int layers) {
  Recorder recorder;
  Value x = recorder.gather({shaped(10, 40).matrix});
  for (int layer = 0; layer < layers; ++layer) {
    const Value normed = norm(x, {});
    const int cache = recorder.add_cache({1, 8, 8});
    const Value queries = linear(normed, shaped(16, 40));
    const Value keys = Value(linear(normed, shaped(24, 40))).columns(4, 12).columns(3, 8);
    cache_write(cache, keys, keys);
    x += linear(attend(queries, {cache, 1}), shaped(40, 16));
    x += linear(gated_linear(x, shaped(100, 40), shaped(100, 40)), shaped(40, 100));
  }
  recorder.end_entry(Role::main, linear(x, shaped(10, 40)));
  return std::move(recorder).finish();
}

TEST(Plan, NoValueIsOverwrittenBeforeItsLastUse) {
  const Plan plan = record_layers(3);
  std::vector<ValueId> owner(plan.arena_stride, kNoValue);
  for (const Op& op : plan.entries.at(Role::main).ops) {
    if (op.output != kNoValue && op.output != plan.entries.at(Role::main).result) {
      const ValueLayout& value = plan.values[op.output];
      for (size_t i = 0; i < size_t(value.width); ++i) owner.at(value.offset + i) = op.output;
    }
    for (ValueId input : op.inputs) {
      if (plan.values[input].owner != kNoValue) input = plan.values[input].owner;
      const ValueLayout& value = plan.values[input];
      for (size_t i = 0; i < size_t(value.width); ++i) ASSERT_EQ(owner.at(value.offset + i), input);
    }
  }
}

TEST(Plan, TheArenaDoesNotGrowWithDepth) {
  EXPECT_LE(record_layers(50).arena_stride, 2 * record_layers(1).arena_stride);
}

TEST(Plan, OpsAfterTheLastAttentionComputeOnlyWantedRows) {
  const Plan plan = record_layers(2);
  std::vector<Rows> rows;
  for (const Op& op : plan.entries.at(Role::main).ops) {
    if (std::holds_alternative<Linear>(op.kind)) rows.push_back(plan.values[op.output].rows);
  }
  std::vector<Rows> expected(7, Rows::tokens);
  expected.resize(11, Rows::outputs);
  EXPECT_EQ(rows, expected);
}

TEST(Route, BreaksTiesByIndexAndKeepsToTheBestGroups) {
  const std::vector<float> logits = {0, 9, 1, 1, 1, 1};
  std::vector<float> out(4);
  route_row({.used = 2}, logits, out);
  EXPECT_THAT(std::vector(out.begin(), out.begin() + 2), ElementsAre(1, 2));
  route_row({.used = 2,
             .sigmoid = true,
             .bias = {-1, 0, 0, 0, 0, 0},
             .groups = 3,
             .groups_used = 1,
             .group_top = 2,
             .normalise = true,
             .scale = 3},
            logits, out);
  EXPECT_THAT(out, ElementsAre(2, 3, 1.5, 1.5));
}

TEST(Plan, AShapeMismatchIsCaughtWhileRecording) {
  Recorder recorder;
  const Value x = recorder.gather({shaped(10, 40).matrix});
  EXPECT_THROW(static_cast<void>(Value(linear(x, shaped(8, 41)))), std::logic_error);
}

}  // namespace
}  // namespace puna
