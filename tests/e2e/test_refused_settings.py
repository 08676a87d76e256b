"""A model's setting that cannot be honoured is refused by name."""

import math

import pytest
from tiny_models import fixture, tiny_folder, write_stored_gguf

# A fixture, changes to its config.json, and what the message must name if not the first key.
CONFIGS = [
    ("llama2", {"model_type": "jamba"}, "jamba"),
    ("llama2", {"hidden_act": "mish"}, "mish"),
    ("llama2", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "dynamic"),
    ("llama2", {"partial_rotary_factor": 0.5}, None),
    *[
        (name, {key: {"partial_rotary_factor": 0.5}}, "partial_rotary_factor")
        for name in ["llama2", "granite", "ministral3-window", "qwen2"]
        for key in ["rope_scaling", "rope_parameters"]
    ],
    ("llama2", {"quantization_config": {"quant_method": "gptq"}}, "gptq"),
    ("llama2", {"attention_bias": True}, "model.layers.0.self_attn.q_proj.bias"),
    ("llama2", {"num_hidden_layers": 1}, "model.layers.1."),
    ("llama2", {"num_hidden_layers": 3}, "model.layers.2."),
    ("llama2", {"num_hidden_layers": 10**12}, None),
    ("llama2", {"num_key_value_heads": 3}, None),
    ("llama2", {"num_attention_heads": 0}, None),
    ("llama2", {"hidden_size": "wide"}, None),
    ("llama2", {"hidden_size": 65}, "[101, 64]"),
    ("llama2", {"vocab_size": 100}, "[101, 64]"),
    ("llama2", {"rms_norm_eps": -1}, None),
    ("llama3", {"tie_word_embeddings": False}, "lm_head.weight"),
    ("gpt2", {"add_cross_attention": True}, None),
    ("gpt2", {"is_causal": False}, None),
    ("gpt2", {"n_head": 4}, "c_attn"),
    ("starcoder", {"multi_query": False}, "c_attn"),
    ("falcon-40b", {"parallel_attn": False}, None),
    ("falcon-40b", {"num_kv_heads": 4}, None),
    ("falcon-7b", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
    ("bloom", {"pretraining_tp": 2, "slow_but_exact": True}, "slow_but_exact"),
    ("bloom", {"n_head": 2**28}, "limit"),
    ("mpt", {"attn_config": {"alibi_bias_max": 16}}, "alibi_bias_max"),
    ("mpt", {"attn_config": {"alibi": False}}, "alibi"),
    ("mpt", {"logit_scale": "inv_sqrt_d_model"}, None),
    ("stablelm", {"qk_layernorm": True}, "q_layernorm.norms.0"),
    ("stablelm", {"use_parallel_residual": True}, "post_attention_layernorm"),
    ("olmo", {"clip_qkv": -1}, None),
    ("dbrx", {"ffn_config": {"moe_normalize_expert_weights": 2}}, "moe_normalize_expert_weights"),
    ("gemma", {"use_bidirectional_attention": True}, None),
    ("gemma2", {"is_causal": False}, None),
    ("gemma2", {"attn_logit_softcapping": -1}, None),
    ("gemma3", {"query_pre_attn_scalar": 0}, None),
    ("gemma3", {"sliding_window_pattern": 0}, None),
    ("gemma4", {"use_bidirectional_attention": "all"}, None),
    ("gemma4", {"num_kv_shared_layers": 5, "use_double_wide_mlp": False}, "num_kv_shared"),
    ("gemma4", {"vocab_size_per_layer_input": 50}, None),
    ("gemma4", {"per_layer_config": {"01": {"rms_norm_eps": 1}}}, "01.rms_norm_eps"),
    ("gemma4", {"per_layer_config": {"6": {"head_dim": 24}}}, "per_layer_config.6"),
    ("gemma4", {"num_hidden_layers": 5}, "layer_types"),
    ("gemma4", {"num_hidden_layers": 10**12}, None),
    ("gemma4", {"attention_k_eq_v": True}, "layers.1.self_attn.v_proj"),
    ("ministral3-window", {"partial_rotary_factor": 0.5}, None),
    ("phi3-short", {"partial_rotary_factor": 0.5}, "long_factor"),
    ("granite", {"logits_scaling": 0}, None),
    ("granitemoe", {"num_experts_per_tok": 8}, "8 of 7 experts"),
    ("gpt-oss", {"swiglu_limit": math.nan}, None),
    ("gpt-oss", {"partial_rotary_factor": 0.5}, None),
    ("deepseek-v2-lite", {"topk_method": "noaux_tc"}, None),
    ("deepseek-v3", {"scoring_func": "softmax"}, None),
    ("deepseek-v3", {"qk_nope_head_dim": 0}, None),
    ("deepseek-v3", {"n_shared_experts": -1}, None),
    ("minicpm3", {"is_causal": False}, None),
    ("minicpm3", {"dim_model_base": 0}, None),
    ("lfm2", {"layer_types": ["conv", "sliding_attention", "conv"]}, None),
    ("lfm2", {"conv_L_cache": 0}, None),
    ("granitehybrid", {"mamba_n_heads": 5}, None),
    ("granitehybrid", {"mamba_n_groups": 4}, None),
    ("granitehybrid", {"time_step_limit": [1.0]}, None),
    ("granitehybrid", {"position_embedding_type": "alibi"}, None),
    (
        "qwen35",
        {"layer_types": ["linear_attention", "sliding_attention", "linear_attention"]},
        None,
    ),
    ("qwen35", {"layer_types": ["linear_attention"]}, None),
    ("qwen35", {"full_attention_interval": 0}, None),
    ("qwen35", {"linear_num_key_heads": 4}, None),
    ("qwen35", {"is_causal": False}, None),
    ("qwen4exp-unusual", {"output_gate_type": "tanh"}, None),
    ("qwen4exp-unusual", {"indexer_kv_heads": 2}, None),
    ("qwen4exp-unusual", {"indexer_compress_ratio": 5}, None),
    ("qwen4exp-unusual", {"indexer_compress_ratio": 0}, None),
    ("qwen4exp-unusual", {"ple_layer_ids": [0]}, None),
    ("qwen4exp-unusual", {"ple_embed_dim": 31}, None),
    ("qwen4exp-unusual", {"ngram_size": 1}, None),
    ("qwen4exp-unusual", {"eos_token_id": None}, None),
    ("qwen4exp-unusual", {"eos_token_id": []}, None),
]
GGUF_KEYS = [
    ("gpt-oss", "gpt-oss.rope.freq_base_swa", "FLOAT32", 5.0),
    ("deepseek-v3", "deepseek2.attention.key_length_mla", "UINT32", 8),
    ("deepseek-v3", "deepseek2.attention.temperature_scale", "FLOAT32", 0.1),
    ("rwkv6", "rwkv6.wkv.head_size", "UINT32", 100),
    ("rwkv6qwen2", "rwkv6qwen2.attention.head_count_kv", "UINT32", 3),
    ("baichuan-7b", "baichuan.block_count", "UINT32", 31),
]


def assert_named(refused, folder, model, named):
    for command in (["inspect"], ["logits", "--ids", "1,2", "-o", folder / "out.npy"]):
        assert named in refused(*command, model).replace(str(folder), "")


@pytest.mark.parametrize(("name", "changes", "named"), CONFIGS)
def test_in_a_config(refused, tmp_path, name, changes, named):
    model = tiny_folder(tmp_path, name, **changes)
    assert_named(refused, tmp_path, model, named or next(iter(changes)))


@pytest.mark.parametrize(("name", "key", "kind", "value"), GGUF_KEYS)
def test_in_a_gguf_file(refused, tmp_path, name, key, kind, value):
    stored = fixture(f"{name}.gguf")
    stored["keys"][key] = [[kind], value]
    assert_named(refused, tmp_path, write_stored_gguf(tmp_path / "m.gguf", stored), key)


def test_a_llama_that_is_not_causal_gives_no_logits(refused, tmp_path):
    model = tiny_folder(tmp_path, "llama2", is_causal=False)
    assert "is_causal" in refused("logits", model, "--ids", "1", "-o", tmp_path / "out.npy")
