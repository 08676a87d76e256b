#include "serving/catalog/served_model.h"

namespace puna::serving {

SamplerSettings with_llama_defaults(SamplerSettings sampler) {
  constexpr int kWindow = 64;
  for (int* window : {&sampler.repeat_last_n, &sampler.dry_last_n}) {
    if (*window == -1) *window = kWindow;
  }
  const auto kind_of = [](const SamplerStep& step) {
    const auto* kind = std::get_if<SamplerKind>(&step);
    return kind ? std::optional(*kind) : std::nullopt;
  };
  if (std::ranges::equal(sampler.order, usual_sampler_order(), {}, kind_of, kind_of)) {
    sampler.order =
        sampler_order("penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature");
  }
  return sampler;
}

std::string_view ability_name(Ability ability) {
  return ability == Ability::completion  ? "completion"
         : ability == Ability::embedding ? "embedding"
                                         : "rerank";
}

Ability ServedModel::ability() const {
  if (recorded.purpose == Purpose::generation) return Ability::completion;
  return recorded.recipe.ranks() ? Ability::rerank : Ability::embedding;
}

int64_t ServedModel::parameters() const {
  int64_t total = 0;
  for (const auto& [key, tensor] : checkpoint.tensors) total += tensor.weights();
  return total;
}

uint64_t ServedModel::bytes() const {
  uint64_t total = 0;
  for (const Mapping& file : checkpoint.files) total += file.size();
  return total;
}

std::string_view ServedModel::main_type() const {
  std::map<std::string_view, int64_t> weights;
  for (const auto& [key, tensor] : checkpoint.tensors) {
    weights[tensor.format->name] += tensor.weights();
  }
  return std::ranges::max_element(weights, {}, [](const auto& type) { return type.second; })->first;
}

std::time_t ServedModel::modified() const {
  return modified_time(checkpoint.weight_paths[0]) / 1'000'000'000;
}

}  // namespace puna::serving
