#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "boundary.h"
#include "pattern.h"
#include "type_names.h"

using namespace puna::llama;

namespace {

using Types = std::map<std::string, std::string>;  // by tensor

bool is_float(std::string_view type) { return type == "F32" || type == "F16" || type == "BF16"; }

void refuse_unsupported(const llama_model_quantize_params& params) {
  const std::pair<bool, const char*> settings[] = {
      {params.pure, "pure"},
      {params.keep_split, "keep_split"},
      {params.imatrix != nullptr, "imatrix"},
      {params.kv_overrides != nullptr && params.kv_overrides->key[0] != '\0', "kv_overrides"},
      {params.prune_layers != nullptr && *params.prune_layers != -1, "prune_layers"}};
  for (const auto& [is_set, name] : settings) {
    if (is_set) fail("{} is not supported", name);
  }
}

class Quantizing {
 public:
  Quantizing(const char* source, const char* output, const llama_model_quantize_params& params)
      : source_(source), output_(output), params_(params) {}

  void run() const {
    const char* mix = params_.only_copy ? "COPY" : name_of(params_.ftype);
    const nlohmann::json report =
        call(mix, params_.only_copy ? Types() : exceptions_to(mix), params_.dry_run);
    log(kLogInfo, "llama_model_quantize",
        fmt::format("{} bytes, {:.2f} bits per weight", report.at("bytes").get<uint64_t>(),
                    report.at("bits_per_weight").get<double>())
            .c_str());
  }

 private:
  // Puna uses the first override whose name occurs in a tensor's name, so the longest come first.
  nlohmann::json call(const char* mix, const Types& fixed, bool is_dry) const {
    std::vector<std::pair<std::string, std::string>> entries(fixed.begin(), fixed.end());
    std::ranges::sort(entries, std::greater(),
                      [](const auto& entry) { return entry.first.size(); });
    std::vector<const char*> texts;
    for (auto& [name, type] : entries) texts.push_back(name.append("=" + type).c_str());
    const puna_quantize_options options{.size = sizeof options,
                                        .type = mix,
                                        .tensor_types = texts.data(),
                                        .tensor_type_count = texts.size(),
                                        .fast = 1,
                                        .dry_run = is_dry ? 1 : 0,
                                        .threads = std::max(params_.nthread, 0)};
    Buffer report;
    check(puna_quantize(source_, output_, &options, &report));
    return nlohmann::json::parse(report.text());
  }

  Types planned(const char* mix) const {
    const nlohmann::json report = call(mix, {}, true);
    Types types;
    for (const nlohmann::json& tensor : report.at("tensors"))
      types[tensor.at("name")] = tensor.at("type");
    return types;
  }

  Types asked_for(const Types& usual, const Types& present) const {
    Types types;
    const char* output = usual.contains("output.weight") ? "output.weight" : "token_embd.weight";
    if (!params_.quantize_output_tensor && usual.contains("output.weight"))
      types.emplace(output, present.at(output));
    if (params_.token_embedding_type != kNoType)
      types.emplace("token_embd.weight", name_of(params_.token_embedding_type));
    if (params_.output_tensor_type != kNoType)
      types.emplace(output, name_of(params_.output_tensor_type));
    for (const auto* one = params_.tt_overrides; one != nullptr && one->pattern != nullptr; ++one) {
      const Pattern pattern(one->pattern);
      for (const auto& [name, type] : usual) {
        if (type != "F32" && pattern.find(name)) types.emplace(name, name_of(one->type));
      }
    }
    return types;
  }

  Types exceptions_to(const char* mix) const {
    const Types present = planned("COPY");
    const Types usual = planned(mix);
    Types fixed = asked_for(usual, present);
    for (const auto& entry : usual) {
      const std::string& name = entry.first;
      const auto is_part = [&](const auto& other) { return name.find(other.first) != name.npos; };
      if (std::ranges::any_of(fixed, is_part)) fixed.insert(entry);
      const std::string& from = present.at(name);
      const std::string& to = fixed.contains(name) ? fixed.at(name) : entry.second;
      if (!params_.allow_requantize && !is_float(from) && to != from)
        fail("{} is {} already; set allow_requantize to go on", name, from);
    }
    return fixed;
  }

  const char* source_;
  const char* output_;
  const llama_model_quantize_params& params_;
};

}  // namespace

llama_model_quantize_params llama_model_quantize_default_params() {
  return {.ftype = kFileQ8,
          .output_tensor_type = kNoType,
          .token_embedding_type = kNoType,
          .quantize_output_tensor = true,
          .max_buf_size = size_t{8} << 30};
}

uint32_t llama_model_quantize(const char* source, const char* output,
                              const llama_model_quantize_params* params) {
  return guarded(1, [&] {
    refuse_unsupported(required(params, "params"));
    Quantizing(&required(source, "the source"), &required(output, "the output"), *params).run();
    return 0U;
  });
}
