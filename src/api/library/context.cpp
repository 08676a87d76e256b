#include "api/library/context.h"

#include "api/library/log.h"
#include "base/clock.h"
#include "runtime/context/pooling.h"
#include "runtime/placement/placement.h"

namespace puna::api {

StepContext::StepContext(std::shared_ptr<const Model> model, const puna_context_options& options)
    : model_(std::move(model)),
      plain_(model_->open(options).recorded),
      sizes_(model_->sizes(options)),
      keeps_windows_(options.keeps_windows != 0) {
  model_->weights();
  set_adapters(
      read_adapters(*model_, options.adapters, options.adapter_scales, options.adapter_count));
  if (const int fits = context().footprint().longest_sequence(context().pages().limit());
      fits < options.context_size) {
    const bool is_gpu = is_bound_by_gpu(context().budget());
    warn(fmt::format(
        "The {} leaves room for {} of the {} tokens of context. Load the model with {}.",
        is_gpu ? "GPU" : "memory limit", fits, options.context_size,
        is_gpu ? "fewer gpu_layers" : "more memory, or with its weights mapped"));
  }
}

void StepContext::rebuild(const std::vector<ScaledAdapter>& adapters, const ContextOptions& sizes) {
  RecordedModel recorded = plain_;
  attach(adapters, recorded);
  auto rebuilt = std::make_unique<ContextState>(std::move(recorded), sizes);
  if (state_) {
    const steps::StateWriter writer(context(), sequences(), {});
    std::vector<uint8_t> state;
    state.reserve(writer.size());
    writer.write([&](Bytes bytes) { state.insert(state.end(), bytes.begin(), bytes.end()); });
    rebuilt->sequences = steps::read_state(rebuilt->context, state, {}).sequences;
  }
  attached_ = std::vector(adapters);
  sizes_ = sizes;
  state_ = std::move(rebuilt);
}

void StepContext::set_threads(int threads) {
  ContextOptions sizes = sizes_;
  sizes.threads = model_->sizes({.threads = threads}).threads;
  if (sizes.threads != sizes_.threads) rebuild(attached_, sizes);
}

// Terms add up in the plan's order. So where it has these in the same order, only scales change.
void StepContext::set_adapters(const std::vector<ScaledAdapter>& adapters) {
  std::vector<float> scales;
  auto next = adapters.begin();
  for (const ScaledAdapter& own : attached_) {
    scales.push_back(next != adapters.end() && next->loaded == own.loaded ? (next++)->scale : 0);
  }
  if (!state_ || next != adapters.end()) {
    scales.clear();
    for (const ScaledAdapter& adapter : adapters) scales.push_back(adapter.scale);
    rebuild(adapters, sizes_);
  }
  scales_ = std::move(scales);
}

void StepContext::set_abort(puna_abort_callback* callback, void* data) {
  abort_ = callback;
  abort_data_ = data;
}

void StepContext::decode(const steps::Batch& batch, Role role) {
  const Clock::time_point start = Clock::now();
  results_ = steps::decode_batch(
      context(), sequences(), batch,
      {role, scales_, keeps_windows_, [this] { abi::call_back(abort_, abort_data_); }});
  Timing& timing = batch.rows <= results_.by_sequence.size() ? decoding_ : prompts_;
  timing.tokens += batch.rows;
  timing.seconds += seconds_since(start);
}

std::vector<float> StepContext::pooled(int sequence) {
  if (plain_.purpose != Purpose::embedding)
    fail("this context gives logits; make one with PUNA_OUTPUT_EMBEDDINGS");
  const auto found = results_.by_sequence.find(sequence);
  if (found == results_.by_sequence.end())
    fail("sequence {} had no rows in the last batch", sequence);
  if (!found->second.is_whole_text && !pools_only_last(plain_)) {
    fail("sequence {} began before the last batch, but its pooling needs all its rows", sequence);
  }
  if (!found->second.owns_rows)
    fail("sequence {} shares rows whose results are those of another text", sequence);
  const size_t width = plain_.plan.result_width();
  std::vector<std::span<const float>> rows;
  for (const int row : found->second.rows) rows.emplace_back(&results_.values[row * width], width);
  return pool_text(context(), rows, scales_);
}

void StepContext::describe(puna_context_info& info) {
  listed_.clear();
  for (const auto& [id, held] : sequences()) listed_.push_back(id);
  info.threads = sizes_.threads;
  info.context_size = context().context_size();
  info.batch_size = context().footprint().batch_size;
  info.output = plain_.purpose == Purpose::embedding ? PUNA_OUTPUT_EMBEDDINGS : PUNA_OUTPUT_LOGITS;
  if (!plain_.recipe.poolings.empty())
    info.pooling = pooling_name(plain_.recipe.poolings[0]).data();
  info.sequences = listed_.data();
  info.sequence_count = listed_.size();
  info.cache_bytes = context().pages().held_bytes();
  info.cache_limit = context().pages().limit();
  info.prompt_tokens = prompts_.tokens;
  info.prompt_seconds = prompts_.seconds;
  info.decoded_tokens = decoding_.tokens;
  info.decode_seconds = decoding_.seconds;
}

steps::StateLabel StepContext::label(int sequence) {
  abi::in_range(sequence, PUNA_ALL, INT32_MAX, "sequence");
  return {steps::state_fingerprint(model_->digest(context().pool()), context().plan(), scales_),
          sequence != PUNA_ALL};
}

void StepContext::save(int sequence, Bytes note,
                       const std::function<void(const steps::StateWriter&)>& use) {
  steps::SequenceMap one;
  if (sequences().contains(sequence)) one.emplace(0, sequences().at(sequence));
  use(steps::StateWriter(context(), sequence == PUNA_ALL ? sequences() : one, label(sequence),
                         note));
}

void StepContext::restore(int sequence, Bytes bytes, bool may_go_on,
                          const std::function<void(const steps::RestoredState&)>& use) {
  steps::RestoredState state = steps::read_state(context(), bytes, label(sequence), may_go_on);
  use(state);
  if (sequence == PUNA_ALL) return sequences().swap(state.sequences);
  sequences().erase(sequence);
  if (state.sequences.empty()) return;
  auto held = state.sequences.extract(state.sequences.begin());
  held.key() = sequence;
  sequences().insert(std::move(held));
}

}  // namespace puna::api
