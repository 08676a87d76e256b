#include <deque>

#include "sampler.h"
#include "vocabulary.h"

using namespace puna::llama;

namespace {

// The last tokens that were accepted.
class Window {
 public:
  explicit Window(int32_t size) : size_(size) {}

  void add(llama_token token) {
    tokens_.push_back(token);
    ++counts_[token];
    if (tokens_.size() <= size_) return;
    if (--counts_[tokens_.front()] == 0) counts_.erase(tokens_.front());
    tokens_.pop_front();
  }
  void clear() {
    tokens_.clear();
    counts_.clear();
  }
  const std::unordered_map<llama_token, int>& counts() const { return counts_; }

 private:
  size_t size_;
  std::deque<llama_token> tokens_;
  std::unordered_map<llama_token, int> counts_;
};

class Penalties : public Copyable<Penalties> {
 public:
  Penalties(int32_t window, float factor, float per_use, float once)
      : Copyable("penalties"), window_(window), factor_(factor), per_use_(per_use), once_(once) {}

  void apply(Candidates& candidates) override {
    change_logits(candidates, window_.counts(), [&](float& logit, int count) {
      logit = (logit > 0 ? logit / factor_ : logit * factor_) - (float(count) * per_use_ + once_);
    });
  }
  void accept(llama_token token) override { window_.add(token); }
  void reset() override { window_.clear(); }

 private:
  Window window_;
  float factor_;
  float per_use_;
  float once_;
};

// Wraps Puna's DRY sampler. It is given only the tokens in the window, since no others are
// penalised.
class Dry : public Copyable<Dry> {
 public:
  Dry(const llama_vocab& vocabulary, int32_t window, const std::string& fields)
      : Copyable("dry"),
        window_(window),
        chain_(made(puna_sampler_free, puna_sampler_create, vocabulary.model->handle.get(),
                    uint64_t{0})) {
    check(puna_sampler_add(chain_.get(), fields.c_str()));
  }

  void apply(Candidates& candidates) override {
    std::vector<puna_candidate> recent;
    for (const auto& [token, count] : window_.counts()) recent.push_back({token, 0, 0});
    size_t count = recent.size();
    if (count > 0) check(puna_sampler_apply(chain_.get(), recent.data(), &count, nullptr));
    std::unordered_map<llama_token, float> changes;
    for (const puna_candidate& one : std::span(recent).first(count)) {
      if (one.logit != 0) changes[one.token] = one.logit;
    }
    change_logits(candidates, changes, [](float& logit, float change) { logit += change; });
  }
  void accept(llama_token token) override {
    check(puna_sampler_accept(chain_.get(), token));
    window_.add(token);
  }
  void reset() override {
    check(puna_sampler_start(chain_.get(), nullptr, 0));
    window_.clear();
  }

 private:
  Window window_;
  Cloned<puna_sampler, puna_sampler_clone, puna_sampler_free> chain_;
};

}  // namespace

llama_sampler* llama_sampler_init_penalties(int32_t /*vocabulary*/, int32_t window, float factor,
                                            float per_use, float once) {
  return guarded(nullptr, [&] {
    if (window <= 0 || (factor == 1 && per_use == 0 && once == 0))
      return new_sampler<Filter>("?penalties");
    if (!(factor > 0) || !std::isfinite(per_use + once))
      fail("the repeat penalty must be above 0, and the other two finite");
    return new_sampler<Penalties>(window, factor, per_use, once);
  });
}

llama_sampler* llama_sampler_init_dry(const llama_vocab* vocabulary, float multiplier, float base,
                                      int32_t allowed_length, int32_t window, const char** breakers,
                                      size_t count) {
  return guarded(nullptr, [&] {
    if (multiplier == 0 || base < 1 || window <= 0) return new_sampler<Filter>("?dry");
    std::vector<std::string> texts;
    for (const char* text : array(breakers, breakers != nullptr ? int64_t(count) : 0, "breakers")) {
      if (text != nullptr && *text != '\0') texts.emplace_back(text);
    }
    return new_sampler<Dry>(
        required(vocabulary, "the vocabulary"), window,
        fmt::format(R"({{"dry_multiplier": {}, "dry_base": {}, "dry_allowed_length": {}, )"
                    R"("dry_penalty_last_n": {}, "dry_sequence_breakers": {}}})",
                    double{multiplier}, double{base}, allowed_length, window, json_of(texts)));
  });
}

llama_sampler* llama_sampler_init_logit_bias(int32_t /*vocabulary*/, int32_t count,
                                             const llama_logit_bias* biases) {
  return guarded(nullptr, [&] {
    if (count <= 0) return new_sampler<Filter>("?logit-bias");
    std::unordered_map<llama_token, float> sums;
    for (const llama_logit_bias& one : array(biases, count, "the list of biases"))
      sums[one.token] += one.bias;
    return new_sampler<Filter>("logit-bias", [sums = std::move(sums)](Candidates& all) {
      change_logits(all, sums, [](float& logit, float bias) {
        if (logit != -INFINITY) logit += bias;
      });
    });
  });
}
