// Puna for C++17. It wraps puna.h, which documents each call and has the rules for threads.
//
// A failure is a puna::Error. What a callback throws ends the call, and is rethrown from it.
// Objects can be moved, and destroyed in any order. `get()` gives their C handle.
#ifndef PUNA_HPP
#define PUNA_HPP

#include <algorithm>
#include <chrono>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>

#include "puna_support.hpp"

namespace puna {
inline namespace v1 {

// ---- Basics ----

inline std::string_view version() { return puna_version(); }
inline std::string system_info() { return detail::text_from(puna_system_info); }

// With an empty `log`, warnings go to stderr. The call that logged takes effect even if `log`
// throws.
inline void set_log(Log log) {
  struct Current {
    std::mutex mutex;
    std::shared_ptr<const Log> log;
  };
  static auto* const current = new Current;  // never destroyed, since other statics may yet log
  const auto tell = [](void* /*data*/, int32_t level, const char* line) {
    std::unique_lock lock(current->mutex);
    const std::shared_ptr<const Log> held = current->log;
    lock.unlock();
    if (*held) detail::tell_log(detail::as_data(*held), level, line);
  };
  const bool is_set = bool(log);
  auto other = std::make_shared<const Log>(std::move(log));
  {
    const std::lock_guard lock(current->mutex);
    current->log.swap(other);
  }
  puna_set_log(is_set ? +tell : nullptr, nullptr);
}

// ---- Models ----

using ModelOptions = Sized<puna_model_options>;
using ContextOptions = Sized<puna_context_options>;

class Model : public Handle<puna_model, puna_model_free> {
 public:
  explicit Model(const Text& path, ModelOptions options = {}, const Progress& progress = {}) {
    detail::set_progress(options, progress);
    detail::call(puna_model_load, path.get(), &options, &handle_);
  }

  void lock() const { detail::call(puna_model_lock, handle_); }
  puna_model_info info() const {
    return detail::filled<puna_model_info>(puna_model_get_info, handle_);
  }
  // Returns the key's value as JSON. With no key, the list of keys.
  std::string metadata(const Text& key = {}) const {
    return detail::text_from(puna_model_metadata, handle_, key.get());
  }
  puna_memory estimate(const ContextOptions& options = {}) const {
    return detail::filled<puna_memory>(puna_model_estimate, handle_, &options);
  }

  Tokens tokenize(std::string_view text, uint32_t flags = 0) const {
    return detail::array_from<Tokens>(puna_tokenize, handle_, text.data(), text.size(), flags);
  }
  std::vector<Tokens> tokenize_batch(View<std::string> texts, uint32_t flags = 0) const {
    std::string joined;
    std::vector<size_t> sizes, counts(texts.size());
    for (const std::string& text : texts) {
      joined += text;
      sizes.push_back(text.size());
    }
    const auto all = detail::array_from<Tokens>(puna_tokenize_batch, handle_, joined.data(),
                                                sizes.data(), sizes.size(), flags, counts.data());
    std::vector<Tokens> lists;
    const Token* next = all.data();
    for (const size_t count : counts) {
      lists.emplace_back(next, next + count);
      next += count;
    }
    return lists;
  }
  std::string detokenize(View<Token> tokens, uint32_t flags = 0) const {
    return detail::text_from(puna_detokenize, handle_, tokens.data(), tokens.size(), flags);
  }
  puna_token_info token_info(Token token) const {
    return detail::filled<puna_token_info>(puna_token_get_info, handle_, token);
  }
  std::string_view piece(Token token) const {
    const puna_token_info found = token_info(token);
    return {found.piece, found.piece_size};
  }

  struct Prompt {
    std::string text;
    Tokens tokens;
  };
  Prompt render_chat(const Text& json) const {
    detail::Buffer text, tokens;
    detail::call(puna_render_chat, handle_, json.get(), &text, &tokens);
    return {text.as<std::string>(), tokens.as<Tokens>()};
  }
};

inline std::string render_template(const Text& name_or_source, const Text& json) {
  return detail::text_from(puna_render_template, name_or_source.get(), json.get());
}

class Adapter : public Handle<puna_adapter, puna_adapter_free> {
 public:
  Adapter(const Model& model, const Text& path) {
    detail::call(puna_adapter_load, model.get(), path.get(), &handle_);
  }

  std::string metadata(const Text& key = {}) const {
    return detail::text_from(puna_adapter_metadata, handle_, key.get());
  }
};

// ---- Requests ----

// Its views last until the next call on the request.
struct Event {
  std::string_view json;
  std::string_view text;
  Matrix<const float> values;
};

// A range of events, which can be read once. Destroying it cancels the request.
class Request : public Handle<puna_request, puna_request_free> {
 public:
  Request(puna_engine* engine, int32_t kind, const Sized<puna_request_options>& options) {
    detail::call(puna_request_start, engine, kind, &options, &handle_);
  }

  // Returns nothing at the end, or after the timeout; `has_ended` tells which.
  std::optional<Event> next() { return wait(-1); }
  std::optional<Event> next(std::chrono::milliseconds timeout) {
    return wait(int32_t(std::clamp<int64_t>(timeout.count(), 0, INT32_MAX)));
  }
  bool has_ended() const { return has_ended_; }
  // Any thread may call it. Reading then throws an Error with PUNA_CANCELLED.
  void cancel() const noexcept { puna_request_cancel(handle_); }

  // These three wait for all remaining events, and join them. The JSON has a line for each event.
  std::string text() {
    std::string all;
    while (const auto event = next()) all += event->text;
    return all;
  }
  std::string json() {
    std::string all;
    while (const auto event = next()) {
      if (!all.empty() && all.back() != '\n') all += '\n';
      all += event->json;
    }
    return all;
  }
  std::vector<std::vector<float>> values() {
    std::vector<std::vector<float>> all;
    while (const auto event = next()) {
      for (size_t i = 0; i < event->values.rows; ++i)
        all.emplace_back(event->values[i].begin(), event->values[i].end());
    }
    return all;
  }

  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = Event;
    using difference_type = std::ptrdiff_t;
    using pointer = const Event*;
    using reference = const Event&;

    const Event& operator*() const { return *event; }
    const Event* operator->() const { return &*event; }
    Iterator& operator++() {
      event = request->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(const Iterator& other) const { return bool(event) == bool(other.event); }
    bool operator!=(const Iterator& other) const { return !(*this == other); }

    Request* request = nullptr;
    std::optional<Event> event;
  };
  Iterator begin() { return {this, next()}; }
  Iterator end() { return {this, std::nullopt}; }

 private:
  std::optional<Event> wait(int32_t milliseconds) {
    Sized<puna_event> event;
    const puna_status status = detail::call(puna_request_next, handle_, milliseconds, &event);
    has_ended_ = status == PUNA_END;
    if (status != PUNA_OK) return std::nullopt;
    return Event{
        event.json, {event.text, event.text_size}, {event.values, event.rows, event.width}};
  }

  bool has_ended_ = false;
};

using EngineOptions = Sized<puna_engine_options>;

// `json` is an object of the route's fields. With {"stream": true}, a reply comes in pieces.
class Engine : public Handle<puna_engine, puna_engine_free> {
 public:
  explicit Engine(const Model& model, const ContextOptions& context = {},
                  const EngineOptions& options = {}) {
    detail::call(puna_engine_create, model.get(), &context, &options, &handle_);
  }

  // With a null text, the JSON gives the prompt, or all the messages.
  [[nodiscard]] Request generate(const Text& prompt, const Text& json = {}) const {
    return start(PUNA_GENERATE, json, prompt, {});
  }
  [[nodiscard]] Request chat(const Text& message, const Text& json = {}) const {
    return start(PUNA_CHAT, json, message, {});
  }
  [[nodiscard]] Request embed(View<std::string> inputs, const Text& json = {}) const {
    return start(PUNA_EMBED, json, {}, inputs);
  }
  [[nodiscard]] Request rerank(const Text& query, View<std::string> documents,
                               const Text& json = {}) const {
    return start(PUNA_RERANK, json, query, documents);
  }

 private:
  Request start(int32_t kind, const Text& json, const Text& text, View<std::string> texts) const {
    const std::vector<const char*> list = detail::c_texts(texts);
    return {handle_, kind,
            puna_request_options{0, json.get(), text.get(), list.data(), list.size()}};
  }
};

// ---- Steps ----

// Give `tokens` or `embeddings`. Each other list is empty, or has an entry for each row.
struct Batch {
  Tokens tokens;
  std::vector<float> embeddings;
  std::vector<int32_t> positions;
  std::vector<std::vector<int32_t>> sequences;
  std::vector<uint8_t> wanted;
  std::vector<int32_t> types;
};

// The values last until the next decode.
struct Results : Matrix<float> {
  View<int32_t> batch_rows;
};

struct ScaledAdapter {
  const Adapter& adapter;
  float scale = 1;
};

class Context : public Handle<puna_context, puna_context_free> {
 public:
  explicit Context(const Model& model, const ContextOptions& options = {})
      : width_(size_t(model.info().embedding_width)) {
    detail::call(puna_context_create, model.get(), &options, &handle_);
  }

  void set_threads(int32_t threads) { detail::call(puna_context_set_threads, handle_, threads); }
  void set_adapters(const std::vector<ScaledAdapter>& adapters) {
    std::vector<const puna_adapter*> handles;
    std::vector<float> scales;
    for (const ScaledAdapter& one : adapters) {
      handles.push_back(one.adapter.get());
      scales.push_back(one.scale);
    }
    detail::call(puna_context_set_adapters, handle_, handles.data(), scales.data(), scales.size());
  }
  // If `should_stop` returns true, the batch is cancelled.
  void set_abort(std::function<bool()> should_stop) {
    using Abort = decltype(should_stop);
    const auto ask = [](void* data) {
      return detail::run_callback([&] { return (*static_cast<Abort*>(data))(); });
    };
    auto owned = std::make_unique<Abort>(std::move(should_stop));
    detail::call(puna_context_set_abort, handle_, *owned ? +ask : nullptr, owned.get());
    abort_ = std::move(owned);
  }

  Results decode(const Batch& batch) {
    run(puna_decode, batch);
    return results();
  }
  // Decodes tokens at the end of one sequence.
  Results append(View<Token> tokens, int32_t sequence = 0) {
    const std::vector<int32_t> sequences(tokens.size(), sequence);
    Sized<puna_batch> batch;
    batch.rows = tokens.size();
    batch.tokens = tokens.data();
    batch.sequences = sequences.data();
    detail::call(puna_decode, handle_, &batch);
    return results();
  }
  void encode(const Batch& batch) { run(puna_encode, batch); }
  Results results() {
    const auto found = detail::filled<puna_results>(puna_get_results, handle_);
    return {{found.values, found.rows, found.width}, {found.batch_rows, found.rows}};
  }
  std::vector<float> pooled(int32_t sequence = 0) {
    return detail::array_from<std::vector<float>>(puna_get_pooled, handle_, sequence);
  }

  void remove(int32_t sequence, int32_t first = 0, int32_t last = INT32_MAX) {
    detail::call(puna_sequence_remove, handle_, sequence, first, last);
  }
  void copy(int32_t from, int32_t to, int32_t first = 0, int32_t last = INT32_MAX) {
    detail::call(puna_sequence_copy, handle_, from, to, first, last);
  }
  void shift(int32_t sequence, int32_t first, int32_t last, int32_t delta) {
    detail::call(puna_sequence_shift, handle_, sequence, first, last, delta);
  }
  void keep(int32_t sequence) { detail::call(puna_sequence_keep, handle_, sequence); }

  struct Sequence {
    Tokens tokens;
    std::vector<int32_t> positions;
  };
  Sequence sequence(int32_t number = 0) {
    const auto found = detail::filled<puna_sequence_info>(puna_sequence_get_info, handle_, number);
    return {Tokens(found.tokens, found.tokens + found.count),
            std::vector<int32_t>(found.positions, found.positions + found.count)};
  }
  puna_context_info info() {
    return detail::filled<puna_context_info>(puna_context_get_info, handle_);
  }

  std::string save(int32_t sequence = PUNA_ALL) {
    size_t size = 0;
    detail::call(puna_state_save, handle_, sequence, nullptr, size_t(0), &size);
    std::string state(size, '\0');
    detail::call(puna_state_save, handle_, sequence, state.data(), state.size(), &size);
    return state;
  }
  void restore(std::string_view state, int32_t sequence = PUNA_ALL) {
    detail::call(puna_state_restore, handle_, sequence, state.data(), state.size(), nullptr);
  }
  void save_file(const Text& path, int32_t sequence = PUNA_ALL, std::string_view note = {}) {
    detail::call(puna_state_save_file, handle_, sequence, path.get(), note.data(), note.size());
  }
  // Returns the note that was saved with the state.
  std::string restore_file(const Text& path, int32_t sequence = PUNA_ALL) {
    return detail::text_from(puna_state_restore_file, handle_, sequence, path.get());
  }

 private:
  void run(decltype(puna_decode)* step, const Batch& given) {
    const size_t rows =
        given.tokens.empty() && width_ > 0 ? given.embeddings.size() / width_ : given.tokens.size();
    std::vector<int32_t> counts, sequences;
    for (const std::vector<int32_t>& own : given.sequences) {
      counts.push_back(int32_t(own.size()));
      sequences.insert(sequences.end(), own.begin(), own.end());
    }
    using detail::optional_list;
    const puna_batch batch{sizeof batch,
                           rows,
                           optional_list(given.tokens, rows, "tokens"),
                           optional_list(given.embeddings, rows * width_, "embeddings"),
                           optional_list(given.positions, rows, "positions"),
                           optional_list(counts, rows, "sequences"),
                           sequences.empty() ? nullptr : sequences.data(),
                           optional_list(given.wanted, rows, "wanted"),
                           optional_list(given.types, rows, "types")};
    detail::call(step, handle_, &batch);
  }

  size_t width_;
  std::unique_ptr<std::function<bool()>> abort_;
};

// ---- Grammars and samplers ----

class Grammar : public Handle<puna_grammar, puna_grammar_free> {
 public:
  Grammar(const Model& model, int32_t kind, const Text& source, View<std::string> triggers = {}) {
    const std::vector<const char*> list = detail::c_texts(triggers);
    detail::call(puna_grammar_create, model.get(), kind, source.get(), list.data(), list.size(),
                 &handle_);
  }
  Grammar clone() {
    Grammar copy;
    detail::call(puna_grammar_clone, handle_, &copy.handle_);
    return copy;
  }

  View<uint32_t> mask() {
    const uint32_t* words = nullptr;
    size_t count = 0;
    detail::call(puna_grammar_mask, handle_, &words, &count);
    return {words, count};
  }
  void accept(Token token) { detail::call(puna_grammar_accept, handle_, token); }
  void accept_text(std::string_view text) {
    detail::call(puna_grammar_accept_text, handle_, text.data(), text.size());
  }

 private:
  Grammar() = default;
};

using Candidates = std::vector<puna_candidate>;

class Sampler : public Handle<puna_sampler, puna_sampler_free> {
 public:
  // A custom step may change logits, and reorder or erase candidates. A chain's clones share it.
  using Custom = std::function<void(Candidates& candidates, View<Token> history)>;

  explicit Sampler(uint64_t seed) { detail::call(puna_sampler_create, nullptr, seed, &handle_); }
  Sampler(const Model& model, uint64_t seed) {
    if (model.get() == nullptr) throw Error(PUNA_ERROR, "model is NULL");
    detail::call(puna_sampler_create, model.get(), seed, &handle_);
  }
  Sampler clone() {
    Sampler copy;
    detail::call(puna_sampler_clone, handle_, &copy.handle_);
    copy.customs_ = customs_;
    return copy;
  }

  void add(const Text& json) { detail::call(puna_sampler_add, handle_, json.get()); }
  void add_biases(const std::vector<std::pair<Token, float>>& biases) {
    Tokens tokens;
    std::vector<float> values;
    for (const auto& [token, bias] : biases) {
      tokens.push_back(token);
      values.push_back(bias);
    }
    detail::call(puna_sampler_add_biases, handle_, tokens.data(), values.data(), values.size());
  }
  void add_grammar(Grammar& grammar) {
    detail::call(puna_sampler_add_grammar, handle_, grammar.get());
  }
  void add_custom(Custom step) {
    // The list node is allocated first, so that nothing can fail once the chain points to the step.
    std::list<std::shared_ptr<Custom>> added{std::make_shared<Custom>(std::move(step))};
    Custom& owned = *added.front();
    detail::call(puna_sampler_add_custom, handle_, owned ? run_custom : nullptr, &owned);
    customs_.splice(customs_.end(), added);
  }

  void start(View<Token> prompt = {}) {
    detail::call(puna_sampler_start, handle_, prompt.data(), prompt.size());
  }
  Token sample(View<float> logits) {
    Token token = 0;
    detail::call(puna_sample, handle_, logits.data(), logits.size(), &token);
    return token;
  }
  // `sample` in parts. Both leave the remaining candidates, and neither accepts a token.
  void apply(Candidates& candidates) { apply(candidates, nullptr); }
  Token draw(Candidates& candidates) {
    Token token = 0;
    apply(candidates, &token);
    return token;
  }
  void accept(Token token) { detail::call(puna_sampler_accept, handle_, token); }

 private:
  Sampler() = default;

  void apply(Candidates& candidates, Token* token) {
    size_t count = candidates.size();
    detail::call(puna_sampler_apply, handle_, candidates.data(), &count, token);
    candidates.resize(count);
  }

  static int32_t run_custom(void* data, puna_candidate* candidates, size_t* count,
                            const Token* history, size_t history_size) {
    return detail::run_callback([&] {
      Candidates own(candidates, candidates + *count);
      (*static_cast<Custom*>(data))(own, {history, history_size});
      std::copy_n(own.begin(), std::min(own.size(), *count), candidates);
      *count = own.size();  // the chain refuses a count that has grown
      return false;
    });
  }

  std::list<std::shared_ptr<Custom>> customs_;
};

// ---- Quantizing ----

using QuantizeOptions = Sized<puna_quantize_options>;

// Gives the report, in JSON.
inline std::string quantize(const Text& source, const Text& output, QuantizeOptions options,
                            const Progress& progress = {}) {
  detail::set_progress(options, progress);
  return detail::text_from(puna_quantize, source.get(), output.get(), &options);
}

}  // namespace v1
}  // namespace puna
#endif
