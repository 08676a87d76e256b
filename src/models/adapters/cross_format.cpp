#include "models/adapters/cross_format.h"

#include <algorithm>

#include "base/error.h"
#include "models/adapters/factors.h"
#include "models/convert/convert.h"
#include "models/convert/gguf_locations.h"

namespace puna {
namespace {

class LocationFinder {
 public:
  explicit LocationFinder(const Checkpoint& gguf)
      : gguf_(gguf), one_expert_{.metadata = gguf.metadata, .tensors = gguf.tensors} {
    for (auto& [name, tensor] : one_expert_.tensors) {
      if (name.ends_with("_exps.weight")) tensor.shape.erase(tensor.shape.begin());
    }
  }

  // Locates a folder's tensor, or one expert's matrix of it. Empty if the GGUF has no such matrix.
  std::vector<GgufLocation> find(const std::string& tensor, const MatrixSize& size,
                                 int expert) const {
    const std::string module =
        tensor.ends_with(".weight") ? tensor.substr(0, tensor.rfind('.')) : tensor;
    std::vector<GgufLocation> locations;
    try {
      locations =
          locate_in_gguf(size.experts > 1 ? one_expert_ : gguf_, module, size.outputs, size.inputs);
    } catch (const Error&) {
      // Not found: the caller tries another spelling, or refuses it under the adapter's name.
    }
    for (GgufLocation& location : locations)
      location.expert = size.experts > 1 ? expert : std::max(location.expert, 0);
    return locations;
  }

 private:
  const Checkpoint& gguf_;
  Checkpoint one_expert_;  // in which a stack of experts has the shape of one
};

bool goes_by_role(const LoraDelta& delta) {
  return is_head_name(delta.tensor) || is_table_name(delta.tensor);
}

LoraDelta moved_to(const GgufLocation& location, const LoraDelta& delta, const Tensor& tensor) {
  const bool is_stack = tensor.shape.size() == 3;
  std::vector<int> rows = location.rows;
  if (!location.transposed && tensor.shape.size() > 1) {
    rows.insert(rows.begin(), location.first_row, kZeroRow);
    rows.resize(tensor.shape.rbegin()[1], kZeroRow);
  }
  const LoraDelta moved{location.tensor,
                        pick_rows(delta.up, std::move(rows)),
                        pick_columns(delta.down, location.columns),
                        delta.factor,
                        delta.is_lookup,
                        location.expert,
                        delta.experts == 1 && is_stack ? tensor.rows() : delta.experts};
  return location.transposed ? transposed(moved) : moved;
}

// Inverts `order`: element order[i] becomes `first` + i, and the others are kZeroRow.
std::vector<int> inverse_of(const std::vector<int>& order, int size, int first) {
  std::vector<int> inverse(size, kZeroRow);
  for (const int location : order) inverse[location] = first++;
  return inverse;
}

}  // namespace

std::vector<LoraDelta> peft_on_gguf(const std::vector<LoraDelta>& deltas, const Checkpoint& gguf) {
  const LocationFinder finder(gguf);
  const auto move = [&](const std::vector<LoraDelta>& spelling) {
    std::vector<LoraDelta> moved;
    for (const LoraDelta& part : spelling) {
      const std::vector<GgufLocation> locations = finder.find(
          part.tensor, {part.experts, part.up.rows(), part.down.columns()}, part.expert);
      if (locations.empty()) return std::vector<LoraDelta>();
      for (const GgufLocation& location : locations) {
        moved.push_back(moved_to(location, part, gguf.tensors.at(location.tensor)));
      }
    }
    return moved;
  };
  std::vector<LoraDelta> all;
  for (const LoraDelta& delta : deltas) {
    std::vector<LoraDelta> moved;
    for (const std::vector<LoraDelta>& spelling : spellings_of(delta)) {
      if (moved.empty() && !goes_by_role(delta)) moved = move(spelling);
    }
    if (moved.empty()) moved = {delta};
    std::ranges::move(moved, std::back_inserter(all));
  }
  return all;
}

std::vector<LoraDelta> gguf_on_folder(const std::vector<LoraDelta>& deltas,
                                      const Checkpoint& folder, const MatrixSizes& sizes) {
  const Checkpoint gguf =
      as_gguf({folder.path, true, folder.metadata, folder.tensors}, [](std::string_view) {});
  std::map<std::pair<std::string, int>, const LoraDelta*> by_location;
  std::map<const LoraDelta*, int64_t> weights_placed;
  for (const LoraDelta& delta : deltas) {
    if (goes_by_role(delta) || !gguf.tensors.contains(delta.tensor)) continue;
    check_shape(delta, gguf.tensors.at(delta.tensor));
    by_location[{delta.tensor, delta.expert}] = &delta;
  }
  const LocationFinder finder(gguf);
  std::vector<LoraDelta> all;
  for (const auto& [name, size] : sizes) {
    for (int expert = 0; expert < size.experts; ++expert) {
      for (const GgufLocation& location : finder.find(name, size, expert)) {
        const auto found = by_location.find({location.tensor, location.expert});
        if (found == by_location.end()) continue;
        const LoraDelta delta = location.transposed ? transposed(*found->second) : *found->second;
        all.push_back(
            {name, pick_rows(delta.up, inverse_of(location.rows, size.outputs, location.first_row)),
             pick_columns(delta.down, inverse_of(location.columns, size.inputs, 0)), delta.factor,
             delta.is_lookup, expert, size.experts});
        weights_placed[found->second] += std::ssize(location.rows) * size.inputs;
      }
    }
  }
  for (const LoraDelta& delta : deltas) {
    if (weights_placed[&delta] != int64_t{delta.up.rows()} * delta.down.columns()) {
      all.push_back(delta);
    }
  }
  return all;
}

}  // namespace puna
