#include "text/sampling/candidates.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "base/portable_math.h"

namespace puna {
namespace {

// Small enough to leave only the likeliest tokens, and large enough to leave their logits finite.
constexpr double kLowestTemperature = 1e-30;

double finite(double logit) { return std::clamp<double>(logit, -FLT_MAX, FLT_MAX); }

}  // namespace

void Candidates::reset(std::span<const float> logits, std::span<const uint32_t> allowed) {
  is_listed_ = false;
  temperature_ = 1;
  logits_.assign(logits.begin(), logits.end());
  if (!allowed.empty()) keep_allowed(allowed);
}

void Candidates::assign(std::vector<Candidate> list) {
  list_ = std::move(list);
  is_listed_ = true;
  is_by_token_ = false;
}

void Candidates::keep_allowed(std::span<const uint32_t> allowed) {
  if (is_listed_) {
    std::erase_if(list_, [&](const Candidate& one) {
      return size_t(one.token) >= 32 * allowed.size() ||
             (allowed[one.token / 32] >> one.token % 32 & 1) == 0;
    });
    return;
  }
  logits_.resize(std::min(logits_.size(), 32 * allowed.size()));
  for (size_t first = 0; first < logits_.size(); first += 32) {
    const size_t count = std::min<size_t>(32, logits_.size() - first);
    const uint32_t word = allowed[first / 32];
    if (word == 0) std::fill_n(&logits_[first], count, -INFINITY);
    for (uint32_t rest = word == 0 ? 0 : ~word; rest != 0 && size_t(std::countr_zero(rest)) < count;
         rest &= rest - 1) {
      logits_[first + std::countr_zero(rest)] = -INFINITY;
    }
  }
}

void Candidates::change(Token token, const std::function<double(double)>& new_logit) {
  const auto changed = [&](double logit) {
    if (logit != -INFINITY) logit = new_logit(logit);
    return logit == -INFINITY ? logit : finite(logit);
  };
  if (!is_listed_ && temperature_ == 1) {
    if (size_t(token) < logits_.size()) logits_[token] = float(changed(logits_[token]));
    return;
  }
  if (!is_listed_ || !is_by_token_) std::ranges::sort(list(), {}, &Candidate::token);
  is_by_token_ = true;
  const auto found = std::ranges::lower_bound(list_, token, {}, &Candidate::token);
  if (found != list_.end() && found->token == token) found->logit = changed(found->logit);
}

void Candidates::divide_by(double temperature) {
  if (temperature < kLowestTemperature) return keep_likeliest(1);
  if (!is_listed_ && temperature_ == 1) {
    temperature_ = temperature;
  } else {
    for (Candidate& one : list()) one.logit = std::clamp(one.logit / temperature, -1e200, 1e200);
  }
}

void Candidates::keep_likeliest(size_t count) {
  if (is_listed_ || count >= logits_.size()) {
    count = std::min(count, list().size());
    std::partial_sort(list_.begin(), list_.begin() + ptrdiff_t(count), list_.end(), is_likelier);
    return list_.resize(count);
  }
  // A heap of the best so far turns nearly every token away at once.
  list_.clear();
  float bar = -INFINITY;
  for (size_t token = 0; token < logits_.size(); ++token) {
    if (logits_[token] <= bar) continue;
    list_.push_back({Token(token), logits_[token]});
    std::ranges::push_heap(list_, is_likelier);
    if (list_.size() <= count) continue;
    std::ranges::pop_heap(list_, is_likelier);
    list_.pop_back();
    bar = float(list_.front().logit);
  }
  std::ranges::sort(list_, is_likelier);
  for (Candidate& one : list_) one.logit /= temperature_;
  is_listed_ = true;
  is_by_token_ = false;
}

std::vector<Candidate>& Candidates::list() {
  if (is_listed_) {
    std::erase_if(list_, [](const Candidate& one) { return one.logit == -INFINITY; });
  } else {
    list_.clear();
    for (size_t token = 0; token < logits_.size(); ++token) {
      if (logits_[token] > -INFINITY)
        list_.push_back({Token(token), logits_[token] / temperature_});
    }
  }
  is_listed_ = true;
  is_by_token_ = false;
  if (list_.empty())
    throw Refusal("no token is left to choose: every one that could come next is banned");
  return list_;
}

std::vector<Candidate>& Candidates::normalise() {
  const double highest = std::ranges::min(list(), is_likelier).logit;
  double total = 0;
  for (Candidate& one : list_) total += one.probability = portable::exp(one.logit - highest);
  for (Candidate& one : list_) one.probability /= total;
  return list_;
}

}  // namespace puna
