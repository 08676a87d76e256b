#include "models/adapters/apply.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/portable_math.h"
#include "models/adapters/factors.h"
#include "models/adapters/targets.h"
#include "plan/host_ops.h"

namespace puna {
namespace {

// The indices that `axis` covers, relative to `start`, with kZeroRow for those outside [0, size).
// Empty if all are outside.
std::vector<int> indices_along(Origin::Axis axis, int count, int start, int size) {
  const int first = axis.first - start;
  if (first >= size || first + (count - 1) * axis.step < 0) return {};
  std::vector<int> indices(count);
  for (int i = 0; i < count; ++i) {
    const int index = first + i * axis.step;
    indices[i] = index >= 0 && index < size ? index : kZeroRow;
  }
  return indices;
}

// The part of a delta that falls in `matrix`, which is a slice of the tensor that the delta
// targets.
std::optional<LowRank> term_of(const LoraDelta& delta, const Tensor& matrix, int adapter) {
  const Tensor upright = matrix.origin.is_transposed ? matrix.transposed() : matrix;
  const int height = delta.up.rows();
  std::vector<int> rows =
      indices_along(upright.origin.rows, upright.rows(), delta.expert * height, height);
  if (rows.empty()) return std::nullopt;
  LowRank term{adapter, pick_rows(delta.up, std::move(rows)), delta.down, delta.factor};
  if (const int width = delta.down.columns(); upright.columns() != width) {
    term.down =
        pick_columns(term.down, indices_along(upright.origin.columns, upright.columns(), 0, width));
  }
  if (matrix.origin.is_transposed) {
    term.up = std::exchange(term.down, term.up.transposed()).transposed();
  }
  return term;
}

void add_terms(OpKind& op, const DeltasByTensor& placed, int adapter) {
  const auto add = [&](const Tensor& matrix, bool is_lookup, std::vector<LowRank>& terms) {
    const auto deltas = placed.find(matrix.name);
    if (deltas == placed.end()) return;
    for (const LoraDelta& delta : deltas->second) {
      std::optional<LowRank> term =
          delta.is_lookup == is_lookup ? term_of(delta, matrix, adapter) : std::nullopt;
      if (!term) continue;
      if (is_lookup) term->down = held_in_memory(term->down);
      terms.push_back(std::move(*term));
    }
  };
  const auto add_to_linear = [&](Linear& linear) {
    add(linear.weights.matrix, false, linear.weights.terms);
    if (linear.gate) add(linear.gate->matrix, false, linear.gate->terms);
  };
  if (auto* gather = std::get_if<Gather>(&op)) add(gather->table, true, gather->terms);
  if (auto* linear = std::get_if<Linear>(&op)) add_to_linear(*linear);
  if (auto* bank = std::get_if<ExpertLinear>(&op)) {
    for (Linear& expert : bank->experts) add_to_linear(expert);
  }
}

// All that the rows of a merged tensor are made from.
struct Sum {
  struct Part {
    int first_row;
    LowRank term;
  };

  Tensor base;
  std::vector<Part> parts;
  float scale;
  std::shared_ptr<const Checkpoint> files;

  void make_rows(int first, int count, uint8_t* out) const {
    const portable::FloatMode float_mode;
    std::vector<uint8_t> buffer;
    const uint8_t* stored = base.read_rows(first, count, buffer);
    std::vector<float> values(base.columns());
    for (int row = first; row < first + count; ++row) {
      base.format->decode(stored + (row - first) * base.row_bytes(), values);
      for (const auto& [first_row, term] : parts) {
        if (row < first_row || row >= first_row + term.up.rows()) continue;
        add_low_rank_row(term, scale * term.factor, row - first_row, values);
      }
      const size_t size = values.size() * sizeof(float);
      std::memcpy(out + (row - first) * size, values.data(), size);
    }
  }
};

Tensor merged(const Tensor& base, std::span<const LoraDelta> deltas, bool is_lookup, float scale,
              const Adapter& adapter) {
  const auto sum = std::make_shared<Sum>(Sum{base, {}, scale, adapter.files});
  for (const LoraDelta& delta : deltas) {
    if (delta.is_lookup != is_lookup) continue;
    sum->parts.push_back(
        {delta.expert * delta.up.rows(), {0, delta.up, held_in_memory(delta.down), delta.factor}});
  }
  if (sum->parts.empty()) return base;
  return {base.name,
          &kF32,
          base.shape,
          base.bytes,
          base.mapped,
          [sum](int first, int count, uint8_t* out) { sum->make_rows(first, count, out); }};
}

void check_mergeable(const DeltasByTensor& placed, const Plan& plan) {
  std::vector<const Tensor*> matrices = {&embedding_table_of(plan)};
  for (const Weights* weights : plan.linear_weights()) matrices.push_back(&weights->matrix);
  for (const Tensor* matrix : matrices) {
    if (matrix->factor == 1 || !placed.contains(matrix->name)) continue;
    fail("it cannot be merged into {}, which has a scale of its own; use the full-precision model",
         quote(matrix->name));
  }
}

}  // namespace

void attach_adapter(const Adapter& adapter, float scale, const Checkpoint& checkpoint,
                    RecordedModel& model) {
  const std::string path = adapter.files->path.string();
  const DeltasByTensor placed =
      with_context(path, [&] { return match_targets(adapter, checkpoint, model); });
  Plan& plan = model.plan;
  for (auto& [role, entry] : plan.entries) {
    for (Op& op : entry.ops) add_terms(op.kind, placed, int(plan.adapters.size()));
  }
  plan.adapters.push_back({path, adapter.digest, scale, adapter.files});
  model.files.add(adapter.files->watched);
}

void merge_adapter(const Adapter& adapter, float scale, Checkpoint& checkpoint,
                   const RecordedModel& model) {
  PUNA_ASSERT(!checkpoint.is_folder);
  const DeltasByTensor placed = with_context(adapter.files->path.string(), [&] {
    DeltasByTensor deltas = match_targets(adapter, checkpoint, model);
    check_mergeable(deltas, model.plan);
    return deltas;
  });
  checkpoint.watched.add(adapter.files->watched);
  if (scale == 0) return;
  const Tensor* head = lm_head_of(model);
  for (const auto& [name, deltas] : placed) {
    const Tensor base = checkpoint.tensors.at(name);
    const auto put = [&, own = std::span(deltas)](const std::string& as, bool is_lookup) {
      (checkpoint.tensors[as] = merged(base, own, is_lookup, scale, adapter)).name = as;
    };
    if (head != nullptr && name == head->name && name == embedding_table_of(model.plan).name) {
      put("token_embd.weight", true);
      put("output.weight", false);
    } else {
      put(name, deltas[0].is_lookup);
    }
  }
}

}  // namespace puna
