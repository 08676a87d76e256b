import json
from pathlib import Path
from typing import Any

import llama_cpp_oracle

from model_cases import Case, Settings, decoder

S, F = "sliding_attention", "full_attention"
NORMS = ["input", "post_attention", "pre_feedforward", "post_feedforward"]
GAINS_LESS_ONE = {f"{name}_layernorm.weight": [0.0, 0.3] for name in NORMS} | {
    f"{name}.weight": [0.0, 0.3] for name in ["q_norm", "k_norm", "model.norm"]
}
# Gemma 4 does not scale its scores, so its trained gains are small.
GEMMA4_SPREADS = {
    "q_norm.weight": [0.4, 0.1],
    "layer_scalar": [0.8, 0.1],
    "router.scale": [8.0, 2.0],
    "router.per_expert_scale": [1.0, 0.3],
}
SIGLIP = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 8,
    "patch_size": 4,
    "vision_use_head": False,
}
GEMMA4_ROPE = {
    S: {"rope_type": "default", "rope_theta": 300.0},
    F: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 5000.0},
}


def convert(folder: Path, output: Path) -> None:
    """The converter counts the tokenizer's entries to trim the embeddings."""
    vocabulary = {"model": {"vocab": list(range(101))}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    llama_cpp_oracle.convert(folder, output)


def gemma(kind: str, width: int, ffn: int, heads: int, kv_heads: int, **more: Any) -> Settings:
    config = decoder(kind, width, ffn, heads, kv_heads, sliding_window=9)
    del config["rope_theta"]
    return config | more


def gemma4(kind: str, types: list[str], **more: Any) -> Settings:
    layers = {"num_hidden_layers": len(types), "layer_types": types}
    return gemma(kind, 44, 37, 4, 2, head_dim=10, **layers) | more


CASES = {
    "gemma": Case(decoder("gemma", 50, 77, 4, 1, head_dim=14, hidden_act="gelu"), GAINS_LESS_ONE),
    "gemma2": Case(
        gemma("gemma2", 52, 67, 4, 2, head_dim=18, query_pre_attn_scalar=18)
        | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 4.0},
        GAINS_LESS_ONE,
    ),
    "gemma2-settings": Case(
        gemma("gemma2", 36, 41, 2, 1, head_dim=12, query_pre_attn_scalar=30, layer_types=[F, S])
        | {"attention_bias": True, "hidden_activation": "silu", "final_logit_softcapping": None},
        GAINS_LESS_ONE,
        gguf=False,
    ),
    "gemma3": Case(
        gemma("gemma3_text", 36, 43, 2, 1, head_dim=22, query_pre_attn_scalar=22)
        | {"num_hidden_layers": 7, "final_logit_softcapping": 6.0, "rope_local_base_freq": 200.0}
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        GAINS_LESS_ONE,
        convert=convert,
    ),
    # Like the published ones, its text_config leaves most settings to their defaults.
    "gemma3-vision": Case(
        {
            "model_type": "gemma3",
            "mm_tokens_per_image": 4,
            "vision_config": SIGLIP,
            "text_config": {
                "model_type": "gemma3_text",
                "vocab_size": 101,
                "hidden_size": 24,
                "intermediate_size": 35,
                "num_hidden_layers": 3,
                "sliding_window": 11,
                "sliding_window_pattern": 2,
                "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            },
        },
        GAINS_LESS_ONE,
        gguf=False,
    ),
    "gemma4": Case(
        gemma4("gemma4_text", [S, F, S, F, S, F], global_head_dim=24, rope_parameters=GEMMA4_ROPE)
        | {"hidden_size_per_layer_input": 7, "vocab_size_per_layer_input": 101}
        | {"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "final_logit_softcapping": 5.0},
        GEMMA4_SPREADS,
        convert=convert,
    ),
    "gemma4-experts": Case(
        {
            "model_type": "gemma4",
            "text_config": gemma4("gemma4_text", [S, F], global_head_dim=16)
            | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
            | {"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2}
            | {"moe_intermediate_size": 13, "hidden_size_per_layer_input": 0}
            | {"final_logit_softcapping": 30.0},
        },
        GEMMA4_SPREADS,
        convert=convert,
    ),
    "gemma4-unified": Case(
        {
            "model_type": "gemma4_unified",
            "text_config": gemma4("gemma4_unified_text", [F, S, S, F], num_kv_shared_layers=1)
            | {"attention_bias": True, "attention_k_eq_v": True}
            | {"per_layer_config": {i: {"head_dim": 20, "num_key_value_heads": 1} for i in "03"}},
        },
        GEMMA4_SPREADS,
        gguf=False,
    ),
}
