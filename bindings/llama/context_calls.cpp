#include <algorithm>

#include "context.h"

using namespace puna::llama;

namespace {

template <class Context>
Context& own(Context* context) {
  return required(context, "the context");
}

void log_speed(const char* stage, double time_ms, int64_t tokens) {
  log(kLogInfo, "llama_perf_context_print",
      fmt::format("{:>11} time = {:10.2f} ms / {:5} tokens ({:8.2f} tokens per second)", stage,
                  time_ms, tokens, time_ms > 0 ? 1000 * double(tokens) / time_ms : 0)
          .c_str());
}

}  // namespace

LLAMA_GETTER(llama_n_ctx, 0, self.params.n_ctx)
LLAMA_GETTER(llama_n_batch, 0, self.params.n_batch)
LLAMA_GETTER(llama_n_ubatch, 0, self.params.n_ubatch)
LLAMA_GETTER(llama_n_seq_max, 0, self.params.n_seq_max)
LLAMA_GETTER(llama_n_ctx_seq, 0, self.sequence_size)
LLAMA_GETTER(llama_get_model, nullptr, self.model.get())
LLAMA_GETTER(llama_pooling_type, kUsualPooling, self.params.pooling_type)
LLAMA_GETTER(llama_n_threads, 0, self.params.n_threads)
LLAMA_GETTER(llama_n_threads_batch, 0, self.params.n_threads_batch)
LLAMA_GETTER(llama_get_causal_attn, false, self.is_causal)
LLAMA_GETTER(llama_get_logits, nullptr, self.results(llama_context::kLogits).values)
LLAMA_GETTER(llama_get_embeddings, nullptr, self.results(llama_context::kEmbeddings).values)

llama_context_params llama_context_default_params() {
  return {.n_ctx = 512,
          .n_batch = 2048,
          .n_ubatch = 512,
          .n_seq_max = 1,
          .n_outputs_max_per_seq = 1,
          .n_threads = 4,
          .n_threads_batch = 4,
          .rope_scaling_type = kUsualScaling,
          .pooling_type = kUsualPooling,
          .attention_type = kUsualAttention,
          .flash_attn_type = kUsualFlashAttention,
          .yarn_ext_factor = -1,
          .yarn_attn_factor = -1,
          .yarn_beta_fast = -1,
          .yarn_beta_slow = -1,
          .type_k = kTypeF16,
          .type_v = kTypeF16,
          .offload_kqv = true,
          .no_perf = true,
          .op_offload = true,
          .swa_full = true};
}

llama_context* llama_init_from_model(llama_model* model, llama_context_params params) {
  return guarded(nullptr, [&] {
    return new llama_context(required(model, "the model").shared_from_this(), params);
  });
}

void llama_free(llama_context* context) { delete context; }

// As in llama.cpp for a model whose recurrent state cannot go back.
uint32_t llama_n_rs_seq(const llama_context* /*context*/) { return 0; }

// llama.cpp pairs contexts only for kinds of draft model that Puna does not load.
llama_context* llama_get_ctx_other(llama_context* /*context*/) { return nullptr; }

void llama_set_n_threads(llama_context* context, int32_t for_one_token, int32_t for_batches) {
  guarded([&] {
    own(context).params.n_threads = for_one_token;
    context->params.n_threads_batch = for_batches;
  });
}

void llama_set_embeddings(llama_context* context, bool gives_them) {
  guarded([&] { own(context).set_embeddings(gives_them); });
}

// It cannot return an error, so after an unsupported change, batches fail until it is undone.
void llama_set_causal_attn(llama_context* context, bool is_causal) {
  guarded([&] {
    own(context).is_causal = is_causal;
    if (is_causal == context->loaded->has(PUNA_MODEL_BIDIRECTIONAL))
      fail("a change is not supported; give attention_type to a new context");
  });
}

void llama_set_abort_callback(llama_context* context, ggml_abort_callback callback, void* data) {
  guarded([&] {
    own(context).params.abort_callback = callback;
    context->params.abort_callback_data = data;
  });
}

// A batch is finished when its call returns.
void llama_synchronize(llama_context* /*context*/) {}

int32_t llama_set_adapters_lora(llama_context* context, llama_adapter_lora** adapters, size_t count,
                                float* scales) {
  return guarded(-1, [&] {
    own(context).set_adapters(array(adapters, int64_t(count), "the list of adapters"),
                              array(scales, int64_t(count), "the list of scales"));
    return 0;
  });
}

float* llama_get_logits_ith(llama_context* context, int32_t index) {
  return guarded(nullptr, [&] { return own(context).row(llama_context::kLogits, index); });
}

float* llama_get_embeddings_ith(llama_context* context, int32_t index) {
  return guarded(nullptr, [&] { return own(context).row(llama_context::kEmbeddings, index); });
}

float* llama_get_embeddings_seq(llama_context* context, llama_seq_id sequence) {
  return guarded(nullptr, [&] { return own(context).pooled(sequence); });
}

llama_perf_context_data llama_perf_context(const llama_context* context) {
  return guarded({}, [&] {
    llama_perf_context_data data = own(context).timings;
    // Callers divide by these.
    data.n_p_eval = std::max(data.n_p_eval, 1);
    data.n_eval = std::max(data.n_eval, 1);
    return data;
  });
}

void llama_perf_context_print(const llama_context* context) {
  guarded([&] {
    const llama_perf_context_data& data = own(context).timings;
    log(kLogInfo, "llama_perf_context_print",
        fmt::format("{:>11} time = {:10.2f} ms", "load", data.t_load_ms).c_str());
    log_speed("prompt eval", data.t_p_eval_ms, data.n_p_eval);
    log_speed("eval", data.t_eval_ms, data.n_eval);
    log_speed("total", milliseconds() - data.t_start_ms, int64_t{data.n_p_eval} + data.n_eval);
  });
}

void llama_perf_context_reset(llama_context* context) {
  guarded([&] { context->timings = {milliseconds(), own(context).timings.t_load_ms}; });
}
