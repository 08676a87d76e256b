#include "plan/recorder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "plan/passes.h"

namespace puna {
namespace {

constexpr int64_t kMaxWidth = int64_t{1} << 28;
constexpr int kMaxChosenBlocks = 1 << 16;

void check_linear(const Linear& linear, int rows, int columns) {
  for (const Weights* weights : {&linear.weights, linear.gate ? &*linear.gate : &linear.weights}) {
    PUNA_ASSERT(weights->matrix.format->is_supported());
    PUNA_ASSERT(weights->matrix.shape == Shape({rows, columns}));
    PUNA_ASSERT(weights->bias.empty() || weights->bias.size() == size_t(rows));
  }
}

Value record_linear(Linear linear, const std::vector<Value>& inputs) {
  const int width = linear.weights.matrix.rows();
  check_linear(linear, width, inputs[0].width());
  return inputs[0].recorder->record(std::move(linear), inputs, width);
}

Value record_experts(ExpertLinear op, const std::vector<Value>& inputs) {
  const Tensor& first = op.experts.at(0).weights.matrix;
  for (const Linear& expert : op.experts) check_linear(expert, first.rows(), first.columns());
  PUNA_ASSERT(inputs[0].width() == first.columns() ||
              inputs[0].width() == int64_t{op.slots} * first.columns());
  const int64_t width = int64_t{op.slots} * first.rows();
  return inputs[0].recorder->record(std::move(op), inputs, width);
}

Value rearrange(const std::vector<Value>& inputs, std::vector<Rearrange::Run> runs) {
  int64_t width = 0;
  for (const auto& [input, first, count, times] : runs) {
    PUNA_ASSERT(first >= 0 && count > 0 && first + count <= inputs[input].width());
    width += int64_t{count} * times;
  }
  return inputs[0].recorder->record(Rearrange{std::move(runs)}, inputs, width);
}

}  // namespace

int Value::width() const { return recorder->plan().values[id].width; }

Value Value::columns(int first, int count) const { return recorder->slice(*this, first, count); }

Value Recorder::record(OpKind kind, const std::vector<Value>& inputs, int64_t width) {
  if (width > kMaxWidth) {
    fail("the model has a value of {} columns, over the limit of {}", width, kMaxWidth);
  }
  if (const auto* op = std::get_if<Attend>(&kind); op != nullptr && op->sees == Attend::Sees::all) {
    entry_.is_bidirectional = true;
  }
  Op& op = entry_.ops.emplace_back(Op{std::move(kind)});
  for (const Value& input : inputs) op.inputs.push_back(input.id);
  if (width > 0) {
    op.output = ValueId(plan_.values.size());
    plan_.values.push_back({int(width)});
  }
  return {this, op.output};
}

Value Recorder::slice(Value x, int first, int count) {
  PUNA_ASSERT(first >= 0 && count > 0 && first + count <= x.width());
  if (count == x.width()) return x;
  const ValueLayout whole = plan_.values[x.id];
  const bool is_slice = whole.owner != kNoValue;
  plan_.values.push_back(
      {count, is_slice ? whole.owner : x.id, (is_slice ? whole.offset : 0) + first});
  return {this, ValueId(plan_.values.size()) - 1};
}

Value Recorder::gather(Gather op) {
  PUNA_ASSERT(op.table.shape.size() == 2 && op.table.format->is_supported());
  const int width = op.table.columns();
  if (!op.row_of) {
    entry_.embedding_width = width;
    entry_.vocabulary = op.table.rows();
  }
  return record(std::move(op), {}, width);
}

Value Recorder::host_input(int width, HostInput op) { return record(std::move(op), {}, width); }

Value Recorder::embedding_input(int width) {
  entry_.embedding_width = width;
  return host_input(width, {[](const TokenInput& input, std::span<float> out) {
                      std::copy_n(input.embedding, out.size(), out.begin());
                    }});
}

int Recorder::stream_for(int window, bool is_state) {
  size_t i = 0;
  while (i < plan_.streams.size() &&
         (plan_.streams[i].window != window || plan_.streams[i].is_state != is_state)) {
    ++i;
  }
  if (i == plan_.streams.size()) plan_.streams.push_back({0, window, is_state});
  return int(i);
}

int Recorder::add_cache(CacheShape shape) {
  shape.stream = stream_for(shape.window, false);
  size_t& bytes = plan_.streams[shape.stream].page_bytes;
  shape.formats = options_.cache;
  shape.page_offset = bytes;
  bytes += shape.heads * shape.head_page_bytes();
  plan_.caches.push_back(shape);
  return int(plan_.caches.size()) - 1;
}

size_t Recorder::add_state(size_t floats) {
  plan_.state_stream = stream_for(0, true);
  size_t& bytes = plan_.streams[plan_.state_stream].page_bytes;
  return std::exchange(bytes, bytes + round_up<size_t>(floats + 1, 16) * sizeof(float)) /
         sizeof(float);
}

void Recorder::add_index_keys(IndexTopK& op) {
  op.stream = stream_for(0, false);
  size_t& bytes = plan_.streams[op.stream].page_bytes;
  op.page_offset = bytes / sizeof(float);
  bytes += sizeof(float) * op.key_width * op.page_blocks();
}

void Recorder::end_entry(Role role, Value result) {
  if (result.id != kNoValue && plan_.values[result.id].owner != kNoValue) result = concat({result});
  entry_.result = result.id;
  if (result.id != kNoValue) select_outputs_early(plan_, entry_);
  assign_buffers(plan_, entry_);
  PUNA_ASSERT(plan_.entries.emplace(role, std::exchange(entry_, {})).second);
}

void Recorder::record_replay() {
  for (const Op& op : plan_.entries.at(Role::main).ops) {
    if (!changes_state(op.kind)) continue;
    std::vector<Value> inputs;
    for (const ValueId input : op.inputs) {
      const int width = plan_.values[input].width;
      if (entry_.embedding_width > kMaxWidth)
        fail("the model's recurrent inputs are over the limit of {} columns", kMaxWidth);
      const int first = std::exchange(entry_.embedding_width, entry_.embedding_width + width);
      inputs.push_back(host_input(width, {[first](const TokenInput& token, std::span<float> out) {
                                    std::copy_n(token.embedding + first, out.size(), out.begin());
                                  }}));
    }
    record(op.kind, inputs, plan_.values[op.output].width);
  }
  end_entry(Role::replay);
}

Plan Recorder::finish() && {
  PUNA_ASSERT(entry_.ops.empty() && plan_.entries.contains(Role::main));
  if (plan_.state_stream >= 0) record_replay();
  return std::move(plan_);
}

Projection linear(Value x, Weights weights) { return {x, {std::move(weights)}}; }

Projection gated_linear(Value x, Weights gate, Weights up, Function activation) {
  return {x, {std::move(up), std::move(gate), activation}};
}

Projection::operator Value() && { return record_linear(std::move(linear), {input}); }

Value& operator+=(Value& x, Projection projection) {
  PUNA_ASSERT(x.width() == projection.linear.weights.matrix.rows());
  return x = record_linear(std::move(projection.linear), {projection.input, x});
}

Value grouped_linear(Value x, std::vector<Weights> groups) {
  ExpertLinear op{.slots = int(groups.size())};
  for (Weights& weights : groups) op.experts.push_back({std::move(weights)});
  return record_experts(std::move(op), {x});
}

Routing route(Value logits, Route settings) {
  const int experts = logits.width();
  const int used = settings.used;
  const int groups = settings.groups;
  if (groups < 1 || experts % groups != 0 || settings.groups_used < 1 ||
      settings.groups_used > groups || used < 1 || used > experts / groups * settings.groups_used) {
    fail("cannot choose {} of {} experts from {} of {} groups", used, experts, settings.groups_used,
         groups);
  }
  for (const auto* row : {&settings.bias, &settings.expert_scales}) {
    PUNA_ASSERT(row->empty() || row->size() == size_t(experts));
  }
  const Value both = logits.recorder->record(std::move(settings), {logits}, int64_t{2} * used);
  return {both.columns(0, used), both.columns(used, used)};
}

Value expert_linear(Value x, Value choices, std::vector<Linear> experts) {
  return record_experts({std::move(experts), choices.width()}, {x, choices});
}

Value combine(Value slots, Value weights) {
  PUNA_ASSERT(slots.width() % weights.width() == 0);
  return slots.recorder->record(Combine{}, {slots, weights}, slots.width() / weights.width());
}

Value norm(Value x, Norm settings) {
  if (settings.group == 0) settings.group = x.width();
  PUNA_ASSERT(x.width() % settings.group == 0);
  for (const size_t size : {settings.gain.size(), settings.bias.size()}) {
    PUNA_ASSERT(size == 0 || size == size_t(settings.group) || size == size_t(x.width()));
  }
  return x.recorder->record(std::move(settings), {x}, x.width());
}

Value group_sum(Value x, int group) {
  PUNA_ASSERT(x.width() % group == 0);
  return x.recorder->record(GroupSum{group}, {x}, x.width() / group);
}

Value rope(Value x, Value angles, Rope settings) {
  PUNA_ASSERT(x.width() % settings.head_width == 0 && angles.width() <= settings.head_width);
  return x.recorder->record(settings, {x, angles}, x.width());
}

void cache_write(int cache, Value keys, Value values) {
  const CacheShape shape = keys.recorder->plan().caches.at(cache);
  PUNA_ASSERT(keys.width() == shape.heads * shape.key_width);
  PUNA_ASSERT(values.width() == shape.heads * shape.value_width);
  keys.recorder->record(CacheWrite{cache}, {keys, values}, 0);
}

Value index_topk(Value queries, Value key, IndexTopK settings) {
  PUNA_ASSERT(settings.block_cells > 0 && settings.count > 0 && queries.width() % key.width() == 0);
  if (settings.count > kMaxChosenBlocks) {
    fail("attention to {} blocks is over the limit of {}", settings.count, kMaxChosenBlocks);
  }
  settings.key_width = key.width();
  key.recorder->add_index_keys(settings);
  return key.recorder->record(settings, {queries, key}, settings.count + 1);
}

Value attend(Value queries, Attend settings, std::optional<Value> blocks) {
  PUNA_ASSERT(blocks.has_value() == (settings.block_cells > 0));
  const CacheShape shape = queries.recorder->plan().caches.at(settings.cache);
  PUNA_ASSERT(queries.width() % (shape.heads * shape.key_width) == 0);
  PUNA_ASSERT(shape.window == 0 || settings.sees == Attend::Sees::earlier);
  const size_t heads = queries.width() / shape.key_width;
  for (const size_t size :
       {settings.slopes.size(), settings.distance_biases.size(), settings.sinks.size()}) {
    PUNA_ASSERT(size == 0 || size == heads);
  }
  for (const auto& biases : settings.distance_biases) PUNA_ASSERT(biases.size() % 2 == 1);
  std::vector<Value> inputs = {queries};
  if (blocks) inputs.push_back(*blocks);
  return queries.recorder->record(std::move(settings), inputs, int64_t(heads) * shape.value_width);
}

Value causal_conv(Value x, std::vector<std::vector<float>> taps, int dilation) {
  PUNA_ASSERT(!taps.empty() && dilation >= 1);
  for (const auto& tap : taps) PUNA_ASSERT(tap.size() == size_t(x.width()));
  CausalConv op{std::move(taps), dilation};
  op.state_at = x.recorder->add_state(size_t(op.history()) * x.width());
  return x.recorder->record(std::move(op), {x}, x.width());
}

Value scan(Scan settings, Value queries, Value keys, Value values, Value decays,
           std::optional<Value> betas) {
  const int heads = settings.heads;
  if (settings.key_heads == 0) settings.key_heads = heads;
  if (heads % settings.key_heads != 0) {
    fail("{} key heads do not divide {} heads", settings.key_heads, heads);
  }
  settings.key_width = keys.width() / settings.key_heads;
  settings.value_width = values.width() / heads;
  PUNA_ASSERT(keys.width() % settings.key_heads == 0 && queries.width() == keys.width() &&
              values.width() % heads == 0);
  PUNA_ASSERT(decays.width() == heads || decays.width() == heads * settings.key_width);
  PUNA_ASSERT(!betas || betas->width() == heads);
  settings.state_at = values.recorder->add_state(heads * settings.head_state_floats());
  std::vector<Value> inputs = {queries, keys, values, decays};
  if (betas) inputs.push_back(*betas);
  return values.recorder->record(settings, inputs, values.width());
}

Value apply(Function function, Value x) {
  PUNA_ASSERT(function < Function::add);
  return x.recorder->record(Map{function}, {x}, x.width());
}

Value apply(Function function, Value a, Value b) {
  if (a.width() == 1 && (function == Function::add || function == Function::multiply)) {
    std::swap(a, b);
  }
  PUNA_ASSERT(function >= Function::add && (b.width() == 1 || b.width() == a.width()));
  return a.recorder->record(Map{function}, {a, b}, a.width());
}

Value apply(Function function, Value a, Constant b) {
  std::vector<float>& row = b.values;
  PUNA_ASSERT(function >= Function::add && !row.empty() && a.width() % row.size() == 0);
  if (row == std::vector{1.0F} && function == Function::multiply) return a;
  for (size_t i = 0; row.size() > 1 && row.size() < size_t(a.width()); ++i) row.push_back(row[i]);
  return a.recorder->record(Map{function, std::move(row)}, {a}, a.width());
}

Value concat(const std::vector<Value>& parts) { return concat_heads(1, parts); }

Value concat_heads(int heads, const std::vector<Value>& parts) {
  std::vector<Rearrange::Run> runs;
  for (int head = 0; head < heads; ++head) {
    for (size_t i = 0; i < parts.size(); ++i) {
      PUNA_ASSERT(parts[i].width() % heads == 0);
      const int share = parts[i].width() / heads;
      runs.push_back({int(i), head * share, share});
    }
  }
  return rearrange(parts, std::move(runs));
}

Value head_columns(Value x, int head_width, int first, int count) {
  PUNA_ASSERT(x.width() % head_width == 0 && first + count <= head_width);
  std::vector<Rearrange::Run> runs;
  for (int start = 0; start < x.width(); start += head_width) {
    runs.push_back({0, start + first, count});
  }
  return rearrange({x}, std::move(runs));
}

Value repeat(Value x, int piece, int times) {
  if (times == 1) return x;
  std::vector<Rearrange::Run> runs;
  for (int start = 0; start < x.width(); start += piece) runs.push_back({0, start, piece, times});
  return rearrange({x}, std::move(runs));
}

}  // namespace puna
