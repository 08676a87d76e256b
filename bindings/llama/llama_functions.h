// The functions of llama.cpp that llama-cpp-python 0.3.38 binds, with the names and signatures of
// its llama.h. Include llama_types.h first, or that header to check these against it.
#pragma once

#pragma GCC visibility push(default)
// LLAMA_GETTER names every parameter `handle`.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

// System and logging
void llama_log_set(ggml_log_callback callback, void* data);
void llama_log_get(ggml_log_callback* callback, void** data);
int64_t llama_time_us();
const char* llama_version();
void llama_backend_init();
void llama_backend_free();
void llama_numa_init(ggml_numa_strategy strategy);
size_t llama_max_devices();
size_t llama_max_parallel_sequences();
size_t llama_max_tensor_buft_overrides();
bool llama_supports_mmap();
bool llama_supports_mlock();
bool llama_supports_gpu_offload();
bool llama_supports_rpc();
const char* llama_print_system_info();
const char* llama_flash_attn_type_name(llama_flash_attn_type type);
const char* llama_load_mode_name(llama_load_mode mode);
llama_load_mode llama_load_mode_from_str(const char* name);
const char* llama_model_meta_key_str(llama_model_meta_key key);
int32_t llama_split_path(char* buffer, size_t capacity, const char* prefix, int32_t index,
                         int32_t count);
int32_t llama_split_prefix(char* buffer, size_t capacity, const char* path, int32_t index,
                           int32_t count);
const char* llama_ftype_name(llama_ftype type);

// Models
llama_model_params llama_model_default_params();
llama_model* llama_model_load_from_file(const char* path, llama_model_params params);
llama_model* llama_model_load_from_splits(const char** paths, size_t count,
                                          llama_model_params params);
void llama_model_free(llama_model* model);
const llama_vocab* llama_model_get_vocab(const llama_model* model);
int32_t llama_model_n_ctx_train(const llama_model* model);
int32_t llama_model_n_embd(const llama_model* model);
int32_t llama_model_n_embd_inp(const llama_model* model);
int32_t llama_model_n_embd_out(const llama_model* model);
int32_t llama_model_n_layer(const llama_model* model);
int32_t llama_model_n_layer_nextn(const llama_model* model);
int32_t llama_model_n_head(const llama_model* model);
int32_t llama_model_n_head_kv(const llama_model* model);
int32_t llama_model_n_swa(const llama_model* model);
uint64_t llama_model_size(const llama_model* model);
uint64_t llama_model_n_params(const llama_model* model);
llama_rope_type llama_model_rope_type(const llama_model* model);
float llama_model_rope_freq_scale_train(const llama_model* model);
uint32_t llama_model_n_cls_out(const llama_model* model);
const char* llama_model_cls_label(const llama_model* model, uint32_t index);
bool llama_model_has_encoder(const llama_model* model);
bool llama_model_has_decoder(const llama_model* model);
llama_token llama_model_decoder_start_token(const llama_model* model);
bool llama_model_is_recurrent(const llama_model* model);
bool llama_model_is_hybrid(const llama_model* model);
llama_ftype llama_model_ftype(const llama_model* model);
int32_t llama_model_desc(const llama_model* model, char* buffer, size_t capacity);
const char* llama_model_chat_template(const llama_model* model, const char* name);
int32_t llama_model_meta_count(const llama_model* model);
int32_t llama_model_meta_val_str(const llama_model* model, const char* key, char* buffer,
                                 size_t capacity);
int32_t llama_model_meta_key_by_index(const llama_model* model, int32_t index, char* buffer,
                                      size_t capacity);
int32_t llama_model_meta_val_str_by_index(const llama_model* model, int32_t index, char* buffer,
                                          size_t capacity);
int32_t llama_model_meta_arr_n(const llama_model* model, const char* key);
const char* llama_model_meta_arr_str(const llama_model* model, const char* key, int32_t index);
bool llama_model_is_diffusion(const llama_model* model);
llama_dflash_variant llama_model_dflash_variant(const llama_model* model);
int32_t llama_model_dflash_selector_top_k(const llama_model* model);
const int32_t* llama_model_target_layer_ids(const llama_model* model);
uint32_t llama_model_target_layer_ids_n(const llama_model* model);

// Vocabularies and chats
enum llama_vocab_type llama_vocab_type(const llama_vocab* vocabulary);
int32_t llama_vocab_n_tokens(const llama_vocab* vocabulary);
const char* llama_vocab_get_text(const llama_vocab* vocabulary, llama_token token);
float llama_vocab_get_score(const llama_vocab* vocabulary, llama_token token);
llama_token_attr llama_vocab_get_attr(const llama_vocab* vocabulary, llama_token token);
bool llama_vocab_is_control(const llama_vocab* vocabulary, llama_token token);
bool llama_vocab_is_eog(const llama_vocab* vocabulary, llama_token token);
llama_token llama_vocab_bos(const llama_vocab* vocabulary);
llama_token llama_vocab_eos(const llama_vocab* vocabulary);
llama_token llama_vocab_eot(const llama_vocab* vocabulary);
llama_token llama_vocab_sep(const llama_vocab* vocabulary);
llama_token llama_vocab_nl(const llama_vocab* vocabulary);
llama_token llama_vocab_pad(const llama_vocab* vocabulary);
llama_token llama_vocab_mask(const llama_vocab* vocabulary);
llama_token llama_vocab_fim_pre(const llama_vocab* vocabulary);
llama_token llama_vocab_fim_suf(const llama_vocab* vocabulary);
llama_token llama_vocab_fim_mid(const llama_vocab* vocabulary);
llama_token llama_vocab_fim_pad(const llama_vocab* vocabulary);
llama_token llama_vocab_fim_rep(const llama_vocab* vocabulary);
llama_token llama_vocab_fim_sep(const llama_vocab* vocabulary);
bool llama_vocab_get_add_bos(const llama_vocab* vocabulary);
bool llama_vocab_get_add_eos(const llama_vocab* vocabulary);
bool llama_vocab_get_add_sep(const llama_vocab* vocabulary);
const llama_token* llama_vocab_get_suppress_tokens(const llama_vocab* vocabulary, int32_t* count);
int32_t llama_tokenize(const llama_vocab* vocabulary, const char* text, int32_t size,
                       llama_token* tokens, int32_t capacity, bool adds_ends, bool special);
int32_t llama_token_to_piece(const llama_vocab* vocabulary, llama_token token, char* buffer,
                             int32_t capacity, int32_t spaces_to_strip, bool special);
int32_t llama_detokenize(const llama_vocab* vocabulary, const llama_token* tokens, int32_t count,
                         char* buffer, int32_t capacity, bool removes_ends, bool special);
int32_t llama_chat_apply_template(const char* name_or_source, const llama_chat_message* messages,
                                  size_t count, bool begins_reply, char* buffer, int32_t capacity);
int32_t llama_chat_builtin_templates(const char** names, size_t capacity);

// Adapters and quantizing
llama_adapter_lora* llama_adapter_lora_init(llama_model* model, const char* path);
void llama_adapter_lora_free(llama_adapter_lora* adapter);
int32_t llama_adapter_meta_count(const llama_adapter_lora* adapter);
int32_t llama_adapter_meta_val_str(const llama_adapter_lora* adapter, const char* key, char* buffer,
                                   size_t capacity);
int32_t llama_adapter_meta_key_by_index(const llama_adapter_lora* adapter, int32_t index,
                                        char* buffer, size_t capacity);
int32_t llama_adapter_meta_val_str_by_index(const llama_adapter_lora* adapter, int32_t index,
                                            char* buffer, size_t capacity);
uint64_t llama_adapter_get_alora_n_invocation_tokens(const llama_adapter_lora* adapter);
const llama_token* llama_adapter_get_alora_invocation_tokens(const llama_adapter_lora* adapter);
llama_model_quantize_params llama_model_quantize_default_params();
uint32_t llama_model_quantize(const char* source, const char* output,
                              const llama_model_quantize_params* params);

// Contexts
llama_context_params llama_context_default_params();
llama_context* llama_init_from_model(llama_model* model, llama_context_params params);
void llama_free(llama_context* context);
uint32_t llama_n_ctx(const llama_context* context);
uint32_t llama_n_batch(const llama_context* context);
uint32_t llama_n_ubatch(const llama_context* context);
uint32_t llama_n_seq_max(const llama_context* context);
uint32_t llama_n_ctx_seq(const llama_context* context);
uint32_t llama_n_rs_seq(const llama_context* context);
llama_context* llama_get_ctx_other(llama_context* context);
const llama_model* llama_get_model(const llama_context* context);
enum llama_pooling_type llama_pooling_type(const llama_context* context);
int32_t llama_n_threads(llama_context* context);
int32_t llama_n_threads_batch(llama_context* context);
void llama_set_n_threads(llama_context* context, int32_t for_one_token, int32_t for_batches);
void llama_set_embeddings(llama_context* context, bool gives_them);
bool llama_get_causal_attn(const llama_context* context);
void llama_set_causal_attn(llama_context* context, bool is_causal);
void llama_set_abort_callback(llama_context* context, ggml_abort_callback callback, void* data);
void llama_synchronize(llama_context* context);
int32_t llama_set_adapters_lora(llama_context* context, llama_adapter_lora** adapters, size_t count,
                                float* scales);
float* llama_get_logits(llama_context* context);
float* llama_get_logits_ith(llama_context* context, int32_t index);
float* llama_get_embeddings(llama_context* context);
float* llama_get_embeddings_ith(llama_context* context, int32_t index);
float* llama_get_embeddings_seq(llama_context* context, llama_seq_id sequence);
llama_perf_context_data llama_perf_context(const llama_context* context);
void llama_perf_context_print(const llama_context* context);
void llama_perf_context_reset(llama_context* context);

// Batches
llama_batch llama_batch_get_one(llama_token* tokens, int32_t count);
llama_batch llama_batch_init(int32_t rows, int32_t width, int32_t sequences);
void llama_batch_free(llama_batch batch);
int32_t llama_encode(llama_context* context, llama_batch batch);
int32_t llama_decode(llama_context* context, llama_batch batch);
int32_t llama_process(llama_context* context, llama_process_type type, llama_batch_ext* batch);
llama_batch_ext* llama_batch_ext_init(llama_context* context);
void llama_batch_ext_free(llama_batch_ext* batch);
void llama_batch_ext_clear(llama_batch_ext* batch);
int32_t llama_batch_ext_add(llama_batch_ext* batch, llama_seq_id sequence);
int32_t llama_batch_ext_add_token(llama_batch_ext* batch, llama_seq_id sequence, llama_token token);
int32_t llama_batch_ext_add_embd(llama_batch_ext* batch, llama_seq_id sequence,
                                 llama_embd embedding);
bool llama_batch_ext_add_seq(llama_batch_ext* batch, int32_t index, llama_seq_id sequence);
bool llama_batch_ext_set_embd_token(llama_batch_ext* batch, int32_t index, llama_embd embedding);
bool llama_batch_ext_set_pos(llama_batch_ext* batch, int32_t index, const llama_pos* position);
bool llama_batch_ext_set_output_logits(llama_batch_ext* batch, int32_t index, bool is_wanted);
bool llama_batch_ext_set_output_embd(llama_batch_ext* batch, int32_t index, bool is_wanted);

// The cache, and saved state
llama_memory_i* llama_get_memory(const llama_context* context);
void llama_memory_clear(llama_memory_i* memory, bool wipes_data);
bool llama_memory_seq_rm(llama_memory_i* memory, llama_seq_id sequence, llama_pos first,
                         llama_pos last);
void llama_memory_seq_cp(llama_memory_i* memory, llama_seq_id from, llama_seq_id to,
                         llama_pos first, llama_pos last);
void llama_memory_seq_keep(llama_memory_i* memory, llama_seq_id sequence);
void llama_memory_seq_add(llama_memory_i* memory, llama_seq_id sequence, llama_pos first,
                          llama_pos last, llama_pos delta);
llama_pos llama_memory_seq_pos_min(llama_memory_i* memory, llama_seq_id sequence);
llama_pos llama_memory_seq_pos_max(llama_memory_i* memory, llama_seq_id sequence);
bool llama_memory_can_shift(llama_memory_i* memory);
size_t llama_state_get_size(llama_context* context);
size_t llama_state_get_data(llama_context* context, uint8_t* buffer, size_t capacity);
size_t llama_state_set_data(llama_context* context, const uint8_t* state, size_t size);
bool llama_state_save_file(llama_context* context, const char* path, const llama_token* tokens,
                           size_t count);
bool llama_state_load_file(llama_context* context, const char* path, llama_token* tokens,
                           size_t capacity, size_t* count);
size_t llama_state_seq_get_size_ext(llama_context* context, llama_seq_id sequence, uint32_t flags);
size_t llama_state_seq_get_data_ext(llama_context* context, uint8_t* buffer, size_t capacity,
                                    llama_seq_id sequence, uint32_t flags);
size_t llama_state_seq_set_data_ext(llama_context* context, const uint8_t* state, size_t size,
                                    llama_seq_id sequence, uint32_t flags);
size_t llama_state_seq_get_size(llama_context* context, llama_seq_id sequence);
size_t llama_state_seq_get_data(llama_context* context, uint8_t* buffer, size_t capacity,
                                llama_seq_id sequence);
size_t llama_state_seq_set_data(llama_context* context, const uint8_t* state, size_t size,
                                llama_seq_id sequence);
size_t llama_state_seq_save_file(llama_context* context, const char* path, llama_seq_id sequence,
                                 const llama_token* tokens, size_t count);
size_t llama_state_seq_load_file(llama_context* context, const char* path, llama_seq_id sequence,
                                 llama_token* tokens, size_t capacity, size_t* count);

// Samplers
llama_sampler* llama_sampler_init(llama_sampler_i* interface, void* state);
void llama_sampler_free(llama_sampler* sampler);
const char* llama_sampler_name(const llama_sampler* sampler);
void llama_sampler_accept(llama_sampler* sampler, llama_token token);
void llama_sampler_apply(llama_sampler* sampler, llama_token_data_array* candidates);
void llama_sampler_reset(llama_sampler* sampler);
llama_sampler* llama_sampler_clone(const llama_sampler* sampler);
void llama_sampler_copy(const llama_sampler* from, llama_sampler* to);
uint32_t llama_sampler_get_seed(const llama_sampler* sampler);
llama_token llama_sampler_sample(llama_sampler* sampler, llama_context* context, int32_t index);
llama_sampler_chain_params llama_sampler_chain_default_params();
llama_sampler* llama_sampler_chain_init(llama_sampler_chain_params params);
void llama_sampler_chain_add(llama_sampler* chain, llama_sampler* sampler);
llama_sampler* llama_sampler_chain_get(llama_sampler* chain, int32_t index);
int32_t llama_sampler_chain_n(const llama_sampler* chain);
llama_sampler* llama_sampler_chain_remove(llama_sampler* chain, int32_t index);
llama_perf_sampler_data llama_perf_sampler(const llama_sampler* chain);
void llama_perf_sampler_print(const llama_sampler* chain);
void llama_perf_sampler_reset(llama_sampler* chain);
llama_sampler* llama_sampler_init_top_k(int32_t count);
llama_sampler* llama_sampler_init_top_p(float mass, size_t least);
llama_sampler* llama_sampler_init_min_p(float ratio, size_t least);
llama_sampler* llama_sampler_init_typical(float mass, size_t least);
llama_sampler* llama_sampler_init_temp(float temperature);
llama_sampler* llama_sampler_init_temp_ext(float temperature, float range, float exponent);
llama_sampler* llama_sampler_init_top_n_sigma(float deviations);
llama_sampler* llama_sampler_init_xtc(float chance, float threshold, size_t least, uint32_t seed);
llama_sampler* llama_sampler_init_greedy();
llama_sampler* llama_sampler_init_dist(uint32_t seed);
llama_sampler* llama_sampler_init_mirostat(int32_t vocabulary, uint32_t seed, float target,
                                           float rate, int32_t sample);
llama_sampler* llama_sampler_init_mirostat_v2(uint32_t seed, float target, float rate);
llama_sampler* llama_sampler_init_adaptive_p(float target, float decay, uint32_t seed);
llama_sampler* llama_sampler_init_penalties(int32_t vocabulary, int32_t window, float factor,
                                            float per_use, float once);
llama_sampler* llama_sampler_init_dry(const llama_vocab* vocabulary, float multiplier, float base,
                                      int32_t allowed_length, int32_t window, const char** breakers,
                                      size_t count);
llama_sampler* llama_sampler_init_logit_bias(int32_t vocabulary, int32_t count,
                                             const llama_logit_bias* biases);
llama_sampler* llama_sampler_init_infill(const llama_vocab* vocabulary);
llama_sampler* llama_sampler_init_grammar(const llama_vocab* vocabulary, const char* source,
                                          const char* root);
llama_sampler* llama_sampler_init_grammar_lazy_patterns(const llama_vocab* vocabulary,
                                                        const char* source, const char* root,
                                                        const char** patterns, size_t pattern_count,
                                                        const llama_token* tokens,
                                                        size_t token_count);

// Not supported
llama_model* llama_model_load_from_file_ptr(FILE*, llama_model_params);
llama_model* llama_model_init_from_user(gguf_context*, llama_model_set_tensor_data_t, void*,
                                        llama_model_params);
void llama_model_save_to_file(const llama_model*, const char*);
llama_adapter_lora* llama_adapter_lora_init_from_file_ptr(llama_model*, FILE*);
int32_t llama_set_adapter_cvec(llama_context*, const float* vector, size_t, int32_t, int32_t,
                               int32_t);
void llama_memory_seq_div(llama_memory_i* memory, llama_seq_id, llama_pos, llama_pos, int divisor);
bool llama_batch_ext_set_embd_state(llama_batch_ext*, int32_t, llama_embd);
int32_t llama_batch_ext_add_embd_row(llama_batch_ext*, llama_seq_id, int32_t);
bool llama_batch_ext_set_embd_state_row(llama_batch_ext*, int32_t, int32_t);
bool llama_supports_embd_row(const llama_context*);
void llama_set_embeddings_nextn(llama_context*, bool is_on, bool);
void llama_set_nextn_layer_offset(llama_context*, int32_t offset);
float* llama_get_embeddings_nextn(llama_context*);
float* llama_get_embeddings_nextn_ith(llama_context*, int32_t);
bool llama_set_embeddings_nextn_dev(llama_context*, bool is_on);
bool llama_get_embeddings_nextn_rows(llama_context*, int64_t, int64_t, float*);
bool llama_set_embeddings_nextn_rows(llama_context*, int64_t, int64_t, const float*);
void llama_set_embeddings_layer_inp(llama_context*, uint32_t, bool is_on);
void llama_set_embeddings_layer_inp_dev(llama_context*, bool is_on);
float* llama_get_embeddings_layer_inp(llama_context*, uint32_t);
bool llama_set_ctx_state_src(llama_context*, llama_context*);
bool llama_set_sampler(llama_context*, llama_seq_id, llama_sampler* sampler);
void llama_opt_init(llama_context*, llama_model*, llama_opt_params);
void llama_opt_epoch(llama_context*, ggml_opt_dataset*, ggml_opt_result*, ggml_opt_result*, int64_t,
                     ggml_opt_epoch_callback, ggml_opt_epoch_callback);
bool llama_opt_param_filter_all(const ggml_tensor*, void*);
llama_token llama_get_sampled_token_ith(llama_context*, int32_t);
float* llama_get_sampled_probs_ith(llama_context*, int32_t);
uint32_t llama_get_sampled_probs_count_ith(llama_context*, int32_t);
float* llama_get_sampled_logits_ith(llama_context*, int32_t);
uint32_t llama_get_sampled_logits_count_ith(llama_context*, int32_t);
llama_token* llama_get_sampled_candidates_ith(llama_context*, int32_t);
uint32_t llama_get_sampled_candidates_count_ith(llama_context*, int32_t);
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
