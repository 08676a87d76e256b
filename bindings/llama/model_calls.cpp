#include <algorithm>

#include "model.h"

using namespace puna::llama;

namespace {

// The RoPE types that llama.cpp reports. All other architectures have NeoX's.
constexpr std::string_view kWithoutRope[] = {"bloom",      "gpt2",      "mpt", "refact",   "rwkv6",
                                             "rwkv6qwen2", "starcoder", "t5",  "t5encoder"};
constexpr std::string_view kWithNormRope[] = {
    "baichuan",      "chatglm",    "deepseek", "deepseek2",   "glm4",     "granite",
    "granitehybrid", "granitemoe", "llama",    "llama-embed", "mistral3", "olmo"};
constexpr std::string_view kWithImrope[] = {"qwen35", "qwen35moe", "qwen4exp"};

const LoadedModel& own(const llama_model* model) { return *required(model, "the model").loaded; }

const std::vector<std::string>* labels_of(const llama_model* model) {
  return own(model).metadata.kept_texts(own(model).key("classifier.output_labels"));
}

const char* text_at(const std::vector<std::string>* texts, int64_t index) {
  return texts != nullptr && index >= 0 && index < std::ssize(*texts) ? (*texts)[index].c_str()
                                                                      : nullptr;
}

}  // namespace

LLAMA_GETTER(llama_model_n_embd_inp, 0, self.info.embedding_width)
LLAMA_GETTER(llama_model_n_layer_nextn, 0, self.size("nextn_predict_layers", 0))
LLAMA_GETTER(llama_model_n_head, 0, self.size("attention.head_count", 0))
LLAMA_GETTER(llama_model_n_swa, 0, self.info.window)
LLAMA_GETTER(llama_model_size, 0, self.info.file_bytes)
LLAMA_GETTER(llama_model_n_params, 0, self.info.parameters)
LLAMA_GETTER(llama_model_decoder_start_token, kNoToken, self.info.decoder_start)
LLAMA_GETTER(llama_model_n_ctx_train, 0, self.size("context_length", self.info.context_length))
LLAMA_GETTER(llama_model_n_embd, 0, self.size("embedding_length", self.info.embedding_width))
LLAMA_GETTER(llama_model_has_encoder, false,
             self.architecture == "t5encoder" || self.has(PUNA_MODEL_ENCODER))
LLAMA_GETTER(llama_model_has_decoder, false, self.architecture != "t5encoder")
LLAMA_GETTER(llama_model_is_recurrent, false,
             self.has(PUNA_MODEL_RECURRENT) && !self.has(PUNA_MODEL_ATTENDS))
LLAMA_GETTER(llama_model_is_hybrid, false,
             self.has(PUNA_MODEL_RECURRENT) && self.has(PUNA_MODEL_ATTENDS))
LLAMA_GETTER(llama_model_meta_count, -1, self.metadata.count())

const llama_vocab* llama_model_get_vocab(const llama_model* model) {
  return guarded(nullptr, [&] { return required(model, "the model").vocabulary.get(); });
}

int32_t llama_model_n_embd_out(const llama_model* model) {
  return guarded(
      0, [&] { return own(model).size("embedding_length_out", llama_model_n_embd(model)); });
}

int32_t llama_model_n_layer(const llama_model* model) {
  return guarded(0, [&] { return own(model).info.layers - llama_model_n_layer_nextn(model); });
}

int32_t llama_model_n_head_kv(const llama_model* model) {
  return guarded(
      0, [&] { return own(model).size("attention.head_count_kv", llama_model_n_head(model)); });
}

llama_rope_type llama_model_rope_type(const llama_model* model) {
  return guarded(kNoRope, [&] {
    const std::string& name = own(model).architecture;
    if (std::ranges::count(kWithoutRope, name) > 0) return kNoRope;
    if (std::ranges::count(kWithImrope, name) > 0) return kRopeImrope;
    if (own(model).setting("rope.dimension_sections", 0) > 0) return kRopeMrope;
    return std::ranges::count(kWithNormRope, name) > 0 ? kRopeNorm : kRopeNeox;
  });
}

float llama_model_rope_freq_scale_train(const llama_model* model) {
  return guarded(1, [&] {
    const double factor =
        own(model).setting("rope.scaling.factor", own(model).setting("rope.scale_linear", 0));
    return factor == 0 ? 1 : float(1 / factor);
  });
}

uint32_t llama_model_n_cls_out(const llama_model* model) {
  return guarded(
      0, [&] { return labels_of(model) != nullptr ? uint32_t(labels_of(model)->size()) : 1; });
}

const char* llama_model_cls_label(const llama_model* model, uint32_t index) {
  return guarded(nullptr, [&] { return text_at(labels_of(model), index); });
}

llama_ftype llama_model_ftype(const llama_model* model) {
  return guarded({}, [&] {
    constexpr int kUnknown = 2 * kFileTypeIsGuessed - 1;
    const double type = own(model).metadata.number("general.file_type").value_or(kUnknown);
    return llama_ftype(int(type >= 0 && type < kUnknown ? type : kUnknown));
  });
}

int32_t llama_model_desc(const llama_model* model, char* buffer, size_t capacity) {
  return guarded(-1, [&] {
    const auto count = double(own(model).info.parameters);
    const std::string size =
        count < 1e9 ? fmt::format("{:.0f}M", count / 1e6) : fmt::format("{:.1f}B", count / 1e9);
    return copy_text(fmt::format("{} {} {}", own(model).architecture, size,
                                 llama_ftype_name(llama_model_ftype(model))),
                     buffer, capacity);
  });
}

const char* llama_model_chat_template(const llama_model* model, const char* name) {
  return guarded(nullptr, [&] {
    const std::string key = "tokenizer.chat_template";
    return own(model).metadata.text(name != nullptr ? key + "." + name : key);
  });
}

int32_t llama_model_meta_val_str(const llama_model* model, const char* key, char* buffer,
                                 size_t capacity) {
  return guarded(-1, [&] { return own(model).metadata.copy_value(key, buffer, capacity); });
}

int32_t llama_model_meta_key_by_index(const llama_model* model, int32_t index, char* buffer,
                                      size_t capacity) {
  return guarded(-1, [&] { return own(model).metadata.copy_key_at(index, buffer, capacity); });
}

int32_t llama_model_meta_val_str_by_index(const llama_model* model, int32_t index, char* buffer,
                                          size_t capacity) {
  return guarded(-1, [&] { return own(model).metadata.copy_value_at(index, buffer, capacity); });
}

int32_t llama_model_meta_arr_n(const llama_model* model, const char* key) {
  return guarded(-1, [&] {
    const auto* texts = own(model).metadata.kept_texts(&required(key, "the key"));
    return texts != nullptr ? int32_t(texts->size()) : -1;
  });
}

const char* llama_model_meta_arr_str(const llama_model* model, const char* key, int32_t index) {
  return guarded(nullptr, [&] {
    return text_at(own(model).metadata.kept_texts(&required(key, "the key")), index);
  });
}

// Puna loads no diffusion model, and none of the draft models that the other four describe.
bool llama_model_is_diffusion(const llama_model* /*model*/) { return false; }

llama_dflash_variant llama_model_dflash_variant(const llama_model* /*model*/) { return kNoDflash; }

int32_t llama_model_dflash_selector_top_k(const llama_model* /*model*/) { return 0; }

const int32_t* llama_model_target_layer_ids(const llama_model* /*model*/) { return nullptr; }

uint32_t llama_model_target_layer_ids_n(const llama_model* /*model*/) { return 0; }
