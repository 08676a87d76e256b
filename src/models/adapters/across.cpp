#include "models/adapters/across.h"

#include <algorithm>

#include "base/error.h"
#include "models/adapters/factors.h"
#include "models/convert/convert.h"
#include "models/convert/places.h"

namespace puna {
namespace {

class PlaceFinder {
 public:
  explicit PlaceFinder(const Checkpoint& gguf)
      : gguf_(gguf), one_expert_{.metadata = gguf.metadata, .tensors = gguf.tensors} {
    for (auto& [name, tensor] : one_expert_.tensors) {
      if (name.ends_with("_exps.weight")) tensor.shape.erase(tensor.shape.begin());
    }
  }

  // Of a folder's tensor, or of one expert's matrix in it. Empty if the GGUF has no such matrix.
  std::vector<Place> find(const std::string& tensor, const MatrixSize& size, int expert) const {
    const std::string module =
        tensor.ends_with(".weight") ? tensor.substr(0, tensor.rfind('.')) : tensor;
    std::vector<Place> places;
    try {
      places = places_of(size.experts > 1 ? one_expert_ : gguf_, module, size.outputs, size.inputs);
    } catch (const Error&) {
      // The caller may know another name for it, and else refuses it by the adapter's own.
    }
    for (Place& place : places)
      place.expert = size.experts > 1 ? expert : std::max(place.expert, 0);
    return places;
  }

 private:
  const Checkpoint& gguf_;
  Checkpoint one_expert_;  // in which a stack of experts has the shape of one
};

bool goes_by_role(const Change& change) {
  return is_head_name(change.tensor) || is_table_name(change.tensor);
}

Change moved_to(const Place& place, const Change& change, const Tensor& tensor) {
  const bool is_stack = tensor.shape.size() == 3;
  std::vector<int> rows = place.rows;
  if (!place.transposed && tensor.shape.size() > 1) {
    rows.insert(rows.begin(), place.first_row, kZeroRow);
    rows.resize(tensor.shape.rbegin()[1], kZeroRow);
  }
  const Change moved{place.tensor,
                     pick_rows(change.up, std::move(rows)),
                     pick_columns(change.down, place.columns),
                     change.factor,
                     change.is_lookup,
                     place.expert,
                     change.experts == 1 && is_stack ? tensor.rows() : change.experts};
  return place.transposed ? transposed(moved) : moved;
}

// For each of `size` places, `first` plus where `order` has it.
std::vector<int> inverse_of(const std::vector<int>& order, int size, int first) {
  std::vector<int> inverse(size, kZeroRow);
  for (const int place : order) inverse[place] = first++;
  return inverse;
}

}  // namespace

std::vector<Change> peft_on_gguf(const std::vector<Change>& changes, const Checkpoint& gguf) {
  const PlaceFinder finder(gguf);
  const auto move = [&](const std::vector<Change>& spelling) {
    std::vector<Change> moved;
    for (const Change& part : spelling) {
      const std::vector<Place> places = finder.find(
          part.tensor, {part.experts, part.up.rows(), part.down.columns()}, part.expert);
      if (places.empty()) return std::vector<Change>();
      for (const Place& place : places) {
        moved.push_back(moved_to(place, part, gguf.tensors.at(place.tensor)));
      }
    }
    return moved;
  };
  std::vector<Change> all;
  for (const Change& change : changes) {
    std::vector<Change> moved;
    for (const std::vector<Change>& spelling : spellings_of(change)) {
      if (moved.empty() && !goes_by_role(change)) moved = move(spelling);
    }
    if (moved.empty()) moved = {change};
    std::ranges::move(moved, std::back_inserter(all));
  }
  return all;
}

std::vector<Change> gguf_on_folder(const std::vector<Change>& changes, const Checkpoint& folder,
                                   const MatrixSizes& sizes) {
  const Checkpoint gguf =
      as_gguf({folder.path, true, folder.metadata, folder.tensors}, [](std::string_view) {});
  std::map<std::pair<std::string, int>, const Change*> by_place;
  std::map<const Change*, int64_t> weights_placed;
  for (const Change& change : changes) {
    if (goes_by_role(change) || !gguf.tensors.contains(change.tensor)) continue;
    check_shape(change, gguf.tensors.at(change.tensor));
    by_place[{change.tensor, change.expert}] = &change;
  }
  const PlaceFinder finder(gguf);
  std::vector<Change> all;
  for (const auto& [name, size] : sizes) {
    for (int expert = 0; expert < size.experts; ++expert) {
      for (const Place& place : finder.find(name, size, expert)) {
        const auto found = by_place.find({place.tensor, place.expert});
        if (found == by_place.end()) continue;
        const Change change = place.transposed ? transposed(*found->second) : *found->second;
        all.push_back({name,
                       pick_rows(change.up, inverse_of(place.rows, size.outputs, place.first_row)),
                       pick_columns(change.down, inverse_of(place.columns, size.inputs, 0)),
                       change.factor, change.is_lookup, expert, size.experts});
        weights_placed[found->second] += std::ssize(place.rows) * size.inputs;
      }
    }
  }
  for (const Change& change : changes) {
    if (weights_placed[&change] != int64_t{change.up.rows()} * change.down.columns()) {
      all.push_back(change);
    }
  }
  return all;
}

}  // namespace puna
