#pragma once

#include <mutex>

#include "api/boundary/boundary.h"
#include "base/thread_pool.h"
#include "runtime/load/open_model.h"
#include "runtime/placement/footprint.h"
#include "text/chat/prompter.h"

namespace puna::api {

inline constexpr int kMostThreads = 1024;

// The state behind a puna_model, which its contexts and engines share. Any thread may use it.
class Model : public std::enable_shared_from_this<Model> {
 public:
  Model(const Path& path, const puna_model_options& options);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  // These three throw if the files have none that Puna can use.
  const Tokenizer& tokenizer() const;
  const Prompter& prompter() const;
  const RecordedModel& recorded() const;
  // A model may have rows past its vocabulary, which stand for no bytes.
  Token highest_token() const;
  int threads() const { return threads_; }
  bool has_tokenizer() const { return tokenizer_.has_value(); }
  bool is_recorded() const { return recorded_.has_value(); }

  // Records a plan for a context or an engine, without the adapters in `options`.
  OpenModel open(const puna_context_options& options, std::string_view draft = {},
                 const std::function<bool(const RecordedModel&)>& has_room_for_mtp_head = {}) const;
  ContextOptions sizes(const puna_context_options& options) const;
  // Throws if the model was loaded without weights.
  const SharedWeights& weights() const;
  void lock_in_memory() const;
  // The digest of the weights, the vocabulary and the overrides. The first call reads them all.
  Digest digest(ThreadPool& threads) const;

 private:
  void load_text_parts(const puna_model_options& options);
  void load_weights(const puna_model_options& options);

  Checkpoint checkpoint_;
  std::string overrides_;
  uint64_t memory_;
  int threads_;
  DeviceChoice devices_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<Prompter> prompter_;
  std::optional<RecordedModel> recorded_;
  std::string tokenizer_problem_;
  std::string plan_problem_;
  std::optional<SharedWeights> weights_;
  mutable std::mutex digest_mutex_;
  mutable std::optional<Digest> digest_;
};

struct LoadedAdapter {
  std::shared_ptr<const Model> model;
  Adapter adapter;
};

struct ScaledAdapter {
  std::shared_ptr<const LoadedAdapter> loaded;
  float scale;
};
// Throws unless the adapters were loaded for `model`.
std::vector<ScaledAdapter> read_adapters(const Model& model, const puna_adapter* const* adapters,
                                         const float* scales, size_t count);
void attach(std::span<const ScaledAdapter> adapters, RecordedModel& recorded);

}  // namespace puna::api

struct puna_model {
  std::shared_ptr<const puna::api::Model> state;
};

struct puna_adapter {
  std::shared_ptr<const puna::api::LoadedAdapter> state;
};
