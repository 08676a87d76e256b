#include "sampler.h"

using namespace puna::llama;

namespace {

// `name` begins with the question mark that llama.cpp shows for a sampler that is off.
template <class Function>
llama_sampler* filter(const char* name, bool is_on, const Function& function,
                      const char* caller = __builtin_FUNCTION()) {
  return guarded(
      nullptr,
      [&] { return is_on ? new_sampler<Filter>(name + 1, function) : new_sampler<Filter>(name); },
      caller);
}

void scale(const Candidates& candidates, float temperature) {
  if (temperature > 0) {
    for (Candidate& one : all_of(candidates)) one.logit /= temperature;
    return;
  }
  const Candidate* best = &likeliest(candidates);
  for (Candidate& one : all_of(candidates)) {
    if (&one != best) one.logit = -INFINITY;
  }
}

void scale_by_entropy(Candidates& candidates, float lowest, float highest, float exponent) {
  if (candidates.size < 2) return;
  keep_likeliest(candidates, candidates.size);
  set_probabilities(candidates);
  double entropy = 0;
  for (const Candidate& one : all_of(candidates))
    entropy -= one.p > 0 ? one.p * std::log(one.p) : 0;
  const double share = entropy / std::log(double(candidates.size));
  scale(candidates, float(lowest + (highest - lowest) * std::pow(share, exponent)));
  set_probabilities(candidates);
}

void keep_near_likeliest(Candidates& candidates, float ratio, size_t least) {
  const float floor = likeliest(candidates).logit + std::log(ratio);
  const auto is_low = [&](const Candidate& one) { return one.logit < floor; };
  const std::span<Candidate> list = all_of(candidates);
  const size_t count = list.size() - std::ranges::count_if(list, is_low);
  least = std::max<size_t>(least, 1);
  if (count < least) return keep_likeliest(candidates, least);
  candidates.size = std::remove_if(list.begin(), list.end(), is_low) - list.begin();
}

// A token's surprise is as far from the entropy as its logit is from the expected logit.
void keep_typical(Candidates& candidates, float mass, size_t least) {
  set_probabilities(candidates);
  double centre = 0;
  for (const Candidate& one : all_of(candidates))
    centre += one.p > 0 ? double(one.p) * one.logit : 0;
  const auto distance = [&](const Candidate& one) {
    return one.logit == centre ? 0 : std::abs(one.logit - centre);
  };
  const auto is_nearer = [&](const Candidate& a, const Candidate& b) {
    return distance(a) < distance(b);
  };
  keep_until(candidates, least, is_nearer, [&](float sum) { return sum > mass; });
  candidates.sorted = false;
}

void mask_outliers(const Candidates& candidates, float deviations) {
  const float highest = likeliest(candidates).logit;
  double count = 0, sum = 0, squares = 0;
  for (const Candidate& one : all_of(candidates)) {
    if (one.logit == -INFINITY) continue;
    const double gap = double(highest) - one.logit;
    ++count;
    sum += gap;
    squares += gap * gap;
  }
  const double floor =
      highest - deviations * std::sqrt(squares / count - (sum / count) * (sum / count));
  for (Candidate& one : all_of(candidates)) {
    if (one.logit < floor) one.logit = -INFINITY;
  }
}

class ExcludeTopChoices : public Copyable<ExcludeTopChoices> {
 public:
  ExcludeTopChoices(float chance, float threshold, size_t least, uint32_t seed)
      : Copyable("xtc"), chance_(chance), threshold_(threshold), least_(least), random_(seed) {}

  void apply(Candidates& candidates) override {
    if (candidates.size < 2 || random_.next<float>() > chance_) return;
    keep_likeliest(candidates, candidates.size);
    set_probabilities(candidates);
    size_t dropped = 0;
    while (dropped + 1 < candidates.size && candidates.data[dropped + 1].p >= threshold_) ++dropped;
    if (candidates.size - dropped < least_) return;
    candidates.data += dropped;
    candidates.size -= dropped;
  }
  void reset() override { random_.reset(); }

 private:
  float chance_;
  float threshold_;
  size_t least_;
  Random random_;
};

}  // namespace

llama_sampler* llama_sampler_init_top_k(int32_t count) {
  return filter("?top-k", count > 0, [=](Candidates& all) { keep_likeliest(all, count); });
}

llama_sampler* llama_sampler_init_top_p(float mass, size_t least) {
  return filter("?top-p", mass < 1, [=](Candidates& all) {
    keep_until(all, least, kIsLikelier, [&](float sum) { return sum >= mass; });
    all.sorted = true;
  });
}

llama_sampler* llama_sampler_init_min_p(float ratio, size_t least) {
  return filter("?min-p", ratio > 0,
                [=](Candidates& all) { keep_near_likeliest(all, ratio, least); });
}

llama_sampler* llama_sampler_init_typical(float mass, size_t least) {
  return filter("?typical", mass < 1, [=](Candidates& all) { keep_typical(all, mass, least); });
}

llama_sampler* llama_sampler_init_temp(float temperature) {
  return filter("?temp", temperature != 1, [=](Candidates& all) { scale(all, temperature); });
}

llama_sampler* llama_sampler_init_temp_ext(float temperature, float range, float exponent) {
  return filter("?temp-ext", temperature != 1 || range > 0, [=](Candidates& all) {
    if (range <= 0) return scale(all, temperature);
    scale_by_entropy(all, std::max(temperature - range, 0.0F), temperature + range, exponent);
  });
}

llama_sampler* llama_sampler_init_top_n_sigma(float deviations) {
  return filter("?top-n-sigma", deviations > 0,
                [=](Candidates& all) { mask_outliers(all, deviations); });
}

llama_sampler* llama_sampler_init_xtc(float chance, float threshold, size_t least, uint32_t seed) {
  return guarded(nullptr, [&] {
    if (chance <= 0 || threshold > 0.5F) return new_sampler<Filter>("?xtc");
    return new_sampler<ExcludeTopChoices>(chance, threshold, least, seed);
  });
}
