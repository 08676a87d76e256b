#pragma once

#include "api/library/model.h"
#include "runtime/steps/batch.h"
#include "runtime/steps/saved_state.h"

namespace puna::api {

// All that is rebuilt when a context's adapters or threads change.
struct ContextState {
  ContextState(RecordedModel own, const ContextOptions& options)
      : recorded(std::move(own)), context(recorded, options) {}

  RecordedModel recorded;
  Context context;
  steps::SequenceMap sequences;
};

class StepContext : public abi::Exclusive {
 public:
  StepContext(std::shared_ptr<const Model> model, const puna_context_options& options);

  const Model& model() const { return *model_; }
  Context& context() { return state_->context; }
  steps::SequenceMap& sequences() { return state_->sequences; }
  steps::Results& results() { return results_; }

  void set_threads(int threads);
  void set_adapters(const std::vector<ScaledAdapter>& adapters);
  void set_abort(puna_abort_callback* callback, void* data);

  void decode(const steps::Batch& batch, Role role);
  std::vector<float> pooled(int sequence);
  void describe(puna_context_info& info);

  // `sequence` is a number, or PUNA_ALL.
  void save(int sequence, Bytes note, const std::function<void(const steps::StateWriter&)>& use);
  // `use` gets the state before it takes the place of the present one.
  void restore(int sequence, Bytes bytes, bool may_go_on,
               const std::function<void(const steps::RestoredState&)>& use);

 private:
  void rebuild(const std::vector<ScaledAdapter>& adapters, const ContextOptions& sizes);
  steps::StateLabel label(int sequence);

  std::shared_ptr<const Model> model_;
  RecordedModel plain_;  // with no adapters
  ContextOptions sizes_;
  bool keeps_windows_;
  std::vector<ScaledAdapter> attached_;
  std::vector<float> scales_;  // of those
  std::unique_ptr<ContextState> state_;
  puna_abort_callback* abort_ = nullptr;
  void* abort_data_ = nullptr;
  steps::Results results_;
  std::vector<int> listed_;
  struct Timing {
    uint64_t tokens = 0;
    double seconds = 0;
  } prompts_, decoding_;
};

}  // namespace puna::api

struct puna_context {
  std::shared_ptr<puna::api::StepContext> state;
};
