#include "weights/checkpoint/old_file.h"

#include <array>

#include "weights/checkpoint/cursor.h"

namespace puna {
namespace {

constexpr uint32_t kMaxTokens = 1 << 20;
constexpr uint32_t kMaxTextLength = 4096;  // of a token, and of a name
constexpr uint32_t kMaxLayers = 1024;
constexpr size_t kMaxTensors = 1 << 16;
constexpr int kMaxParts = 64;
constexpr uint32_t kLastFileType = 18;
constexpr uint32_t kFirstKType = 10;
constexpr uint32_t kLastType = 14;
constexpr uint64_t kAlignment = 32;

struct Name {
  std::string_view old, gguf;
};
constexpr Name kOuterNames[] = {
    {"tok_embeddings", "token_embd"}, {"norm", "output_norm"}, {"output", "output"}};
constexpr Name kLayerNames[] = {
    {"attention_norm", "attn_norm"}, {"attention.wq", "attn_q"},      {"attention.wk", "attn_k"},
    {"attention.wv", "attn_v"},      {"attention.wo", "attn_output"}, {"ffn_norm", "ffn_norm"},
    {"feed_forward.w1", "ffn_gate"}, {"feed_forward.w2", "ffn_down"}, {"feed_forward.w3", "ffn_up"},
};

// Other programs used the same magic numbers, each with a header of its own.
[[noreturn]] void fail_not_llama(std::string_view evidence) {
  fail(
      "this is a GGML file, but damaged or not of a Llama model: {}. Other families of that age "
      "(GPT-2, GPT-J, GPT-NeoX, MPT, Falcon, RWKV, Whisper) are not supported; get a GGUF file",
      evidence);
}

Container read_container(Cursor& cursor) {
  const std::string magic = cursor.read_text(4);
  if (magic == "lmgg") return Container::ggml;
  const auto version = cursor.read<uint32_t>();
  if (magic == "fmgg" && version == 1) return Container::ggmf;
  if (magic == "algg" && version == 1) return Container::ggla;
  if (magic == "tjgg" && version >= 1 && version <= 3) {
    return std::array{Container::ggjt1, Container::ggjt2, Container::ggjt3}[version - 1];
  }
  fail_not_llama(fmt::format("it is version {} of {}", version,
                             quote(std::string(magic.rbegin(), magic.rend()))));
}

void read_model_header(Cursor& cursor, OldFile::Header& header) {
  // `multiple` is what the feed-forward width was rounded to. It is unused: the shapes tell more.
  const auto [vocabulary, width, multiple, heads, layers, rotated, file_type] =
      cursor.read<std::array<uint32_t, 7>>();
  if (vocabulary < 3 || vocabulary > kMaxTokens || width == 0 || width > INT32_MAX || heads == 0 ||
      width % heads != 0 || rotated > width / heads || layers == 0 || layers > kMaxLayers ||
      file_type > kLastFileType) {
    fail_not_llama("its header holds other settings");
  }
  header = {header.container, int(vocabulary), int(width), int(heads), int(layers), int(file_type)};
}

void read_adapter_header(Cursor& cursor, OldFile::Header& header) {
  header.rank = cursor.read<int32_t>();
  header.alpha = cursor.read<int32_t>();
  if (header.rank < 1 || header.alpha < 1) {
    fail("its rank is {} and its alpha {}; the file is damaged", header.rank, header.alpha);
  }
}

// GPT4All's files count a last token, for padding, that they do not spell.
bool is_at_first_tensor(const Cursor& cursor) {
  constexpr size_t kNameAt = 20;
  return cursor.rest().size() > kNameAt && load_unaligned<uint32_t>(cursor.rest().data()) == 2 &&
         load_unaligned<uint32_t>(&cursor.rest()[4]) == 21 &&
         has_magic(cursor.rest().subspan(kNameAt), "tok_embeddings.weight");
}

std::vector<OldToken> read_tokens(Cursor& cursor, const OldFile::Header& header) {
  std::vector<OldToken> tokens;
  for (int id = 0; id < header.vocabulary; ++id) {
    OldToken& token = tokens.emplace_back();
    if (id + 1 == header.vocabulary && is_at_first_tensor(cursor)) break;
    const auto length = cursor.read<uint32_t>();
    if (length > kMaxTextLength) fail_not_llama(fmt::format("token {} has {} bytes", id, length));
    token.text = cursor.read_text(length);
    if (header.container != Container::ggml) token.score = cursor.read<float>();
  }
  return tokens;
}

// Empty if Llama has no such tensor. Late adapters have GGUF's names already.
std::string gguf_name(std::string_view name) {
  std::span<const Name> names = kOuterNames;
  std::string layer;
  if (name.starts_with("layers.") || name.starts_with("blk.")) {
    name.remove_prefix(name.find('.') + 1);
    const size_t digits = name.find_first_not_of("0123456789");
    if (digits == 0 || digits == name.npos || name[digits] != '.') return "";
    layer = fmt::format("blk.{}", name.substr(0, digits + 1));
    name.remove_prefix(digits + 1);
    names = kLayerNames;
  }
  const size_t ending = name.rfind(".weight");
  for (const Name& known : names) {
    if (ending != name.npos &&
        (name.substr(0, ending) == known.old || name.substr(0, ending) == known.gguf)) {
      return fmt::format("{}{}{}", layer, known.gguf, name.substr(ending));
    }
  }
  return "";
}

BlockEra era_of(Container container) {
  if (container < Container::ggjt2) return BlockEra::paired_nibbles;
  return container == Container::ggjt2 ? BlockEra::float_scales : BlockEra::current;
}

void read_old_blocks(Cursor& cursor, const OldBlock& block, Container container, Tensor& tensor) {
  if (tensor.columns() % block.weights != 0) {
    fail("its shape {} does not divide into {} blocks; the file is damaged",
         format_shape(tensor.shape), block.name);
  }
  tensor.bytes = cursor.take(tensor.weights() / block.weights * block.bytes);
  const size_t row_bytes = size_t(tensor.columns()) / block.weights * block.bytes;
  // No header marks the very first Q4 layout, but reading its codes as scales gives absurd values.
  if (container == Container::ggml && !block.has_sound_scales(tensor.bytes.first(row_bytes))) {
    fail(
        "it is damaged, or has the first layout of {}, with each row's scales before its codes, "
        "which was retired in March 2023 and is not supported; get an F16 or a newer file",
        block.name);
  }
  tensor.make_rows = [&block, bytes = tensor.bytes, row_bytes](int first, int count, uint8_t* out) {
    block.convert(bytes.subspan(first * row_bytes, count * row_bytes), out);
  };
}

void read_weights(Cursor& cursor, uint32_t type, OldFile& file, Tensor& tensor) {
  const Container container = file.header.container;
  const OldBlock* block = find_old_block(type, era_of(container));
  tensor.format = block != nullptr ? block->format : find_format(type);
  if (type > kLastType || tensor.format == nullptr || !tensor.format->is_supported()) {
    fail("its type, {}, was never one for weights in such a file",
         tensor.format != nullptr ? std::string(tensor.format->name) : std::to_string(type));
  }
  if (type >= kFirstKType && tensor.columns() % tensor.format->block_weights != 0) {
    fail(
        "its {} blocks hold 64 weights (LLAMA_QKK_64), which is retired and not supported; get a "
        "file of another type",
        tensor.format->name);
  }
  const uint64_t size = tensor_bytes(*tensor.format, tensor.shape);
  if (container > Container::ggmf) {
    cursor.take(round_up(cursor.position(), kAlignment) - cursor.position());
  }
  if (block == nullptr) {
    tensor.bytes = cursor.take(size);
    return;
  }
  read_old_blocks(cursor, *block, container, tensor);
  if (std::ranges::count(file.old_blocks, block) == 0) file.old_blocks.push_back(block);
}

void read_tensor(Cursor& cursor, OldFile& file) {
  if (is_old_file(cursor.rest())) {
    fail(
        "a second file begins at byte {}: parts cannot be joined with cat; keep them as separate "
        "files, and give any one of them",
        cursor.position());
  }
  const uint64_t start = cursor.position();
  const auto [dimensions, name_length] = cursor.read<std::array<uint32_t, 2>>();
  const auto type = cursor.read<uint32_t>();
  if (dimensions < 1 || dimensions > 2 || name_length > kMaxTextLength) {
    fail_not_llama(fmt::format("there is no tensor at byte {}", start));
  }
  Shape shape(dimensions);
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) *size = cursor.read<int32_t>();
  const std::string old_name = cursor.read_text(name_length);
  Tensor tensor{.name = gguf_name(old_name), .shape = shape, .mapped = true};
  if (tensor.name.empty()) fail_not_llama("it has the tensor " + quote(old_name));
  with_context("tensor " + quote(old_name), [&] {
    if (std::ranges::min(shape) < 1)
      fail("its shape is {}; the file is damaged", format_shape(shape));
    read_weights(cursor, type, file, tensor);
  });
  if (!file.tensors.emplace(tensor.name, tensor).second) {
    fail("tensor {} appears twice; the file is damaged", quote(old_name));
  }
  if (file.tensors.size() > kMaxTensors) fail("it has over {} tensors", kMaxTensors);
}

// These files do not count their tensors, so one that is cut between two looks whole.
void check_nothing_is_missing(const OldFile& file, uint64_t size) {
  const auto require = [&](const std::string& name) {
    if (file.tensors.contains(name)) return;
    with_context("it ends before tensor " + quote(name),
                 [&] { fail_cut_short(size + 3 * sizeof(uint32_t), size); });
  };
  if (file.header.container == Container::ggla) {
    if (file.tensors.empty()) require("loraA");
    for (const auto& [name, tensor] : file.tensors) {
      if (!name.ends_with(".weight.loraA") && !name.ends_with(".weight.loraB")) {
        fail("tensor {} is not part of an adapter; the file is damaged", quote(name));
      }
      require(name.substr(0, name.size() - 1) + (name.back() == 'A' ? 'B' : 'A'));
    }
    return;
  }
  for (const Name& name : kOuterNames) require(fmt::format("{}.weight", name.gguf));
  for (int layer = 0; layer < file.header.layers; ++layer) {
    for (const Name& name : kLayerNames) require(fmt::format("blk.{}.{}.weight", layer, name.gguf));
  }
}

// Each part has an equal share of the embeddings' columns.
int count_parts(const OldFile& file) {
  const Tensor& table = file.tensors.at("token_embd.weight");
  const int width = file.header.width;
  if (table.shape != Shape{file.header.vocabulary, table.columns()} ||
      width % table.columns() != 0 || width / table.columns() > kMaxParts) {
    fail("its embeddings have the shape {}, for {} tokens and a width of {}; the file is damaged",
         format_shape(table.shape), file.header.vocabulary, width);
  }
  return width / table.columns();
}

}  // namespace

bool OldFile::is_like(const OldFile& other) const {
  return header == other.header &&
         std::ranges::equal(tensors, other.tensors, [](const auto& a, const auto& b) {
           return a.first == b.first && a.second.shape == b.second.shape &&
                  a.second.format == b.second.format;
         });
}

bool is_old_file(Bytes file) {
  constexpr std::array kMagics = {"lmgg", "fmgg", "tjgg", "algg", "ccgg"};  // the last is Falcon's
  return std::ranges::any_of(kMagics, [&](const char* magic) { return has_magic(file, magic); });
}

bool is_old_adapter(Bytes file) { return has_magic(file, "algg"); }

OldFile read_old_file(Bytes file) {
  Cursor cursor(file);
  OldFile old;
  old.header.container = read_container(cursor);
  const bool is_adapter = old.header.container == Container::ggla;
  if (is_adapter) {
    read_adapter_header(cursor, old.header);
  } else {
    read_model_header(cursor, old.header);
    old.tokens = read_tokens(cursor, old.header);
  }
  while (!cursor.rest().empty()) read_tensor(cursor, old);
  check_nothing_is_missing(old, file.size());
  if (!is_adapter) old.parts = count_parts(old);
  return old;
}

}  // namespace puna
