import json
from pathlib import Path
from typing import Any

import llama_cpp_oracle

from model_cases import Case, Settings, decoder

LINEAR, FULL = "linear_attention", "full_attention"
# Most norms store their gain less one, and slow decays let the state matter.
SPREADS: dict[str, list[float]] = {
    "A_log": [-2, 1],
    "conv1d.weight": [0, 0.5],
    **{
        f"{norm}.weight": [0, 0.3]
        for norm in ["input_layernorm", "post_attention_layernorm", "q_norm", "k_norm", "hc_norm"]
    },
}
EXPERTS = {
    "num_experts": 7,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 19,
    "shared_expert_intermediate_size": 23,
}
ROPE = {"rope_type": "default", "rope_theta": 500.0, "mrope_section": [2, 2, 2]}
VISION = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 2,
    "patch_size": 2,
    "num_position_embeddings": 4,
    "out_hidden_size": 44,
}


def hybrid(kind: str, **more: Any) -> Settings:
    config = decoder(kind, 44, 37, 4, 2, head_dim=24, full_attention_interval=2)
    del config["rope_theta"]
    return config | {
        "num_hidden_layers": 3,
        "rope_parameters": ROPE | {"partial_rotary_factor": 0.5},
        "linear_conv_kernel_dim": 4,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 6,
        "linear_key_head_dim": 12,
        "linear_value_head_dim": 12,
        **more,
    }


def with_vision(kind: str, text: Settings) -> Settings:
    return {"model_type": kind, "text_config": text, "vision_config": VISION}


def convert_without_mtp(folder: Path, output: Path) -> None:
    """As the converter's --no-mtp does: transformers saves no layer for further tokens."""
    config = json.loads((folder / "config.json").read_text())
    llama_cpp_oracle.model_class(config["architectures"][0]).no_mtp = True
    # transformers renames qwen4exp's layer types, and the converter then finds no sparse layer.
    raw = {"hparams": config} if config["model_type"] == "qwen4_exp" else {}
    llama_cpp_oracle.convert(folder, output, **raw)


def case(config: Settings, **more: Any) -> Case:
    return Case(config, SPREADS, convert=convert_without_mtp, **more)


# What llama.cpp cannot run: keys and values of two sizes, biases, and another activation.
UNUSUAL = {
    "linear_key_head_dim": 7,
    "linear_value_head_dim": 19,
    "linear_conv_kernel_dim": 2,
    "attention_bias": True,
    "hidden_act": "gelu",
    "layer_types": [FULL, LINEAR, LINEAR],
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
# With few index heads, blocks would tie at 0, and each reference breaks ties in its own way. The
# end of a text comes three times in the prompt.
QWEN4 = EXPERTS | {
    "hc_count": 3,
    "hc_lowrank": 10,
    "indexer_n_heads": 10,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 14,
    "indexer_budget": 12,
    "indexer_compress_ratio": 4,
    "ple_layer_ids": [1],
    "ple_conv_kernel_size": 4,
    "ngram_size": 3,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 50,
    "split_ngram_parts": 3,
    "eos_token_id": 9,
}
QWEN4_UNUSUAL = {
    "indexer_compress_ratio": 3,
    "indexer_head_dim": 24,
    "rope_parameters": ROPE,
    "ple_layer_ids": [3, 1],
    "ple_embed_dim": 30,
    "ple_conv_kernel_size": 2,
    "ngram_size": 4,
    "split_ngram_parts": 12,
    "eos_token_id": [9, 88],
    "norm_topk_prob": False,
}

CASES = {
    "qwen35": case(hybrid("qwen3_5_text", tie_word_embeddings=True)),
    "qwen35-unusual": case(
        hybrid("qwen3_5_text", **UNUSUAL, rope_parameters=ROPE | YARN), gguf=False
    ),
    "qwen35moe-vision": case(
        with_vision("qwen3_5_moe", hybrid("qwen3_5_moe_text", **EXPERTS, norm_topk_prob=False)),
        auto_class="AutoModelForImageTextToText",
    ),
    "qwen3next": case(hybrid("qwen3_next", **EXPERTS, rope_parameters=None, rope_theta=700.0)),
    "qwen3next-dense-layer": case(
        hybrid("qwen3_next", **EXPERTS, **UNUSUAL, mlp_only_layers=[1], norm_topk_prob=False),
        gguf=False,
    ),
    "qwen4exp-vision": case(
        with_vision(
            "qwen4_exp",
            hybrid(
                "qwen4_exp_text",
                **QWEN4,
                output_gate_type="sigmoid",
                layer_types=[LINEAR, FULL, LINEAR],
            ),
        ),
        auto_class="AutoModelForImageTextToText",
    ),
    "qwen4exp-unusual": case(hybrid("qwen4_exp_text", **(QWEN4 | QWEN4_UNUSUAL)), gguf=False),
}
