#pragma once

#include "plan/plan.h"

// What a model function computes with. Each function checks its shapes; a mismatch is a bug in the
// model's code, which binds tensors by shape and checks its settings.
namespace puna {

class Recorder;

// Stands for an activation while a model function runs.
struct Value {
  Recorder* recorder = nullptr;
  ValueId id = kNoValue;

  int width() const;
  Value columns(int first, int count) const;  // a view, so nothing is copied
};

// A linear op that is not yet recorded, so that `x += ...` can become its residual.
struct Projection {
  Value input;
  Linear linear;

  operator Value() &&;  // NOLINT(google-explicit-constructor): it is a value to the model
};

struct PlanOptions {
  CacheFormats cache = {};
  bool wants_draft_entry = false;  // records the MTP head, if any, which slows prefill a little
};

class Recorder {
 public:
  explicit Recorder(PlanOptions options = {}) : options_(options) {}

  const PlanOptions& options() const { return options_; }

  Value gather(Gather op);
  Value host_input(int width, HostInput op);
  // The embedding that a step gives for each row.
  Value embedding_input(int width);
  int add_cache(CacheShape shape);
  size_t add_state(size_t floats);
  void add_index_keys(IndexTopK& op);
  void set_long_after(int tokens) { plan_.long_after = tokens; }

  // Makes an entry point of the ops recorded since the last one. Later ops cannot use its values.
  void end_entry(Role role, Value result = {});
  Plan finish() &&;

  Value record(OpKind kind, const std::vector<Value>& inputs, int64_t width);
  Value slice(Value x, int first, int count);
  const Plan& plan() const { return plan_; }

 private:
  int stream_for(int window, bool is_state);
  void record_replay();

  PlanOptions options_;
  Plan plan_;
  Entry entry_;
};

Projection linear(Value x, Weights weights);
Projection gated_linear(Value x, Weights gate, Weights up, Function activation = Function::silu);
Value& operator+=(Value& x, Projection projection);
// One matrix for each equal part of `x`.
Value grouped_linear(Value x, std::vector<Weights> groups);

struct Routing {
  Value choices;
  Value weights;
};
Routing route(Value logits, Route settings);
Value expert_linear(Value x, Value choices, std::vector<Linear> experts);
Value combine(Value slots, Value weights);

Value norm(Value x, Norm settings);  // a group of 0 is the whole row
Value group_sum(Value x, int group);
Value rope(Value x, Value angles, Rope settings);
void cache_write(int cache, Value keys, Value values);
Value index_topk(Value queries, Value key, IndexTopK settings);
Value attend(Value queries, Attend settings, std::optional<Value> blocks = {});
Value causal_conv(Value x, std::vector<std::vector<float>> taps, int dilation = 1);
Value scan(Scan settings, Value queries, Value keys, Value values, Value decays,
           std::optional<Value> betas = {});

// Elementwise. Either side of + and *, and the right side of the others, may have one column.
struct Constant {
  std::vector<float> values;

  Constant(float value) : values{value} {}  // NOLINT(google-explicit-constructor)
  Constant(std::vector<float> row)
      : values(std::move(row)) {}  // NOLINT(google-explicit-constructor)
};
Value apply(Function function, Value x);
Value apply(Function function, Value a, Value b);
Value apply(Function function, Value a, Constant b);  // a shorter row repeats
inline Value operator+(Value a, Value b) { return apply(Function::add, a, b); }
inline Value operator-(Value a, Value b) { return apply(Function::subtract, a, b); }
inline Value operator*(Value a, Value b) { return apply(Function::multiply, a, b); }
inline Value operator+(Value a, Constant b) { return apply(Function::add, a, std::move(b)); }
inline Value operator*(Value a, Constant b) { return apply(Function::multiply, a, std::move(b)); }
inline Value& operator+=(Value& a, Value b) { return a = a + b; }

// These copy columns.
Value concat(const std::vector<Value>& parts);
// For each of `heads`, its share of each part in turn.
Value concat_heads(int heads, const std::vector<Value>& parts);
// The same columns of each head.
Value head_columns(Value x, int head_width, int first, int count);
// Each run of `piece` columns, `times` in a row.
Value repeat(Value x, int piece, int times);

}  // namespace puna
