#include <optional>

#include "sampler.h"

using namespace puna::llama;

namespace {

template <class Self>
class Drawing : public Copyable<Self> {
 public:
  Drawing(const char* own_name, uint32_t given_seed)
      : Copyable<Self>(own_name), random_(given_seed) {}

  void reset() override { random_.reset(); }
  uint32_t seed() const override { return random_.seed(); }

 protected:
  // As in llama.cpp, only "dist" uses up a random number when one candidate is left.
  const Candidate& draw(Candidates& candidates, bool always_spends = false) {
    set_probabilities(candidates);
    select(candidates, candidates.size > 1 || always_spends ? random_.next<double>() : 0);
    return candidates.data[candidates.selected];
  }

 private:
  Random random_;
};

struct Softmax : Drawing<Softmax> {
  explicit Softmax(uint32_t given_seed) : Drawing("dist", given_seed) {}
  void apply(Candidates& candidates) override { draw(candidates, true); }
};

// Basu et al., "Mirostat", 2020. Both versions cut the tail so as to hold the surprise at a target.
class Mirostat : public Drawing<Mirostat> {
 public:
  struct Zipf {
    int32_t vocabulary;
    int32_t sample;  // how many of the likeliest tokens the exponent is fitted to
  };

  Mirostat(uint32_t given_seed, float target, float rate, std::optional<Zipf> zipf)
      : Drawing(zipf ? "mirostat" : "mirostat-v2", given_seed),
        target_(target),
        rate_(rate),
        zipf_(zipf) {}

  void apply(Candidates& candidates) override {
    set_probabilities(candidates);
    const double count = zipf_ ? count_by_zipf(candidates) : count_by_surprise(candidates);
    keep_likeliest(candidates, count >= 1 ? size_t(std::min(count, double(candidates.size))) : 1);
    limit_ -= rate_ * (-std::log2(draw(candidates).p) - target_);
  }
  void reset() override {
    Drawing::reset();
    limit_ = 2 * target_;
  }

 private:
  double count_by_surprise(const Candidates& candidates) const {
    const float floor = std::exp2(-limit_);
    return double(std::ranges::count_if(
        all_of(candidates), [&](const Candidate& one) { return one.p > 0 && one.p >= floor; }));
  }

  double count_by_zipf(const Candidates& candidates) const {
    const size_t sample = std::min(size_t(zipf_->sample), candidates.size);
    sort_front(all_of(candidates), sample, kIsLikelier);
    double products = 0, squares = 0;
    for (size_t rank = 1; rank < sample && candidates.data[rank].p > 0; ++rank) {
      const double step = std::log1p(1 / double(rank));
      products += step * (candidates.data[rank - 1].logit - candidates.data[rank].logit);
      squares += step * step;
    }
    const double excess = products / squares - 1;
    return std::pow(excess * std::exp2(limit_) / (1 - std::pow(zipf_->vocabulary, -excess)),
                    1 / (excess + 1));
  }

  float target_;
  float rate_;
  std::optional<Zipf> zipf_;
  float limit_ = 2 * target_;
};

// Favours tokens whose probability brings the running mean to a target. The curve is llama.cpp's.
class AdaptiveP : public Drawing<AdaptiveP> {
 public:
  AdaptiveP(float target, float decay, uint32_t given_seed)
      : Drawing("adaptive-p", given_seed),
        target_(target),
        decay_(std::clamp(decay, 0.0F, 0.99F)) {}

  void apply(Candidates& candidates) override {
    if (target_ < 0) {
      draw(candidates);
      return;
    }
    set_probabilities(candidates);
    const float aim = std::clamp(2 * std::min(target_, 1.0F) - mean_, 0.0F, 1.0F);
    std::vector<float> before;
    before.reserve(candidates.size);
    for (Candidate& one : all_of(candidates)) {
      before.push_back(one.p);
      const float miss = std::abs(one.p - aim) / 0.3F;
      if (one.logit != -INFINITY) one.logit = 5 - 10 * miss * miss / (1 + miss);
    }
    candidates.sorted = false;
    drawn_ = draw(candidates);
    drawn_->p = before[candidates.selected];
  }
  void accept(llama_token token) override {
    if (drawn_ && drawn_->id == token) mean_ = std::lerp(drawn_->p, mean_, decay_);
    drawn_.reset();
  }
  void reset() override {
    Drawing::reset();
    mean_ = target_;
    drawn_.reset();
  }

 private:
  float target_;
  float decay_;
  float mean_ = target_;
  std::optional<Candidate> drawn_;
};

}  // namespace

llama_sampler* llama_sampler_init_greedy() {
  return guarded(nullptr, [] {
    return new_sampler<Filter>("greedy",
                               [](Candidates& all) { all.selected = &likeliest(all) - all.data; });
  });
}

llama_sampler* llama_sampler_init_dist(uint32_t seed) {
  return guarded(nullptr, [&] { return new_sampler<Softmax>(seed); });
}

llama_sampler* llama_sampler_init_mirostat(int32_t vocabulary, uint32_t seed, float target,
                                           float rate, int32_t sample) {
  return guarded(nullptr, [&] {
    return new_sampler<Mirostat>(seed, target, rate, Mirostat::Zipf{vocabulary, sample});
  });
}

llama_sampler* llama_sampler_init_mirostat_v2(uint32_t seed, float target, float rate) {
  return guarded(nullptr, [&] { return new_sampler<Mirostat>(seed, target, rate, std::nullopt); });
}

llama_sampler* llama_sampler_init_adaptive_p(float target, float decay, uint32_t seed) {
  return guarded(nullptr, [&] { return new_sampler<AdaptiveP>(target, decay, seed); });
}
