from pathlib import Path
from typing import Any

import tiny_models

from model_cases import Case, Settings, decoder

Shapes = dict[str, list[int]]


def small(kind: str, **settings: Any) -> Settings:
    return {"model_type": kind, "vocab_size": 101} | settings


def gpt(kind: str, width: int, heads: int, **more: Any) -> Settings:
    return (
        small(kind, n_embd=width, n_head=heads, n_layer=2, n_positions=90, n_ctx=90)
        | EPSILON
        | more
    )


def falcon(width: int, heads: int, **more: Any) -> Settings:
    return (
        small("falcon", hidden_size=width, num_attention_heads=heads, num_hidden_layers=2)
        | EPSILON
        | more
    )


def mosaic(kind: str, width: int, heads: int, **more: Any) -> Settings:
    return small(kind, d_model=width, n_heads=heads, n_layers=2, max_seq_len=90, **more)


def layered(prefix: str, count: int, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{i}.{name}": shape for i in range(count) for name, shape in shapes.items()}


def gguf_case(
    architecture: str, keys: Settings, layer: Shapes, ends: Shapes, spreads: dict[str, list[float]]
) -> Case:
    """One that is given in GGUF's own names, where llama.cpp's converter cannot write it."""
    kinds = {int: "UINT32", float: "FLOAT32", str: "STRING"}
    settings = {"general.architecture": architecture, "tokenizer.ggml.model": "none"} | {
        f"{architecture}.{key}": value
        for key, value in (keys | {"vocab_size": 101, "context_length": 90}).items()
    }
    shapes = ends | layered("blk", keys["block_count"], layer)
    stored = {
        "keys": {key: [[kinds[type(value)]], value] for key, value in settings.items()},
        "shapes": shapes,
        "spreads": spreads,
        "values": {},
    }

    def convert(_: Path, output: Path) -> None:
        tiny_models.write_stored_gguf(output, stored)

    return Case({"vocab_size": 101}, spreads, auto_class=None, shapes=shapes, convert=convert)


def baichuan(layers: int) -> Case:
    return gguf_case(
        "baichuan",
        {
            "block_count": layers,
            "embedding_length": 24,
            "feed_forward_length": 19,
            "attention.head_count": 3,
            "attention.layer_norm_rms_epsilon": 1e-6,
        },
        {f"attn_{part}.weight": [24, 24] for part in ["q", "k", "v", "output"]}
        | {
            "attn_norm.weight": [24],
            "ffn_norm.weight": [24],
            "ffn_gate.weight": [19, 24],
            "ffn_up.weight": [19, 24],
            "ffn_down.weight": [24, 19],
        },
        {"token_embd.weight": [101, 24], "output_norm.weight": [24], "output.weight": [101, 24]},
        # So many layers of the usual size would be chaotic.
        {
            "token_embd.weight": [0, 1],
            "attn_output.weight": [0, 0.04],
            "ffn_down.weight": [0, 0.02],
        },
    )


def with_biases(shapes: Shapes) -> Shapes:
    return {f"{name}.weight": shape for name, shape in shapes.items()} | {
        f"{name}.bias": shape[:1] for name, shape in shapes.items()
    }


EPSILON = {"layer_norm_epsilon": 1e-5}
TOKENS = {"pad_token_id": 0, "eos_token_id": 1}
NEW_FALCON = {"new_decoder_architecture": True, "num_kv_heads": 2}
DBRX_EXPERTS = {"ffn_hidden_size": 21, "moe_num_experts": 5, "moe_top_k": 2}
DBRX_THETA = {"rope_theta": 500.0}

REFACT = Case(
    gpt("gpt_refact", 42, 6, architectures=["GPTRefactForCausalLM"]),
    auto_class=None,
    shapes={"transformer.wte.weight": [101, 42], "ln_f.weight": [42], "lm_head.weight": [101, 42]}
    | layered(
        "transformer.h",
        2,
        {
            "ln_1.weight": [42],
            "attn.q.weight": [42, 42],
            "attn.kv.weight": [14, 42],
            "attn.c_proj.weight": [42, 42],
            "ln_2.weight": [42],
            "mlp.gate_up_proj.weight": [512, 42],
            "mlp.c_proj.weight": [42, 256],
        },
    ),
)
CHATGLM_FUSED = Case(
    small(
        "chatglm",
        architectures=["ChatGLMModel"],
        num_layers=2,
        hidden_size=48,
        ffn_hidden_size=35,
        num_attention_heads=4,
        multi_query_group_num=2,
        seq_length=90,
        rope_ratio=5,
    ),
    auto_class=None,
    shapes={
        "transformer.embedding.word_embeddings.weight": [101, 48],
        "transformer.encoder.final_layernorm.weight": [48],
        "transformer.output_layer.weight": [101, 48],
    }
    | layered(
        "transformer.encoder.layers",
        2,
        {
            "input_layernorm.weight": [48],
            "self_attention.query_key_value.weight": [96, 48],
            "self_attention.query_key_value.bias": [96],
            "self_attention.dense.weight": [48, 48],
            "post_attention_layernorm.weight": [48],
            "mlp.dense_h_to_4h.weight": [70, 48],
            "mlp.dense_4h_to_h.weight": [48, 35],
        },
    ),
)
MPT_OPTIONAL_TENSORS = gguf_case(
    "mpt",
    {
        "block_count": 2,
        "embedding_length": 30,
        "feed_forward_length": 50,
        "attention.head_count": 3,
        "attention.head_count_kv": 1,
        "attention.layer_norm_epsilon": 1e-5,
        "attention.max_alibi_bias": 16.0,
    },
    with_biases(
        {
            "attn_norm": [30],
            "attn_qkv": [50, 30],
            "attn_output": [30, 30],
            "ffn_norm": [30],
            "ffn_up": [50, 30],
            "ffn_down": [30, 50],
        }
    )
    | {"ffn.act.scales": [50]},
    with_biases({"output_norm": [30]})
    | {"token_embd.weight": [101, 30], "position_embd.weight": [90, 30]},
    {"scales": [2, 0.3]},
)
STABLELM_HEAD_NORMS = gguf_case(
    "stablelm",
    {
        "block_count": 2,
        "embedding_length": 48,
        "feed_forward_length": 41,
        "attention.head_count": 4,
        "attention.head_count_kv": 2,
        "attention.layer_norm_epsilon": 1e-5,
        "rope.dimension_count": 6,
    },
    with_biases({"attn_norm": [48]})
    | {
        "attn_q.weight": [48, 48],
        "attn_k.weight": [24, 48],
        "attn_v.weight": [24, 48],
        "attn_q_norm.weight": [4, 12],
        "attn_k_norm.weight": [2, 12],
        "attn_output.weight": [48, 48],
        "ffn_gate.weight": [41, 48],
        "ffn_up.weight": [41, 48],
        "ffn_down.weight": [48, 41],
    },
    with_biases({"output_norm": [48]})
    | {"token_embd.weight": [101, 48], "output.weight": [101, 48]},
    {"attn_q_norm.weight": [1, 0.3], "attn_k_norm.weight": [1, 0.3]},
)

CASES = {
    "gpt2": Case(gpt("gpt2", 45, 3)),
    "gpt2-scales": Case(
        gpt(
            "gpt2",
            20,
            5,
            n_inner=33,
            activation_function="relu",
            scale_attn_weights=False,
            scale_attn_by_inverse_layer_idx=True,
            tie_word_embeddings=False,
        ),
        {"c_attn.weight": [0, 0.2]},
        gguf=False,
    ),
    "starcoder": Case(gpt("gpt_bigcode", 44, 4)),
    "starcoder-multi-head": Case(
        gpt("gpt_bigcode", 33, 3, multi_query=False, n_inner=50), gguf=False
    ),
    "refact": REFACT,
    "baichuan-7b": baichuan(32),
    "baichuan-13b": baichuan(40),
    "falcon-7b": Case(falcon(50, 5, num_kv_heads=1)),
    "falcon-40b": Case(falcon(60, 6, **NEW_FALCON)),
    "falcon-11b": Case(
        falcon(
            40,
            4,
            **NEW_FALCON,
            num_ln_in_parallel_attn=1,
            ffn_hidden_size=51,
            rope_theta=500.0,
            activation="relu",
            tie_word_embeddings=False,
        ),
        gguf=False,
    ),
    "falcon-rw": Case(
        falcon(60, 6, alibi=True, bias=True, multi_query=False, parallel_attn=False), gguf=False
    ),
    "persimmon": Case(decoder("persimmon", 60, 77, 5, 5), gguf=False),
    "persimmon-plain": Case(
        decoder(
            "persimmon",
            48,
            50,
            3,
            3,
            qk_layernorm=False,
            hidden_act="gelu",
            partial_rotary_factor=0.25,
            layer_norm_eps=0.1,
        ),
        gguf=False,
    ),
    "bloom": Case(small("bloom", hidden_size=77, n_head=11, n_layer=2) | EPSILON),
    "bloom-normed-residual": Case(
        small(
            "bloom",
            n_embed=36,
            num_attention_heads=4,
            n_layer=2,
            apply_residual_connection_post_layernorm=True,
        ),
        gguf=False,
    ),
    "mpt": Case(
        mosaic(
            "mpt",
            54,
            6,
            architectures=["MPTForCausalLM"],
            attn_config={"alibi": True, "alibi_bias_max": 8, "clip_qkv": 1.5},
        )
    ),
    "mpt-softmax-scale": Case(
        mosaic("mpt", 39, 3, layer_norm_epsilon=0.1, attn_config={"softmax_scale": 0.1}), gguf=False
    ),
    "mpt-optional-tensors": MPT_OPTIONAL_TENSORS,
    "stablelm": Case(
        decoder(
            "stablelm",
            48,
            67,
            3,
            3,
            use_qkv_bias=True,
            partial_rotary_factor=0.25,
            layer_norm_eps=1e-5,
        )
    ),
    "stablelm-12b": Case(
        decoder(
            "stablelm",
            48,
            41,
            4,
            2,
            qk_layernorm=True,
            use_parallel_residual=True,
            partial_rotary_factor=0.5,
            layer_norm_eps=1e-5,
        ),
        gguf=False,
    ),
    "stablelm-head-norms": STABLELM_HEAD_NORMS,
    "olmo": Case(decoder("olmo", 56, 45, 4, 2, clip_qkv=1.5, tie_word_embeddings=True)),
    "olmo-biases": Case(decoder("olmo", 35, 45, 2, 1, head_dim=6, attention_bias=True), gguf=False),
    "dbrx": Case(
        mosaic(
            "dbrx",
            40,
            4,
            **DBRX_THETA,
            attn_config={"kv_n_heads": 2, "clip_qkv": 1.5} | DBRX_THETA,
            ffn_config=DBRX_EXPERTS,
        )
    ),
    "dbrx-raw-weights": Case(
        mosaic(
            "dbrx",
            30,
            3,
            attn_config={"clip_qkv": 8, "rope_theta": 10000.0},
            ffn_config=DBRX_EXPERTS
            | {"moe_normalize_expert_weights": None, "ffn_act_fn": {"name": "gelu"}},
        ),
        gguf=False,
    ),
    "chatglm-fused": CHATGLM_FUSED,
    "glm": Case(decoder("glm", 48, 53, 4, 2, head_dim=12, seq_length=90, **TOKENS)),
    "glm4": Case(decoder("glm4", 50, 37, 3, 1, head_dim=20, attention_bias=False, **TOKENS)),
    "glm4-rope-sections": Case(
        decoder(
            "glm4",
            48,
            37,
            2,
            1,
            head_dim=24,
            **TOKENS,
            rope_parameters={
                "rope_type": "default",
                "rope_theta": 10000.0,
                "mrope_section": [2, 2, 2],
            },
        )
    ),
}
