#include "quantize/output.h"

#include "base/error.h"
#include "base/numbers.h"
#include "weights/checkpoint/gguf.h"

namespace puna {
namespace {

GgufValues kept_values(const Checkpoint& source) {
  GgufValues values = source.stored_values.empty() ? gguf_values(source.metadata) : GgufValues();
  for (const auto& [key, bytes] : source.stored_values)
    values[key].assign(bytes.begin(), bytes.end());
  std::erase_if(values, [](const auto& entry) {
    return entry.first.starts_with("split.") || entry.first.starts_with("quantize.") ||
           entry.first == "general.alignment";
  });
  return values;
}

const Format& main_format(const Choices& choices) {
  std::map<std::string_view, int64_t> weights;
  for (const Choice& choice : choices) weights[choice.format->name] += choice.source->weights();
  return *find_format(
      std::ranges::max_element(weights, {}, [](const auto& type) { return type.second; })->first);
}

template <class T>
std::string typed(GgufType type, T number) {
  std::string bytes(sizeof type + sizeof number, '\0');
  store_unaligned(bytes.data(), type);
  store_unaligned(bytes.data() + sizeof type, number);
  return bytes;
}

}  // namespace

OutputLayout::OutputLayout(const Checkpoint& source, const Choices& choices, const Mix* mix,
                           const Path& path, uint64_t shard_bytes) {
  constexpr uint64_t kOwnKeyBytes = 256;  // with the header's padding
  constexpr uint64_t kEntryBytes = 56;    // of a tensor, beside its name
  GgufValues values = kept_values(source);
  uint64_t taken = gguf_header(values, {}).size() + kOwnKeyBytes;
  for (const Choice& choice : choices) {
    const uint64_t size = round_up(choice.bytes(), kGgufAlignment);
    const uint64_t with_entry = size + choice.source->name.size() + kEntryBytes;
    const bool is_full = !shards_.empty() && shard_bytes > 0 && taken + with_entry > shard_bytes;
    if (shards_.empty() || is_full) shards_.push_back({path});
    taken = (is_full ? kOwnKeyBytes : taken) + with_entry;
    shards_.back().tensors.push_back({choice.source->name, choice.format, choice.source->shape});
    shards_.back().bytes += size;
  }
  constexpr size_t kMostShards = 256;  // each stays open until all are whole
  if (shards_.size() > kMostShards)
    fail("that would make {} shards, over the limit of {}", shards_.size(), kMostShards);

  values["general.file_type"] = typed(GgufType::u32, file_type_of(mix, main_format(choices)));
  values["general.quantization_version"] = typed(GgufType::u32, 2);
  for (size_t i = 0; i < shards_.size(); ++i, values.clear()) {
    Shard& shard = shards_[i];
    if (shards_.size() > 1) {
      values["split.no"] = typed(GgufType::u16, uint16_t(i));
      values["split.count"] = typed(GgufType::u16, uint16_t(shards_.size()));
      values["split.tensors.count"] = typed(GgufType::i32, int32_t(choices.size()));
      if (path.extension() == ".gguf") shard.path.replace_extension();
      shard.path += shard_suffix(int64_t(i), std::ssize(shards_));
    }
    shard.header = gguf_header(values, shard.tensors);
    shard.bytes += shard.header.size();
  }
}

uint64_t OutputLayout::bytes() const {
  uint64_t total = 0;
  for (const Shard& shard : shards_) total += shard.bytes;
  return total;
}

}  // namespace puna
