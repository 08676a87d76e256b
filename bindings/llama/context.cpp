#include "context.h"

#include <algorithm>

#include "type_names.h"

using namespace puna::llama;

namespace {

constexpr uint32_t kLargestContext = 1 << 28;
constexpr uint32_t kLargestStep = 1 << 16;
// With no pooling, any name will do, since only the rows are read.
constexpr std::array kPoolingNames = {"last", "mean", "cls", "last", "rank"};

// Programs size their own buffers by llama.cpp's rounding.
uint32_t rounded_up(uint32_t tokens) { return (tokens + 255) / 256 * 256; }

void refuse_unsupported(const llama_context_params& params) {
  if (params.ctx_type != 0) fail("ctx_type {} is not supported", params.ctx_type);
  if (params.cb_eval != nullptr) fail("cb_eval is not supported");
  if (params.samplers != nullptr && params.n_samplers > 0)
    fail("samplers in a context are not supported; use llama_sampler_sample");
}

// Clamps the context size to a model's table of learned positions. llama.cpp allows a larger size,
// and fails only when a text passes the table.
int32_t usable_size(const LoadedModel& model, int32_t asked) {
  if (asked <= model.info.context_length) return asked;
  const puna_context_options options{.size = sizeof options, .context_size = asked};
  puna_memory needs{sizeof needs};
  const bool is_refused = puna_model_estimate(model.handle.get(), &options, &needs) == PUNA_ERROR;
  return is_refused ? model.info.context_length : asked;
}

int32_t ask_to_abort(void* data) {
  const auto& params = *static_cast<const llama_context_params*>(data);
  return params.abort_callback(params.abort_callback_data) ? 1 : 0;
}

void copy_cache(puna_context* from, puna_context* to) {
  puna_context_info info{sizeof info};
  check(puna_context_get_info(from, &info));
  if (info.sequence_count == 0) return;
  size_t size = 0;
  check(puna_state_save(from, PUNA_ALL, nullptr, 0, &size));
  std::vector<char> state(size);
  check(puna_state_save(from, PUNA_ALL, state.data(), size, &size));
  check(puna_state_restore(to, PUNA_ALL, state.data(), size, nullptr));
}

}  // namespace

llama_context::llama_context(std::shared_ptr<llama_model> owner, const llama_context_params& given)
    : model(std::move(owner)), params(given) {
  refuse_unsupported(params);
  loaded = model->with(overrides_for(params, *model));
  is_causal = !loaded->has(PUNA_MODEL_BIDIRECTIONAL);
  if (loaded->has_weights && params.attention_type != kUsualAttention &&
      is_causal != (params.attention_type == kCausal))
    fail("this attention_type is not supported for this model");
  settle_sizes();
  settle_pooling();
  active_ = next_output();
  if (loaded->has_weights) contexts_[active_] = create(active_);
  timings.t_start_ms = model->start_ms;
  timings.t_load_ms = model->load_ms;
}

void llama_context::settle_sizes() {
  if (params.n_ctx == 0) params.n_ctx = llama_model_n_ctx_train(model.get());
  if (params.n_ctx == 0 || params.n_ctx > kLargestContext)
    fail("n_ctx is {}, not between 1 and {}", params.n_ctx, kLargestContext);
  params.n_seq_max = std::max(params.n_seq_max, 1U);
  if (params.n_seq_max > llama_max_parallel_sequences())
    fail("n_seq_max is {}, over the limit of {}", params.n_seq_max, llama_max_parallel_sequences());
  if (params.n_batch == 0) fail("n_batch is 0");
  if (is_causal) params.n_batch = std::min(params.n_batch, params.n_ctx);
  params.n_ubatch =
      params.n_ubatch == 0 ? params.n_batch : std::min(params.n_batch, params.n_ubatch);
  const uint32_t shares = params.kv_unified ? 1 : params.n_seq_max;
  sequence_size = rounded_up(rounded_up(params.n_ctx) / shares);
  params.n_ctx = sequence_size * shares;
}

void llama_context::settle_pooling() {
  const bool is_own = params.pooling_type == kUsualPooling;
  const int type = is_own ? std::max(loaded->size("pooling_type", 0), 0) : params.pooling_type;
  if (type < kNoPooling || type > kRank) fail("there is no pooling_type {}", type);
  params.pooling_type = static_cast<enum llama_pooling_type>(type);
  if (!is_own || type == kNoPooling) pooling_name_ = kPoolingNames[type];
}

// One pool serves prefill and decode. Threads beyond the usable CPUs would only wait.
int llama_context::threads() const {
  return std::clamp(std::max(params.n_threads, params.n_threads_batch), 0, this_system().threads);
}

llama_context::Output llama_context::next_output() const {
  if (loaded->has(PUNA_MODEL_BIDIRECTIONAL)) return kEmbeddings;
  if (!params.embeddings) return kLogits;
  return params.pooling_type == kNoPooling ? preferred_ : kEmbeddings;
}

std::shared_ptr<puna_context> llama_context::create(Output output) const {
  const bool reads_whole_texts = loaded->has(PUNA_MODEL_BIDIRECTIONAL | PUNA_MODEL_ENCODER);
  const bool has_cache = loaded->has(PUNA_MODEL_ATTENDS) && !loaded->has(PUNA_MODEL_BIDIRECTIONAL);
  const puna_context_options options{
      .size = sizeof options,
      .threads = threads(),
      .context_size = usable_size(*loaded, int32_t(sequence_size)),
      .batch_size = reads_whole_texts ? 0 : int32_t(std::min(params.n_ubatch, kLargestStep)),
      .output = output == kLogits ? PUNA_OUTPUT_LOGITS : PUNA_OUTPUT_EMBEDDINGS,
      .pooling = output == kLogits ? nullptr : pooling_name_,
      .key_type = has_cache ? name_of(params.type_k) : nullptr,
      .value_type = has_cache ? name_of(params.type_v) : nullptr,
      .keeps_windows = params.swa_full ? 1 : 0};
  return made(puna_context_free, puna_context_create, loaded->handle.get(), &options);
}

puna_context* llama_context::cache() const {
  if (!contexts_[active_]) fail("the model was loaded without its weights");
  return contexts_[active_].get();
}

puna_context* llama_context::cache_to_edit() {
  last_batch_.reset();
  return cache();
}

puna_sequence_info llama_context::sequence(llama_seq_id id) const {
  puna_sequence_info info{sizeof info};
  check(puna_sequence_get_info(cache(), id, &info));
  return info;
}

void llama_context::check_sequence(llama_seq_id id) const {
  if (id < 0 || uint32_t(id) >= params.n_seq_max)
    fail("there is no sequence {}, since n_seq_max is {}", id, params.n_seq_max);
}

void llama_context::run_on(Output output, const std::function<void(puna_context*)>& compute) {
  puna_context* from = cache();
  if (!contexts_[output]) contexts_[output] = create(output);
  puna_context* to = contexts_[output].get();
  check(puna_context_set_threads(to, threads()));
  check(puna_context_set_abort(to, params.abort_callback != nullptr ? ask_to_abort : nullptr,
                               &params));
  if (to == from) return compute(to);
  try {
    adapters_.apply_to(to);
    copy_cache(from, to);
    compute(to);
  } catch (...) {
    puna_sequence_keep(to, PUNA_ALL);
    throw;
  }
  puna_sequence_keep(from, PUNA_ALL);
  active_ = output;
}

void llama_context::process(Batch batch, llama_process_type type) {
  const bool is_bidirectional = loaded->has(PUNA_MODEL_BIDIRECTIONAL);
  const bool has_encoder = loaded->has(PUNA_MODEL_ENCODER);
  if (is_causal == is_bidirectional)
    fail("llama_set_causal_attn is not supported; give attention_type to a new context");
  if (type == kEncode && !has_encoder && !is_bidirectional) fail("this model has no encoder");
  if (type == kDecode && has_encoder && params.embeddings)
    fail("with embeddings on, this model can only encode");
  for (const llama_seq_id id : batch.sequences) check_sequence(id);
  if (params.embeddings) std::ranges::fill(batch.wanted, 1);

  const double start_ms = milliseconds();
  const Output output = next_output();
  const bool feeds_decoder = type == kEncode && output == kLogits;
  const puna_batch view = batch.view();
  run_on(output, [&](puna_context* context) {
    check(feeds_decoder ? puna_encode(context, &view) : puna_decode(context, &view));
  });
  (view.rows == 1 ? timings.t_eval_ms : timings.t_p_eval_ms) += milliseconds() - start_ms;
  int32_t& count = view.rows == 1 ? timings.n_eval : timings.n_p_eval;
  count = int32_t(std::min<size_t>(count + view.rows, INT32_MAX));

  has_results_ = {output == kLogits, output == kEmbeddings};
  pooled_.clear();
  offers_both_ =
      params.embeddings && params.pooling_type == kNoPooling && !is_bidirectional && !has_encoder;
  last_batch_ = offers_both_ ? std::optional(std::move(batch)) : std::nullopt;
}

void llama_context::run_again_for(Output output) {
  preferred_ = output;
  if (!last_batch_)
    fail("ask for both logits and embeddings before the cache or the adapters change");
  std::map<llama_seq_id, size_t> rows;
  for (const llama_seq_id id : last_batch_->sequences) ++rows[id];
  run_on(output, [&](puna_context* context) {
    for (const auto& [id, count] : rows) {
      const puna_sequence_info held = sequence(id);
      check(puna_sequence_remove(context, id, held.positions[held.count - count], INT32_MAX));
    }
    const puna_batch view = last_batch_->view();
    check(puna_decode(context, &view));
  });
  has_results_[output] = true;
}

puna_results llama_context::results(Output output) {
  if (!has_results_[output] && offers_both_) run_again_for(output);
  puna_results found{sizeof found};
  if (has_results_[output]) check(puna_get_results(contexts_[output].get(), &found));
  return found;
}

float* llama_context::row(Output output, int32_t index) {
  const puna_results all = results(output);
  const std::span<const int32_t> rows(all.batch_rows, all.rows);
  const int64_t place =
      index < 0 ? std::ssize(rows) + index : std::ranges::lower_bound(rows, index) - rows.begin();
  if (place < 0 || place >= std::ssize(rows) || (index >= 0 && rows[place] != index))
    fail("the last batch gave no {} for row {}", output == kLogits ? "logits" : "embedding", index);
  return all.values + place * all.width;
}

float* llama_context::pooled(llama_seq_id id) {
  if (params.pooling_type == kNoPooling || !has_results_[kEmbeddings]) return nullptr;
  if (!pooled_.contains(id)) {
    Buffer floats;
    check(puna_get_pooled(contexts_[kEmbeddings].get(), id, &floats));
    std::vector<float> values(floats.as<float>().begin(), floats.as<float>().end());
    // llama-cpp-python reads a whole embedding's width, even of scores.
    values.resize(std::max<size_t>(values.size(), loaded->info.embedding_width));
    pooled_.emplace(id, std::move(values));
  }
  return pooled_.at(id).data();
}

void llama_context::set_embeddings(bool gives_them) {
  if (gives_them && !params.embeddings) preferred_ = kEmbeddings;
  params.embeddings = gives_them;
}

void llama_context::Adapters::apply_to(puna_context* context) const {
  std::vector<const puna_adapter*> all;
  for (const auto& handle : handles) all.push_back(handle.get());
  check(puna_context_set_adapters(context, all.data(), scales.data(), all.size()));
}

void llama_context::set_adapters(std::span<llama_adapter_lora* const> chosen,
                                 std::span<const float> scales) {
  Adapters next;
  for (size_t i = 0; i < chosen.size(); ++i) {
    const llama_adapter_lora& adapter = required(chosen[i], "an adapter");
    if (&adapter.model != model.get()) fail("adapter {} was loaded for another model", i);
    if (scales[i] == 0) continue;
    next.handles.push_back(adapter.handle_for(*loaded));
    next.scales.push_back(scales[i]);
  }
  next.apply_to(cache_to_edit());
  adapters_ = std::move(next);
}
