#include "models/adapters/adapter.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "models/adapters/factors.h"
#include "models/adapters/peft.h"
#include "weights/checkpoint/old_checkpoint.h"

namespace puna {
namespace {

// llama.cpp's layout: lora_a is [rank, inputs] and lora_b [outputs, rank], each perhaps stacked for
// experts. For a table of tokens, lora_a is [tokens, rank] and lora_b [width, rank].
void add_gguf_pair(Adapter& adapter, const std::string& name, const Tensor& a, const Tensor& b,
                   double alpha) {
  const Tensor all_a = checked_factor(a);
  const Tensor all_b = checked_factor(b);
  const int rank = b.columns();
  const auto stacked = [](const Tensor& half) { return half.shape.size() == 3 ? half.rows() : 1; };
  const int experts = std::max(stacked(a), stacked(b));
  const bool is_lookup = name.ends_with("token_embd.weight");
  if ((is_lookup ? a.columns() : all_a.rows() / stacked(a)) != rank ||
      (stacked(a) != stacked(b) && std::min(stacked(a), stacked(b)) > 1)) {
    fail("tensor {} has shape {}, which does not go with its lora_b's {}", quote(a.name),
         format_shape(a.shape), format_shape(b.shape));
  }
  // Experts may share one half.
  const auto own = [](const Tensor& all, int count, int expert) {
    return all.slice_rows(expert % count * (all.rows() / count), all.rows() / count);
  };
  for (int expert = 0; expert < experts; ++expert) {
    const Tensor own_a = own(all_a, stacked(a), expert);
    const Tensor own_b = own(all_b, stacked(b), expert);
    adapter.deltas.push_back({name, is_lookup ? own_a : own_b,
                              is_lookup ? own_b.transposed() : own_a,
                              alpha == 0 ? 1 : float(alpha / rank), is_lookup, expert, experts});
  }
}

void read_gguf_deltas(Adapter& adapter) {
  const Metadata& settings = adapter.files->metadata;
  const Tensors& tensors = adapter.files->tensors;
  if (const std::string type = settings.find_string("general.type").value_or("model");
      type != "adapter") {
    fail("its general.type is {}, so it is not an adapter", quote(type));
  }
  if (const std::string type = settings.find_string("adapter.type").value_or("lora");
      type != "lora") {
    fail("adapter.type {} is not supported; only lora is", quote(type));
  }
  if (settings.has("adapter.alora.invocation_tokens")) {
    fail("activated LoRA (adapter.alora.invocation_tokens) is not supported");
  }
  const double alpha = settings.find_number("adapter.lora.alpha").value_or(0);
  adapter.architecture = settings.find_string("general.architecture").value_or("");
  for (const auto& [name, tensor] : tensors) {
    const std::string stem = name.substr(0, name.rfind('.'));
    const bool is_a = name == stem + ".lora_a";
    if (!is_a && name != stem + ".lora_b") {
      fail("tensor {} is neither a lora_a nor a lora_b; to replace a whole tensor is not supported",
           quote(name));
    }
    const std::string other = stem + (is_a ? ".lora_b" : ".lora_a");
    if (!tensors.contains(other)) fail("tensor {} is missing", quote(other));
    if (is_a) add_gguf_pair(adapter, stem, tensor, tensors.at(other), alpha);
  }
}

void check_deltas(const Adapter& adapter) {
  if (adapter.deltas.empty()) fail("it has no LoRA tensors for the text model");
  for (const LoraDelta& delta : adapter.deltas) {
    if (delta.down.rows() > kMaxRank) {
      fail("the change to {} has rank {}, over the limit of {}", quote(delta.tensor),
           delta.down.rows(), kMaxRank);
    }
    if (!std::isfinite(delta.factor)) fail("the alpha of {} is not finite", quote(delta.tensor));
  }
}

}  // namespace

LoraDelta transposed(LoraDelta delta) {
  delta.up = std::exchange(delta.down, delta.up.transposed()).transposed();
  return delta;
}

void check_shape(const LoraDelta& delta, const Tensor& tensor) {
  Shape given{delta.up.rows(), delta.down.columns()};
  const bool is_flat = tensor.shape.size() == 2;
  if (is_flat) given[0] *= delta.experts;
  if (!is_flat) given.insert(given.begin(), delta.experts);
  Shape stored = tensor.shape;
  std::erase(stored, 1);
  Shape trimmed = given;
  std::erase(trimmed, 1);
  if (trimmed == stored && given.back() == tensor.columns()) return;
  fail("tensor {} changes a {} matrix, but the model's {} is {}; it is for another model",
       quote(delta.up.name), format_shape(given), quote(tensor.name), format_shape(tensor.shape));
}

Adapter read_adapter(const Path& path, const Checkpoint& model) {
  std::error_code absent;
  const bool is_peft = is_directory(path, absent) || path.extension() == ".safetensors";
  Adapter adapter{std::make_shared<const Checkpoint>(is_peft ? open_peft_folder(path)
                                                             : open_adapter_file(path, model))};
  with_context(path.string(), [&] {
    (is_peft ? read_peft_deltas : read_gguf_deltas)(adapter);
    check_deltas(adapter);
  });
  for (const Mapping& file : adapter.files->files) {
    adapter.digest = digest_of(file.bytes(), adapter.digest);
    release_file_pages(file.bytes());
  }
  return adapter;
}

}  // namespace puna
