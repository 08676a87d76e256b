#include "weights/checkpoint/tensor_layout.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"

namespace puna {

void fail_cut_short(uint64_t expected, uint64_t actual) {
  fail("cut short or damaged: expected at least {} bytes, but it has {}; download it again",
       expected, actual);
}

Tensors locate_tensors(std::vector<TensorEntry> entries, Bytes file, uint64_t data_start) {
  const auto place = [](const TensorEntry& entry) { return std::tuple(entry.offset, entry.size); };
  std::sort(entries.begin(), entries.end(),
            [&](const auto& a, const auto& b) { return place(a) < place(b); });
  uint64_t end = 0;
  const TensorEntry* previous = nullptr;
  for (const TensorEntry& entry : entries) {
    if (entry.offset > uint64_t{1} << 60) {
      fail("tensor {} has the impossible offset {}; the file is damaged", quote(entry.tensor.name),
           entry.offset);
    }
    if (entry.size == 0) continue;
    // Tied weights may be stored once, under two names.
    if (previous != nullptr && entry.offset < end && place(entry) != place(*previous)) {
      fail("tensors {} and {} overlap; the file is damaged", quote(previous->tensor.name),
           quote(entry.tensor.name));
    }
    end = entry.offset + entry.size;
    previous = &entry;
  }
  if (end > 0 && data_start + end > file.size()) fail_cut_short(data_start + end, file.size());

  Tensors tensors;
  for (TensorEntry& entry : entries) {
    if (entry.size > 0) entry.tensor.bytes = file.subspan(data_start + entry.offset, entry.size);
    if (!tensors.emplace(entry.tensor.name, entry.tensor).second) {
      fail("tensor {} appears twice; the file is damaged", quote(entry.tensor.name));
    }
  }
  return tensors;
}

}  // namespace puna
