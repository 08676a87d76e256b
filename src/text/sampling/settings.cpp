#include "text/sampling/settings.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace puna {
namespace {

using Settings = SamplerSettings;

constexpr double kLarge = 1e6;
constexpr size_t kMostSteps = 20;
constexpr size_t kMostBreakers = 64;
constexpr size_t kMostBreakerBytes = 256;

constexpr std::array<std::string_view, 9> kNames = {
    "penalties", "dry", "temperature", "top_n_sigma", "top_k", "top_p", "min_p", "typ_p", "xtc"};

const SamplerField kFields[] = {
    {"temperature", "--temp,--temperature", "0 always takes the likeliest token",
     &Settings::temperature, 0, kLarge},
    {"top_k", "--top-k", "Keep this many of the likeliest tokens; 0 keeps all", &Settings::top_k,
     -1, INT32_MAX},
    {"top_p", "--top-p", "Keep the likeliest tokens up to this probability; 1 keeps all",
     &Settings::top_p, 0, 1},
    {"min_p", "--min-p", "Keep tokens this likely, relative to the likeliest; 0 keeps all",
     &Settings::min_p, 0, 1},
    {"typical_p", "--typical,--typical-p",
     "Keep the most typical tokens up to this probability; 1 keeps all", &Settings::typical_p, 0,
     1},
    {"top_n_sigma", "--top-n-sigma,--top-nsigma",
     "Keep logits within this many deviations of the highest; 0 or less keeps all",
     &Settings::top_n_sigma, -1, kLarge},
    {"min_keep", "--min-keep", "The fewest tokens that top-p, min-p, typical and XTC leave",
     &Settings::min_keep, 0, INT32_MAX},
    {"repeat_penalty", "--repeat-penalty", "Penalise tokens that have appeared; 1 is off",
     &Settings::repeat_penalty, 1e-6, kLarge},
    {"repeat_last_n", "--repeat-last-n", "How far back the penalties look; -1 for all",
     &Settings::repeat_last_n, -1, INT32_MAX},
    {"presence_penalty", "--presence-penalty", "Take this off the logit of a token in the reply",
     &Settings::presence_penalty, -kLarge, kLarge},
    {"frequency_penalty", "--frequency-penalty", "The same, for each time that it is there",
     &Settings::frequency_penalty, -kLarge, kLarge},
    {"dry_multiplier", "--dry-multiplier", "Penalise a token that extends a repetition; 0 is off",
     &Settings::dry_multiplier, 0, kLarge},
    {"dry_base", "--dry-base", "How fast that penalty grows with the length", &Settings::dry_base,
     1, kLarge},
    {"dry_allowed_length", "--dry-allowed-length", "The longest repetition that is free",
     &Settings::dry_allowed_length, 0, INT32_MAX},
    {"dry_penalty_last_n", "--dry-penalty-last-n", "How far back DRY looks; -1 for all",
     &Settings::dry_last_n, -1, INT32_MAX},
    {"xtc_probability", "--xtc-probability", "How often the likeliest tokens are removed",
     &Settings::xtc_probability, 0, 1},
    {"xtc_threshold", "--xtc-threshold", "How likely a token must be for XTC to remove it",
     &Settings::xtc_threshold, 0, 1},
    {"dynatemp_range", "--dynatemp-range", "How far the temperature follows the entropy; 0 is off",
     &Settings::dynatemp_range, 0, kLarge},
    {"dynatemp_exponent", "--dynatemp-exp", "The power of the entropy in that",
     &Settings::dynatemp_exponent, 0, kLarge},
    {"mirostat", "--mirostat", "1 or 2 for that version of Mirostat; 0 is off", &Settings::mirostat,
     0, 2},
    {"mirostat_tau", "--mirostat-ent", "Mirostat's target surprise, in bits",
     &Settings::mirostat_tau, 0, kLarge},
    {"mirostat_eta", "--mirostat-lr", "Mirostat's learning rate", &Settings::mirostat_eta, 0,
     kLarge},
};

void set_values(Settings& settings, const SamplerValues& values) {
  for (const auto& given : values) {
    std::visit(
        [&]<class Number>(Number Settings::*member) { settings.*member = Number(given.second); },
        given.first->member);
  }
}

}  // namespace

std::vector<SamplerStep> usual_sampler_order() {
  std::vector<SamplerStep> order;
  for (size_t kind = 0; kind < kNames.size(); ++kind) order.emplace_back(SamplerKind(kind));
  return order;
}

SamplerKind sampler_named(std::string_view name) {
  std::string plain(name);
  std::ranges::replace(plain, '-', '_');
  if (plain == "temp") return SamplerKind::temperature;
  if (plain == "nucleus") return SamplerKind::top_p;
  if (plain == "typical" || plain == "typical_p" || plain == "typ") return SamplerKind::typical;
  const auto* found = std::ranges::find(kNames, plain);
  if (found != kNames.end()) return SamplerKind(found - kNames.begin());
  std::string names;
  for (const std::string_view known : kNames) names += fmt::format(" {}", known);
  fail("there is no sampler {}; the names are{}", quote(name), names);
}

std::string_view sampler_name(SamplerKind kind) { return kNames[size_t(kind)]; }

std::vector<SamplerStep> sampler_order(std::string_view names) {
  std::vector<SamplerStep> order;
  while (!names.empty()) {
    const size_t end = std::min(names.find(';'), names.size());
    order.emplace_back(sampler_named(names.substr(0, end)));
    names.remove_prefix(std::min(end + 1, names.size()));
  }
  return order;
}

double SamplerField::value_in(const SamplerSettings& settings) const {
  return std::visit([&](auto number) { return double(settings.*number); }, member);
}

std::span<const SamplerField> sampler_fields() { return kFields; }

SamplerSettings overridden(SamplerSettings defaults, const SamplerValues& values) {
  const bool had_mirostat = defaults.mirostat != 0;
  set_values(defaults, values);
  if (defaults.mirostat != 0 && !had_mirostat) {
    defaults.top_k = 0;
    defaults.top_p = 1;
    defaults.min_p = 0;
    set_values(defaults, values);
  }
  return defaults;
}

void check_settings(const SamplerSettings& settings) {
  for (const SamplerField& field : kFields) {
    const double value = field.value_in(settings);
    if (value >= field.lowest && value <= field.highest) continue;
    const std::string_view options = field.options;
    fail("{} is {}, but must be from {} to {}", options.substr(2, options.find(',') - 2), value,
         field.lowest, field.highest);
  }
  if (settings.order.size() > kMostSteps) fail("a chain may have up to {} samplers", kMostSteps);
  const auto is_bad = [](const std::string& text) {
    return text.empty() || text.size() > kMostBreakerBytes;
  };
  if (settings.dry_breakers.size() > kMostBreakers ||
      std::ranges::any_of(settings.dry_breakers, is_bad)) {
    fail("DRY takes up to {} sequence breakers, of 1 to {} bytes each", kMostBreakers,
         kMostBreakerBytes);
  }
}

}  // namespace puna
