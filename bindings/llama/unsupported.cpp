// docs/user/libllama.md lists these. To switch off what is not supported is no failure.
#include "boundary.h"

using namespace puna::llama;

namespace {

void refuse(const char* function = __builtin_FUNCTION()) {
  log(kLogError, function, "not supported by Puna");
}

template <class Result>
Result refused(Result failure, const char* function = __builtin_FUNCTION()) {
  refuse(function);
  return failure;
}

}  // namespace

llama_model* llama_model_load_from_file_ptr(FILE*, llama_model_params) { return refused(nullptr); }

llama_model* llama_model_init_from_user(gguf_context*, llama_model_set_tensor_data_t, void*,
                                        llama_model_params) {
  return refused(nullptr);
}

void llama_model_save_to_file(const llama_model*, const char*) { refuse(); }

llama_adapter_lora* llama_adapter_lora_init_from_file_ptr(llama_model*, FILE*) {
  return refused(nullptr);
}

int32_t llama_set_adapter_cvec(llama_context*, const float* vector, size_t, int32_t, int32_t,
                               int32_t) {
  return vector == nullptr ? 0 : refused(-1);
}

void llama_memory_seq_div(llama_memory_i* memory, llama_seq_id, llama_pos, llama_pos, int divisor) {
  if (memory != nullptr && divisor != 1) refuse();
}

bool llama_batch_ext_set_embd_state(llama_batch_ext*, int32_t, llama_embd) {
  return refused(false);
}

int32_t llama_batch_ext_add_embd_row(llama_batch_ext*, llama_seq_id, int32_t) {
  return refused(-2);
}

bool llama_batch_ext_set_embd_state_row(llama_batch_ext*, int32_t, int32_t) {
  return refused(false);
}

bool llama_supports_embd_row(const llama_context*) { return false; }

void llama_set_embeddings_nextn(llama_context*, bool is_on, bool) {
  if (is_on) refuse();
}

void llama_set_nextn_layer_offset(llama_context*, int32_t offset) {
  if (offset != 0) refuse();
}

float* llama_get_embeddings_nextn(llama_context*) { return refused(nullptr); }

float* llama_get_embeddings_nextn_ith(llama_context*, int32_t) { return refused(nullptr); }

bool llama_set_embeddings_nextn_dev(llama_context*, bool is_on) { return is_on && refused(false); }

bool llama_get_embeddings_nextn_rows(llama_context*, int64_t, int64_t, float*) {
  return refused(false);
}

bool llama_set_embeddings_nextn_rows(llama_context*, int64_t, int64_t, const float*) {
  return refused(false);
}

void llama_set_embeddings_layer_inp(llama_context*, uint32_t, bool is_on) {
  if (is_on) refuse();
}

void llama_set_embeddings_layer_inp_dev(llama_context*, bool is_on) {
  if (is_on) refuse();
}

float* llama_get_embeddings_layer_inp(llama_context*, uint32_t) { return refused(nullptr); }

bool llama_set_ctx_state_src(llama_context*, llama_context*) { return refused(false); }

bool llama_set_sampler(llama_context*, llama_seq_id, llama_sampler* sampler) {
  return sampler == nullptr || refused(false);
}

void llama_opt_init(llama_context*, llama_model*, llama_opt_params) { refuse(); }

void llama_opt_epoch(llama_context*, ggml_opt_dataset*, ggml_opt_result*, ggml_opt_result*, int64_t,
                     ggml_opt_epoch_callback, ggml_opt_epoch_callback) {
  refuse();
}

bool llama_opt_param_filter_all(const ggml_tensor*, void*) { return true; }

// Programs ask these at every token, to learn that the context has no sampler of its own.
llama_token llama_get_sampled_token_ith(llama_context*, int32_t) { return kNoToken; }

float* llama_get_sampled_probs_ith(llama_context*, int32_t) { return nullptr; }

uint32_t llama_get_sampled_probs_count_ith(llama_context*, int32_t) { return 0; }

float* llama_get_sampled_logits_ith(llama_context*, int32_t) { return nullptr; }

uint32_t llama_get_sampled_logits_count_ith(llama_context*, int32_t) { return 0; }

llama_token* llama_get_sampled_candidates_ith(llama_context*, int32_t) { return nullptr; }

uint32_t llama_get_sampled_candidates_count_ith(llama_context*, int32_t) { return 0; }
