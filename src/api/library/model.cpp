#include "api/library/model.h"

#include "api/library/log.h"
#include "base/json.h"
#include "base/os/resources.h"
#include "base/os/thread_placement.h"
#include "models/adapters/apply.h"
#include "runtime/context/fingerprint.h"
#include "runtime/load/text_parts.h"
#include "runtime/placement/local_backend.h"
#include "runtime/placement/placement.h"

namespace puna::api {
namespace {

constexpr int kLargestContext = 1 << 28;
constexpr int kLargestBatch = 1 << 16;

Metadata::Value override_of(const std::string& key, const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  fail("the override of {} must be a flag, a number or a text", quote(key));
}

// Returns the overrides in a form that their order and spacing do not change.
std::string apply_overrides(const char* text, Metadata& metadata) {
  const Json overrides = text == nullptr ? Json::object() : parse_json(text, "overrides");
  if (!overrides.is_object()) fail("overrides must be a JSON object");
  for (const auto& item : overrides.items()) {
    if (!metadata.has(item.key()))
      warn(fmt::format("The model has no {} to override, so it is added.", quote(item.key())));
    metadata.set(item.key(), override_of(item.key(), item.value()));
  }
  return overrides.dump();
}

const Format* cache_format(const char* name) {
  if (name == nullptr) return &kF16;
  if (const Format* format = find_cache_format(name)) return format;
  fail("a cache cannot have the type {}; it takes {}", quote(name), cache_format_names(" "));
}

int thread_count(int chosen) {
  return abi::in_range(chosen, 0, kMostThreads, "threads") > 0 ? chosen : default_threads();
}

DeviceChoice chosen_devices(const puna_model_options& options) {
  const auto count = [](int value, const char* name) {
    return abi::in_range(value, PUNA_ALL, INT32_MAX, name) == PUNA_ALL ? DeviceChoice::kAllLayers
                                                                       : value;
  };
  DeviceChoice choice{.kind = DeviceChoice::Kind::automatic,
                      .cpu_expert_layers = count(options.cpu_expert_layers, "cpu_expert_layers"),
                      .memory = options.gpu_memory};
  if (options.gpu_layers != 0) choice.layers = count(options.gpu_layers, "gpu_layers");
  if (options.devices != nullptr)
    with_context("devices", [&] { choice.read_names(options.devices); });
  if (options.gpu_shares != nullptr)
    with_context("gpu_shares", [&] { choice.read_shares(options.gpu_shares); });
  return choice;
}

}  // namespace

Model::Model(const Path& path, const puna_model_options& options)
    : checkpoint_(open_model_files(path, warn,
                                   options.weights == PUNA_WEIGHTS_NONE ? FolderWeights::optional
                                                                        : FolderWeights::required)),
      overrides_(apply_overrides(options.overrides, checkpoint_.metadata)),
      memory_(options.memory > 0 ? options.memory : usable_memory()),
      threads_(thread_count(options.threads)),
      devices_(chosen_devices(options)) {
  abi::in_range(options.weights, PUNA_WEIGHTS_PACKED, PUNA_WEIGHTS_NONE, "weights");
  load_text_parts(options);
  try {
    recorded_ = record_model(checkpoint_, usual_purpose(checkpoint_));
  } catch (const Error& error) {
    if (options.weights != PUNA_WEIGHTS_NONE) throw;
    plan_problem_ = error.what();
  }
  if (options.weights != PUNA_WEIGHTS_NONE) load_weights(options);
  abi::call_back(options.progress, options.progress_data, "Loading", 1.0);
}

// A model with no vocabulary can still take ids.
void Model::load_text_parts(const puna_model_options& options) {
  if (options.chat_template != nullptr && options.chat_template_file != nullptr)
    fail("give chat_template or chat_template_file, not both");
  try {
    tokenizer_ = load_tokenizer(checkpoint_, abi::text_or_empty(options.tokenizer_family));
  } catch (const Error& error) {
    if (options.weights == PUNA_WEIGHTS_NONE || options.tokenizer_family != nullptr) throw;
    tokenizer_problem_ = error.what();
    return;
  }
  prompter_.emplace(
      *tokenizer_,
      options.chat_template != nullptr
          ? built_in_chat_template(options.chat_template, *tokenizer_)
          : load_chat_template(checkpoint_, abi::text_or_empty(options.chat_template_file)));
}

void Model::load_weights(const puna_model_options& options) {
  const ContextOptions sizes{.memory = memory_, .devices = devices_};
  const Footprint needs = footprint(*recorded_, sizes);
  Budget budget;
  if (options.weights == PUNA_WEIGHTS_PACKED) {
    budget = divide_memory(needs, sizes);
    const bool is_short = budget.packed_weights < budget.placement->host.weights;
    for (const std::string& line : memory_notices(budget)) (is_short ? warn : inform)(line);
  } else {
    budget.placement = place(needs, sizes);
    std::ranges::for_each(describe(*budget.placement), inform);
  }
  ThreadPool threads(thread_count(options.threads));
  std::function<void(double)> advance;
  if (options.progress != nullptr) {
    advance = [&](double fraction) {
      abi::call_back(options.progress, options.progress_data, "Loading", fraction);
    };
  }
  weights_ = load_shared_weights(budget, threads, advance);
  recorded_->files.check();
}

const Tokenizer& Model::tokenizer() const {
  if (!tokenizer_) fail("{}", tokenizer_problem_);
  return *tokenizer_;
}

const Prompter& Model::prompter() const {
  tokenizer();
  return *prompter_;
}

const RecordedModel& Model::recorded() const {
  if (!recorded_) fail("{}", plan_problem_);
  return *recorded_;
}

Token Model::highest_token() const {
  return std::max(recorded_ ? recorded_->plan.entries.at(Role::main).vocabulary : 0,
                  tokenizer().size()) -
         1;
}

const SharedWeights& Model::weights() const {
  if (!weights_) fail("the model was loaded without its weights");
  return *weights_;
}

OpenModel Model::open(
    const puna_context_options& options, std::string_view draft,
    const std::function<bool(const RecordedModel&)>& has_room_for_mtp_head) const {
  const int output =
      abi::in_range(options.output, PUNA_OUTPUT_USUAL, PUNA_OUTPUT_EMBEDDINGS, "output");
  if (options.pooling != nullptr && output == PUNA_OUTPUT_LOGITS)
    fail("pooling is for embeddings, not for logits");
  const Purpose purpose = options.pooling != nullptr || output == PUNA_OUTPUT_EMBEDDINGS
                              ? Purpose::embedding
                          : output == PUNA_OUTPUT_LOGITS ? Purpose::generation
                                                         : recorded().purpose;
  OpenOptions chosen{
      .purpose = purpose,
      .plan = {{cache_format(options.key_type), cache_format(options.value_type)}, draft == "mtp"}};
  // Weights were placed on GPUs without the head.
  if (draft == "auto" && !weights().placement->uses_gpu())
    chosen.has_room_for_mtp_head = has_room_for_mtp_head;
  if (options.pooling != nullptr) chosen.pooling = pooling_named(options.pooling);
  return open_model(checkpoint_.path, {shared_from_this(), &checkpoint_}, chosen, {warn});
}

ContextOptions Model::sizes(const puna_context_options& options) const {
  return {.threads = thread_count(options.threads),
          .context_size = abi::in_range(options.context_size, 0, kLargestContext, "context_size"),
          .batch_size = abi::in_range(options.batch_size, 0, kLargestBatch, "batch_size"),
          .memory = memory_,
          .weights = weights_ ? &*weights_ : nullptr,
          .devices = devices_};
}

void Model::lock_in_memory() const {
  const auto& loaded = weights().on_devices;
  for (const auto& [device, matrices] : loaded) matrices->lock_in_memory();
  for (const auto& named : checkpoint_.tensors) {
    const Tensor& tensor = named.second;
    const auto has_copy = [&](const auto& own) { return own.second->has_host_copy_of(tensor); };
    if (std::ranges::none_of(loaded, has_copy)) lock_pages(tensor.bytes);
  }
}

Digest Model::digest(ThreadPool& threads) const {
  const std::lock_guard lock(digest_mutex_);
  if (!digest_) {
    Digest digest = digest_of(overrides_, digest_of_files(checkpoint_, threads));
    for (Token token = 0; checkpoint_.is_folder && tokenizer_ && token < tokenizer_->size();
         ++token) {
      digest = digest_of(tokenizer_->piece(token), digest);
    }
    digest_ = digest;
  }
  return *digest_;
}

std::vector<ScaledAdapter> read_adapters(const Model& model, const puna_adapter* const* adapters,
                                         const float* scales, size_t count) {
  std::vector<ScaledAdapter> all;
  for (const puna_adapter* adapter : abi::array(adapters, count, "adapters")) {
    const auto& loaded = abi::required(adapter, "an adapter").state;
    const float scale = scales == nullptr ? 1 : scales[all.size()];
    if (loaded->model.get() != &model) fail("adapter {} was loaded for another model", all.size());
    if (!(std::abs(scale) <= kMaxAdapterScale))
      fail("the scale of adapter {} is {}, not within {} of 0", all.size(), scale,
           kMaxAdapterScale);
    all.push_back({loaded, scale});
  }
  return all;
}

void attach(std::span<const ScaledAdapter> adapters, RecordedModel& recorded) {
  for (const auto& [loaded, scale] : adapters)
    attach_adapter(loaded->adapter, scale, loaded->model->checkpoint(), recorded);
}

}  // namespace puna::api
