// The layouts and values are those of llama.cpp's llama.h and ggml.h, at the version that
// llama-cpp-python 0.3.38 binds. tests/test_abi.py holds them to that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>

struct llama_adapter_lora;
struct llama_batch_ext;
struct llama_context;
struct llama_memory_i;
struct llama_model;
struct llama_sampler;
struct llama_vocab;

// These are only ever pointed to, by what is not supported.
struct ggml_opt_dataset;
struct ggml_opt_result;
struct ggml_tensor;
struct gguf_context;

using llama_token = int32_t;
using llama_pos = int32_t;
using llama_seq_id = int32_t;

inline constexpr llama_token kNoToken = -1;
inline constexpr uint32_t kRandomSeed = UINT32_MAX;

enum ggml_log_level : int32_t { kLogDebug = 1, kLogInfo, kLogWarning, kLogError };
enum ggml_numa_strategy : int32_t { kNoNuma };
enum ggml_type : int32_t { kTypeF16 = 1, kNoType = 44 };
enum llama_attention_type : int32_t { kUsualAttention = -1, kCausal, kNotCausal };
enum llama_dflash_variant : int32_t { kNoDflash = -1 };
enum llama_flash_attn_type : int32_t { kUsualFlashAttention = -1 };
enum llama_ftype : int32_t { kFileQ8 = 7, kFileTypeIsGuessed = 1024 };
enum llama_model_kv_override_type : int32_t { kInteger, kNumber, kFlag, kText };
enum llama_model_meta_key : int32_t {};
enum llama_process_type : int32_t { kEncode, kDecode };
enum llama_load_mode : int32_t { kUsualLoad = -1, kLocked = 2, kMappedAndLocked };
enum llama_pooling_type : int32_t { kUsualPooling = -1, kNoPooling, kMean, kCls, kLast, kRank };
enum llama_rope_scaling_type : int32_t {
  kUsualScaling = -1,
  kNoScaling,
  kLinear,
  kYarn,
  kLongRope
};
enum llama_vocab_type : int32_t {
  kNoVocabulary,
  kSentencePiece,
  kBpe,
  kWordPiece,
  kUnigram,
  kRwkv
};
enum llama_rope_type : int32_t {
  kNoRope = -1,
  kRopeNorm = 0,
  kRopeNeox = 2,
  kRopeMrope = 8,
  kRopeImrope = 40
};
enum llama_token_attr : int32_t {
  kUnknownToken = 1,
  kUnusedToken = 2,
  kNormalToken = 4,
  kControlToken = 8,
  kUserToken = 16,
  kByteToken = 32
};

using ggml_abort_callback = bool (*)(void* data);
using ggml_log_callback = void (*)(ggml_log_level level, const char* text, void* data);
using ggml_opt_epoch_callback = void (*)();
using llama_model_set_tensor_data_t = void (*)(ggml_tensor* tensor, void* data);
using llama_progress_callback = bool (*)(float fraction, void* data);

struct llama_model_kv_override {
  llama_model_kv_override_type tag;
  char key[128];  // an empty one ends the list
  union {
    int64_t val_i64;
    double val_f64;
    bool val_bool;
    char val_str[128];
  };
};

inline constexpr int32_t kNoSplit = 0;
inline constexpr int32_t kSplitByLayer = 1;

struct llama_model_params {
  const void* devices;
  const void* tensor_buft_overrides;
  int32_t n_gpu_layers, split_mode;
  llama_load_mode load_mode;
  int32_t lazy_mode, main_gpu;
  const float* tensor_split;
  llama_progress_callback progress_callback;
  void* progress_callback_user_data;
  const llama_model_kv_override* kv_overrides;
  bool vocab_only, check_tensors, use_extra_bufts, no_host, no_alloc, load_mtp;
};

struct llama_context_params {
  uint32_t n_ctx, n_batch, n_ubatch, n_seq_max, n_rs_seq, n_outputs_max, n_outputs_max_per_seq;
  int32_t n_threads, n_threads_batch, ctx_type;
  llama_rope_scaling_type rope_scaling_type;
  enum llama_pooling_type pooling_type;
  llama_attention_type attention_type;
  llama_flash_attn_type flash_attn_type;
  float rope_freq_base, rope_freq_scale;
  float yarn_ext_factor, yarn_attn_factor, yarn_beta_fast, yarn_beta_slow;
  uint32_t yarn_orig_ctx;
  void (*cb_eval)();
  void* cb_eval_user_data;
  ggml_type type_k, type_v;
  size_t moe_cache_size;
  float moe_cache_cpu_share;
  ggml_abort_callback abort_callback;
  void* abort_callback_data;
  bool embeddings, offload_kqv, no_perf, op_offload, swa_full, kv_unified;
  void* samplers;
  size_t n_samplers;
  llama_context* ctx_other;
};

struct llama_model_tensor_override {
  const char* pattern;  // null ends the list
  ggml_type type;
};

struct llama_model_quantize_params {
  int32_t nthread;
  llama_ftype ftype;
  ggml_type output_tensor_type, token_embedding_type;
  bool allow_requantize, quantize_output_tensor, only_copy, pure, keep_split, dry_run;
  const void* imatrix;
  const llama_model_kv_override* kv_overrides;
  const llama_model_tensor_override* tt_overrides;
  const int32_t* prune_layers;  // -1 ends the list
  size_t max_buf_size;
};

struct llama_batch {
  int32_t n_tokens;
  llama_token* token;
  float* embd;
  llama_pos* pos;
  int32_t* n_seq_id;
  llama_seq_id** seq_id;
  int8_t* logits;
};

struct llama_embd {
  const float* data;
  size_t n_rows, n_embd;
};

struct llama_chat_message {
  const char* role;
  const char* content;
};

struct llama_token_data {
  llama_token id;
  float logit, p;
};

struct llama_token_data_array {
  llama_token_data* data;
  size_t size;
  int64_t selected;  // a place in `data`
  bool sorted;       // by falling logit
};

struct llama_logit_bias {
  llama_token token;
  float bias;
};

struct llama_sampler_i {
  const char* (*name)(const llama_sampler*);
  void (*accept)(llama_sampler*, llama_token);
  void (*apply)(llama_sampler*, llama_token_data_array*);
  void (*reset)(llama_sampler*);
  llama_sampler* (*clone)(const llama_sampler*);
  void (*free)(llama_sampler*);
  void *backend_init, *backend_accept, *backend_apply, *backend_set_input, *backend_reset;
  void (*copy_state)(const llama_sampler* from, llama_sampler* to);
};

struct llama_sampler {
  llama_sampler_i* iface;
  void* ctx;
};

struct llama_sampler_chain_params {
  bool no_perf;
};

struct llama_perf_context_data {
  double t_start_ms, t_load_ms, t_p_eval_ms, t_eval_ms;
  int32_t n_p_eval, n_eval, n_reused, n_reallocs_same, n_reallocs_diff;
};

struct llama_perf_sampler_data {
  double t_sample_ms;
  int32_t n_sample;
};

struct llama_opt_params {
  uint32_t n_ctx_train;
  void *param_filter, *param_filter_ud, *get_opt_pars, *get_opt_pars_ud;
  int32_t optimizer_type;
};
