#pragma once

#include "plan/plan.h"

namespace puna {

class Recorder;

// Stands for an activation while a model function runs.
struct Value {
  Recorder* recorder = nullptr;
  ValueId id = kNoValue;

  int width() const;
};

// A linear op that is not yet recorded, so that `x += ...` can become its residual.
struct Projection {
  Value input;
  Linear linear;

  operator Value() &&;  // NOLINT(google-explicit-constructor): it is a value to the model
};

class Recorder {
 public:
  Value gather(Tensor table);
  Value rope_angles(std::vector<float> frequencies);
  int add_cache(CacheShape shape);

  // Ends the recording. Rows that nobody wants are dropped as early as they can be.
  Plan finish(Value result) &&;

  Value record(Op op, int width);
  const Plan& plan() const { return plan_; }

 private:
  Plan plan_;
};

// Each checks its shapes. A mismatch is a bug in the model's code, which binds tensors by shape.
Value rms_norm(Value x, std::vector<float> gain, float epsilon);
Projection linear(Value x, Weights weights);
Projection gated_linear(Value x, Weights gate, Weights up);
Value& operator+=(Value& x, Projection projection);
Value rope(Value x, Value angles, Rope settings);
void cache_write(int cache, Value keys, Value values);
Value attend(Value queries, Attend settings);

}  // namespace puna
