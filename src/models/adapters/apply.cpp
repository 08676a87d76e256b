#include "models/adapters/apply.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/portable_math.h"
#include "models/adapters/factors.h"
#include "models/adapters/placement.h"
#include "plan/host_ops.h"

namespace puna {
namespace {

// The places along an axis, counted from `start`, with kZeroRow for those outside `size` of them.
// Empty if all are outside.
std::vector<int> places_along(Origin::Axis axis, int count, int start, int size) {
  const int first = axis.first - start;
  if (first >= size || first + (count - 1) * axis.step < 0) return {};
  std::vector<int> places(count);
  for (int i = 0; i < count; ++i) {
    const int place = first + i * axis.step;
    places[i] = place >= 0 && place < size ? place : kZeroRow;
  }
  return places;
}

// The part of a change that falls in `matrix`, which was cut from the tensor that it changes.
std::optional<LowRank> term_of(const Change& change, const Tensor& matrix, int adapter) {
  const Tensor upright = matrix.origin.is_transposed ? matrix.transposed() : matrix;
  const int height = change.up.rows();
  std::vector<int> rows =
      places_along(upright.origin.rows, upright.rows(), change.expert * height, height);
  if (rows.empty()) return std::nullopt;
  LowRank term{adapter, pick_rows(change.up, std::move(rows)), change.down, change.factor};
  if (const int width = change.down.columns(); upright.columns() != width) {
    term.down =
        pick_columns(term.down, places_along(upright.origin.columns, upright.columns(), 0, width));
  }
  if (matrix.origin.is_transposed) {
    term.up = std::exchange(term.down, term.up.transposed()).transposed();
  }
  return term;
}

void add_terms(OpKind& op, const PlacedChanges& placed, int adapter) {
  const auto add = [&](const Tensor& matrix, bool is_lookup, std::vector<LowRank>& terms) {
    const auto changes = placed.find(matrix.name);
    if (changes == placed.end()) return;
    for (const Change& change : changes->second) {
      std::optional<LowRank> term =
          change.is_lookup == is_lookup ? term_of(change, matrix, adapter) : std::nullopt;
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

Tensor merged(const Tensor& base, std::span<const Change> changes, bool is_lookup, float scale,
              const Adapter& adapter) {
  const auto sum = std::make_shared<Sum>(Sum{base, {}, scale, adapter.files});
  for (const Change& change : changes) {
    if (change.is_lookup != is_lookup) continue;
    sum->parts.push_back({change.expert * change.up.rows(),
                          {0, change.up, held_in_memory(change.down), change.factor}});
  }
  if (sum->parts.empty()) return base;
  return {base.name,
          &kF32,
          base.shape,
          base.bytes,
          base.mapped,
          [sum](int first, int count, uint8_t* out) { sum->make_rows(first, count, out); }};
}

void check_mergeable(const PlacedChanges& placed, const Plan& plan) {
  std::vector<const Tensor*> matrices = {&table_of(plan)};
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
  const PlacedChanges placed =
      with_context(path, [&] { return place_changes(adapter, checkpoint, model); });
  Plan& plan = model.plan;
  for (auto& [role, entry] : plan.entries) {
    for (Op& op : entry.ops) add_terms(op.kind, placed, int(plan.adapters.size()));
  }
  plan.adapters.push_back({path, adapter.digest, scale, adapter.files});
}

void merge_adapter(const Adapter& adapter, float scale, Checkpoint& checkpoint,
                   const RecordedModel& model) {
  PUNA_ASSERT(!checkpoint.is_folder);
  const PlacedChanges placed = with_context(adapter.files->path.string(), [&] {
    PlacedChanges changes = place_changes(adapter, checkpoint, model);
    check_mergeable(changes, model.plan);
    return changes;
  });
  if (scale == 0) return;
  const Tensor* head = head_of(model);
  for (const auto& [name, changes] : placed) {
    const Tensor base = checkpoint.tensors.at(name);
    const auto put = [&, own = std::span(changes)](const std::string& as, bool is_lookup) {
      (checkpoint.tensors[as] = merged(base, own, is_lookup, scale, adapter)).name = as;
    };
    if (head != nullptr && name == head->name && name == table_of(model.plan).name) {
      put("token_embd.weight", true);
      put("output.weight", false);
    } else {
      put(name, changes[0].is_lookup);
    }
  }
}

}  // namespace puna
