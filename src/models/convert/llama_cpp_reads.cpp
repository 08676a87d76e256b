#include "models/convert/llama_cpp_reads.h"

#include <algorithm>
#include <span>

#include "base/error.h"

namespace puna {
namespace {

// Both are lists with spaces between the names. An empty `architectures` means all of them.
struct Row {
  std::string_view names;
  std::string_view architectures = {};
};

#define GRANITES "granite granitemoe granitehybrid"
#define QWEN_HYBRIDS "qwen3next qwen35 qwen35moe qwen4exp"
#define BERTS "bert nomic-bert nomic-bert-moe jina-bert-v2"

constexpr Row kNumbers[] = {
    {"attention.layer_norm_rms_epsilon attention.layer_norm_epsilon rope.freq_base "
     "rope.scaling.factor rope.scaling.attn_factor"},
    {"rope.freq_base_swa", "gemma3 gemma4"},
    {"rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow attention.temperature_scale",
     "mistral3"},
    {"rope.scaling.yarn_log_multiplier", "mistral3 deepseek2"},
    {"attn_logit_softcapping", "gemma2"},
    {"final_logit_softcapping", "gemma2 gemma3 gemma4"},
    {"expert_weights_scale", "deepseek2 glm4moe"},
    {"embedding_scale residual_scale logit_scale attention.scale", GRANITES},
    {"attention.clamp_kqv", "mpt olmo dbrx"},
    {"attention.max_alibi_bias", "mpt"},
};

constexpr Row kOtherKeys[] = {
    {"block_count context_length vocab_size embedding_length feed_forward_length pooling_type "
     "attention.head_count attention.head_count_kv attention.key_length attention.value_length "
     "attention.causal rope.dimension_count rope.scaling.type "
     "rope.scaling.original_context_length expert_count expert_used_count "
     "classifier.output_labels"},
    {"attention.sliding_window attention.sliding_window_pattern", "gemma2 gemma3 gemma4 gpt-oss"},
    {"attention.key_length_swa attention.value_length_swa rope.dimension_count_swa "
     "attention.shared_kv_layers",
     "gemma4"},
    {"embedding_length_per_layer_input", "gemma4 qwen4exp"},
    {"expert_feed_forward_length",
     "qwen3moe gemma4 gpt-oss deepseek2 glm4moe lfm2moe " QWEN_HYBRIDS},
    {"expert_shared_feed_forward_length", GRANITES " " QWEN_HYBRIDS},
    {"expert_shared_count expert_weights_norm expert_group_count expert_group_used_count",
     "deepseek2 glm4moe"},
    {"expert_gating_func leading_dense_block_count", "deepseek2 glm4moe lfm2moe"},
    {"attention.q_lora_rank attention.kv_lora_rank", "deepseek2 minicpm3"},
    {"attention.key_length_mla attention.value_length_mla", "deepseek2"},
    {"ssm.conv_kernel ssm.state_size ssm.group_count ssm.inner_size ssm.time_step_rank",
     "granitehybrid " QWEN_HYBRIDS},
    {"attention.recurrent_layers full_attention_interval nextn_predict_layers", QWEN_HYBRIDS},
    {"rope.dimension_sections", "qwen35 qwen35moe qwen4exp"},
    {"hyper_connection.count hyper_connection.low_rank attention.indexer.head_count "
     "attention.indexer.key_length attention.indexer.top_k attention.compress_ratios ple.layers "
     "ple.ngram_size ple.heads_per_ngram ple.conv_kernel ple.eos_token_id ple.layer_multipliers "
     "ple.head_offsets ple.head_vocab_sizes",
     "qwen4exp"},
    {"rope.scaling.finetuned", "granitehybrid"},
    {"shortconv.l_cache", "lfm2 lfm2moe"},
    {"use_parallel_residual", "stablelm"},
    {"moe_every_n_layers", "nomic-bert-moe"},
    {"attention.relative_buckets_count", "t5 t5encoder"},
    {"decoder_block_count decoder_start_token_id", "t5"},
};

// Tensors that llama.cpp loads only for some architectures. It loads all others wherever we do.
constexpr Row kOptionalTensors[] = {
    {"rope_freqs.weight", "llama mistral3 gemma4 " GRANITES},
    {"rope_factors_long.weight", "llama mistral3 phi3 granite granitemoe minicpm3"},
    {"attn_output.bias", "llama gpt-oss gpt2 starcoder bloom " GRANITES " " BERTS},
    {"ffn_down.bias", "llama gpt2 starcoder bloom " GRANITES " " BERTS},
    {"ffn_gate.bias", "llama " GRANITES},
    {"cls.output.weight", "bert qwen3 qwen35"},
    {"ssm_in.bias shortconv.conv.bias", "none"},
};

bool lists(std::string_view list, std::string_view name) {
  return fmt::format(" {} ", list).find(fmt::format(" {} ", name)) != std::string::npos;
}

bool reads(std::span<const Row> rows, std::string_view architecture, std::string_view name) {
  return std::ranges::any_of(rows, [&](const Row& row) {
    return lists(row.names, name) &&
           (row.architectures.empty() || lists(row.architectures, architecture));
  });
}

}  // namespace

Metadata::Value in_single_precision(Metadata::Value value) {
  if (auto* number = std::get_if<double>(&value)) *number = float(*number);
  if (auto* numbers = std::get_if<Metadata::Numbers>(&value)) {
    for (double& number : *numbers) number = float(number);
  }
  return value;
}

std::optional<Metadata::Value> for_llama_cpp(std::string_view architecture, std::string_view key,
                                             const Metadata::Value& value) {
  if (reads(kOtherKeys, architecture, key)) return value;
  if (!reads(kNumbers, architecture, key)) return std::nullopt;
  const auto* whole = std::get_if<int64_t>(&value);
  return in_single_precision(whole ? Metadata::Value(double(*whole)) : value);
}

bool llama_cpp_loads(std::string_view architecture, std::string_view tensor) {
  if (tensor == "output.weight") return architecture != "gemma" && architecture != "gemma2";
  if (tensor.starts_with("blk.")) tensor.remove_prefix(tensor.find('.', 4) + 1);
  return reads(kOptionalTensors, architecture, tensor) ||
         std::ranges::none_of(kOptionalTensors,
                              [&](const Row& row) { return lists(row.names, tensor); });
}

}  // namespace puna
