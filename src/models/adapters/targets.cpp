#include "models/adapters/targets.h"

#include <set>

#include "base/error.h"
#include "models/adapters/factors.h"
#include "models/adapters/names.h"

namespace puna {
namespace {

// How a plan uses the checkpoint's tensors.
struct Uses {
  explicit Uses(const Plan& plan) {
    for (const Weights* weights : plan.linear_weights()) {
      const Tensor& matrix = weights->matrix;
      matrices.insert(matrix.name);
      if (!matrix.origin.is_transposed) by_output.insert(matrix.name);
    }
    for (const auto& [role, entry] : plan.entries) {
      for (const Op& op : entry.ops) {
        if (const auto* gather = std::get_if<Gather>(&op.kind)) tables.insert(gather->table.name);
      }
    }
  }

  MatrixSizes sizes_in(const Checkpoint& checkpoint) const {
    MatrixSizes sizes;
    for (const auto& [name, tensor] : checkpoint.tensors) {
      const bool is_table = tables.contains(name);
      if (tensor.shape.size() < 2 || (!is_table && !matrices.contains(name))) continue;
      MatrixSize& size = sizes[name] = {tensor.shape.size() == 3 ? tensor.rows() : 1,
                                        int(tensor.shape.rbegin()[1]), tensor.columns()};
      if (!is_table && !by_output.contains(name)) std::swap(size.outputs, size.inputs);
    }
    return sizes;
  }

  std::set<std::string> tables;
  std::set<std::string> matrices;
  std::set<std::string> by_output;  // those of the matrices that have a row for each output
};

// Whether `copy` equals `own`, row by row, up to the rounding of their types.
bool has_same_rows(const Tensor& copy, const Tensor& own) {
  if (copy.shape != own.shape || !copy.format->is_supported()) return false;
  const bool is_coarse = own.format->is_integer() || own.format->block_bytes == 1;
  const double tolerance = is_coarse ? 0.6 : 0.01;
  for (int row = 0; row < own.rows(); ++row) {
    const std::vector<float> theirs = copy.decode_rows(row, 1);
    const std::vector<float> ours = own.decode_rows(row, 1);
    double error = 0;
    double length = 0;
    for (size_t i = 0; i < ours.size(); ++i) {
      const double difference = ours[i] * own.factor - theirs[i];
      error += difference * difference;
      length += theirs[i] * theirs[i] + 1e-8;  // a block's scale may round to 0
    }
    if (!(error <= tolerance * tolerance * length)) return false;
  }
  return true;
}

// PEFT saves the embedding table and LM head whole when it adapts either, and loads them over the
// model's. So they must equal the model's own.
void check_copy(const Tensor& copy, const RecordedModel& model) {
  std::string name = copy.name;
  for (const std::string_view part : {"base_model.model.", "base_layer."}) {
    if (const size_t at = name.find(part); at != std::string::npos) name.erase(at, part.size());
  }
  if (!is_head_name(name) && !is_table_name(name)) {
    fail("tensor {} is not half of a LoRA pair; to replace a whole tensor is not supported",
         quote(copy.name));
  }
  const Tensor* own = is_head_name(name) ? lm_head_of(model) : &embedding_table_of(model.plan);
  if (own == nullptr) return;
  if (!has_same_rows(copy, *own)) {
    fail(
        "tensor {} is not the model's own {}, so the adapter is for another model or has new "
        "tokens; to replace a whole tensor is not supported",
        quote(copy.name), quote(own->name));
  }
  for (const Tensor* read : {&copy, own}) {
    if (read->mapped) release_file_pages(read->bytes);
  }
}

}  // namespace

const Tensor& embedding_table_of(const Plan& plan) {
  const std::vector<Op>& ops = plan.entries.at(Role::main).ops;
  const auto found = std::ranges::find_if(ops, [](const Op& op) {
    const auto* gather = std::get_if<Gather>(&op.kind);
    return gather != nullptr && !gather->row_of;
  });
  PUNA_ASSERT(found != ops.end());
  return std::get<Gather>(found->kind).table;
}

const Tensor* lm_head_of(const RecordedModel& model) {
  if (model.purpose != Purpose::generation) return nullptr;
  const Tensor* last = nullptr;
  for (const Op& op : model.plan.entries.at(Role::main).ops) {
    if (const auto* linear = std::get_if<Linear>(&op.kind)) last = &linear->weights.matrix;
  }
  return last;
}

DeltasByTensor match_targets(const Adapter& adapter, const Checkpoint& checkpoint,
                             const RecordedModel& model) {
  if (!adapter.architecture.empty() && adapter.architecture != model.architecture) {
    fail("it is for the architecture {}, but the model's is {}", quote(adapter.architecture),
         quote(model.architecture));
  }
  const Uses uses(model.plan);
  const Tensor* head = lm_head_of(model);
  DeltasByTensor placed;
  for (LoraDelta& delta : in_terms_of(checkpoint, uses.sizes_in(checkpoint), adapter)) {
    std::string& name = delta.tensor;
    const bool is_head = is_head_name(name) && !delta.is_lookup;
    // An embedding model computes neither the LM head nor BERT's pooler.
    if (head == nullptr && !uses.matrices.contains(name) &&
        (is_head || name.ends_with("pooler.dense.weight"))) {
      continue;
    }
    if (is_head && head != nullptr) name = head->name;
    if (is_table_name(name) && delta.is_lookup) name = embedding_table_of(model.plan).name;
    const auto tensor = checkpoint.tensors.find(name);
    if (tensor == checkpoint.tensors.end() ||
        !(delta.is_lookup ? uses.tables : uses.matrices).contains(name)) {
      fail("tensor {}, which changes a {} matrix, has no place in this {} model",
           quote(delta.up.name), format_shape({delta.up.rows(), delta.down.columns()}),
           model.architecture);
    }
    // As in PEFT, the model decides which matrices are stored transposed, not fan_in_fan_out.
    if (!delta.is_lookup && !uses.by_output.contains(name)) delta = transposed(delta);
    check_shape(delta, tensor->second);
    placed[name].push_back(delta);
  }
  for (const Tensor& copy : adapter.copies) check_copy(copy, model);
  return placed;
}

}  // namespace puna
