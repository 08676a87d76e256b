#include "weights/checkpoint/old_checkpoint.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "weights/checkpoint/old_vocabulary.h"

namespace puna {
namespace {

constexpr const char* kNotes = "puna.conversion_notes";
constexpr const char* kHeadSize = "llama.attention.key_length";

struct Unrecorded {
  const char* key;
  double usual;
  bool is_whole = false;
  bool is_known = false;  // if so, `usual` is certain, and needs no note
};

// Takes each setting from the user's file, or else assumes its usual value and notes that.
Metadata choose_settings(const OldSettings& settings, const std::vector<Unrecorded>& all,
                         Metadata::Strings& notes) {
  Metadata chosen;
  std::string assumed;
  std::string keys;
  for (const auto& [key, usual, is_whole, is_known] : all) {
    const double value = settings.given.find_number(key).value_or(usual);
    if (!(value > 0 && value <= INT32_MAX) || (is_whole && value != std::floor(value))) {
      fail("{} must be a positive {}number, not {}", quote(key), is_whole ? "whole " : "", value);
    }
    chosen.set(key, is_whole ? Metadata::Value(int64_t(value)) : Metadata::Value(value));
    keys += fmt::format(" {}", key);
    if (is_known || settings.given.has(key)) continue;
    assumed += fmt::format("{}\"{}\": {}", assumed.empty() ? "" : ", ", key, usual);
  }
  for (const auto& [key, value] : settings.given.entries()) {
    if (!chosen.has(key)) fail("there is no setting {}; the keys are{}", quote(key), keys);
  }
  if (!assumed.empty()) {
    notes.push_back(
        fmt::format("Files from before GGUF do not record these settings, so Puna assumes {{{}}}. "
                    "To change them, put such JSON in {}, beside the file.",
                    assumed, settings.file.filename().string()));
  }
  return chosen;
}

// Joins a tensor from the parts of a tensor-parallel model. Each part has a share of a matrix's
// rows or, where its inputs were split, of its columns. Each has the whole of a vector.
Tensor joined(std::span<const OldFile> parts, const std::string& name) {
  std::vector<Tensor> pieces;
  for (const OldFile& part : parts) pieces.push_back(part.tensors.at(name));
  Tensor whole = pieces[0];
  if (pieces.size() == 1 || whole.shape.size() == 1) return whole;
  const bool by_columns = name == "token_embd.weight" || name.ends_with(".attn_output.weight") ||
                          name.ends_with(".ffn_down.weight");
  whole.shape[by_columns ? 1 : 0] *= std::ssize(pieces);
  tensor_bytes(*whole.format, whole.shape);
  whole.make_rows = [pieces, by_columns](int first, int count, uint8_t* out) {
    std::vector<uint8_t> buffer;
    const auto append = [&](const Tensor& piece, int row) {
      out = std::copy_n(piece.read_rows(row, 1, buffer), piece.row_bytes(), out);
    };
    for (int row = first; row < first + count; ++row) {
      if (by_columns) {
        for (const Tensor& piece : pieces) append(piece, row);
      } else {
        append(pieces[row / pieces[0].rows()], row % pieces[0].rows());
      }
    }
  };
  return whole;
}

std::vector<Unrecorded> unrecorded_of_model(Container container) {
  // LLaMA's epsilon is 1e-6 and Llama 2's is 1e-5. For a file that may be either, llama.cpp took
  // 5e-6. The other containers were out of use before Llama 2.
  const bool may_be_llama2 = container == Container::ggjt1 || container == Container::ggjt3;
  return {{"llama.context_length", 2048, true},
          {"llama.attention.layer_norm_rms_epsilon", may_be_llama2 ? 5e-6 : 1e-6},
          {"llama.rope.freq_base", 10000},
          {"llama.rope.scaling.factor", 1}};
}

std::optional<int64_t> head_size_of(const Checkpoint& model) {
  const auto find = [&](const char* gguf_key, const char* folder_key) {
    return model.metadata.find_integer(model.is_folder ? folder_key : gguf_key);
  };
  if (const auto stated = find(kHeadSize, "head_dim")) return stated;
  const auto width = find("llama.embedding_length", "hidden_size");
  const auto heads = find("llama.attention.head_count", "num_attention_heads");
  return width && heads > 0 ? std::optional(*width / *heads) : std::nullopt;
}

std::vector<Unrecorded> unrecorded_of_adapter(const Checkpoint* model) {
  const std::optional<int64_t> head_size = model != nullptr ? head_size_of(*model) : std::nullopt;
  return {{kHeadSize, double(head_size.value_or(128)), true, head_size.has_value()}};
}

void take_model(Checkpoint& checkpoint, std::span<const OldFile> parts, Metadata::Strings& notes) {
  const OldFile& file = parts[0];
  for (const auto& [name, piece] : file.tensors) checkpoint.tensors[name] = joined(parts, name);

  const int head_size = file.header.width / file.header.heads;
  const int key_rows = checkpoint.tensors.at("blk.0.attn_k.weight").rows();
  if (key_rows % head_size != 0) {
    fail("its keys have {} rows, for heads of {}; the file is damaged", key_rows, head_size);
  }
  const auto set = [&](const char* key, int64_t value) { checkpoint.metadata.set(key, value); };
  set("llama.vocab_size", file.header.vocabulary);
  set("llama.embedding_length", file.header.width);
  set("llama.block_count", file.header.layers);
  set("llama.feed_forward_length", checkpoint.tensors.at("blk.0.ffn_gate.weight").rows());
  set("llama.attention.head_count", file.header.heads);
  set("llama.attention.head_count_kv", key_rows / head_size);
  set("llama.rope.dimension_count", head_size);
  checkpoint.metadata.set("llama.rope.scaling.type", std::string("linear"));
  take_old_vocabulary(file, checkpoint.metadata, notes);

  for (const OldBlock* block : file.old_blocks) {
    if (!block->is_rounded()) continue;
    notes.push_back(
        block->has_float_scales
            ? fmt::format("The file's {} scales are rounded from F32 to F16, as GGUF holds them.",
                          block->name)
            : fmt::format("{} is retired, so its weights are read as F16, which is larger.",
                          block->name));
  }
}

// PEFT has the two halves of a head one after the other, and a Llama GGUF has them interleaved.
Tensor interleaved(const Tensor& halves, int head_size) {
  if (head_size % 2 != 0 || halves.rows() % head_size != 0) {
    fail(
        "tensor {} has {} rows, which are not heads of {}; it is for another model, or needs "
        "another {}",
        quote(halves.name), halves.rows(), head_size, quote(kHeadSize));
  }
  Tensor result = halves;
  result.make_rows = [halves, head_size](int first, int count, uint8_t* out) {
    std::vector<uint8_t> buffer;
    for (int row = first; row < first + count; ++row) {
      const int within = row % head_size;
      const int source = row - within + within % 2 * (head_size / 2) + within / 2;
      out = std::copy_n(halves.read_rows(source, 1, buffer), halves.row_bytes(), out);
    }
  };
  return result;
}

bool has_rope(std::string_view name) {
  return name.ends_with(".attn_q.weight.loraB") || name.ends_with(".attn_k.weight.loraB");
}

// The converter transposed A, and left B's rows in PEFT's order.
void take_adapter(Checkpoint& checkpoint, const OldFile& file) {
  for (const auto& [name, stored] : file.tensors) {
    if (name.find("norm") != name.npos) {
      fail("it adapts norms, as llama.cpp's finetune did, and that is not supported");
    }
  }
  for (const auto& [name, stored] : file.tensors) {
    if (stored.shape.size() != 2 || stored.columns() != file.header.rank) {
      fail("tensor {} has the shape {}, but the adapter's rank is {}", quote(name),
           format_shape(stored.shape), file.header.rank);
    }
    if (stored.format->is_integer())
      fail("tensor {} is quantized; the file is damaged", quote(name));
    const bool is_a = name.back() == 'A';
    Tensor tensor = is_a ? stored.transposed() : stored;
    if (has_rope(name)) tensor = interleaved(stored, int(checkpoint.metadata.integer(kHeadSize)));
    tensor.name = name.substr(0, name.size() - 1) + (is_a ? "_a" : "_b");
    checkpoint.tensors[tensor.name] = tensor;
  }
  checkpoint.metadata.set("general.type", std::string("adapter"));
  checkpoint.metadata.set("adapter.type", std::string("lora"));
  checkpoint.metadata.set("adapter.lora.alpha", double(file.header.alpha));
}

}  // namespace

void take_old_files(Checkpoint& checkpoint, std::span<const OldFile> parts,
                    const OldSettings& settings) {
  const OldFile& file = parts[0];
  const bool is_adapter = file.header.container == Container::ggla;
  Metadata::Strings notes;
  checkpoint.metadata = with_context(settings.file.string(), [&] {
    return choose_settings(settings,
                           is_adapter ? unrecorded_of_adapter(settings.adapted)
                                      : unrecorded_of_model(file.header.container),
                           notes);
  });
  checkpoint.metadata.set("general.architecture", std::string("llama"));
  with_context(checkpoint.path.string(), [&] {
    is_adapter ? take_adapter(checkpoint, file) : take_model(checkpoint, parts, notes);
  });
  if (!notes.empty()) checkpoint.metadata.set(kNotes, std::move(notes));
}

Metadata::Strings conversion_notes(const Checkpoint& checkpoint) {
  const bool is_old = !checkpoint.is_folder && checkpoint.stored_values.empty();
  return is_old && checkpoint.metadata.has(kNotes) ? checkpoint.metadata.strings(kNotes)
                                                   : Metadata::Strings();
}

}  // namespace puna
