"""gpt-oss, the DeepSeek family, and the models with convolutions or recurrences in their layers."""

import json
import re
from pathlib import Path

import conversion
import gguf
import llama_cpp_oracle
import tiny_models

from model_cases import Case, Settings, decoder

Spreads = dict[str, list[float]]

ROUTER: Spreads = {"e_score_correction_bias": [0, 0.1], "expert_bias": [0, 0.1]}

OSS_YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64}
OSS_SPREADS: Spreads = {
    "sinks": [1, 1.5],
    "gate_up_proj": [0, 0.6],
    "down_proj": [0, 0.02],
    "gate_up_proj_bias": [0, 1],
}


def gpt_oss(**more: object) -> Settings:
    experts = {"num_local_experts": 5, "num_experts_per_tok": 2}
    return decoder("gpt_oss", 44, 27, 4, 2, head_dim=14, sliding_window=9, **experts) | more


def latent(kind: str, **more: object) -> Settings:
    sizes = {
        "q_lora_rank": 21,
        "kv_lora_rank": 18,
        "qk_nope_head_dim": 10,
        "qk_rope_head_dim": 8,
        "v_head_dim": 13,
    }
    return decoder(kind, 45, 37, 3, 3, **sizes) | more


def yarn(mscale: float, all_dim: float) -> Settings:
    scales = {"mscale": mscale, "mscale_all_dim": all_dim}
    return {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64} | scales


EXPERTS = {
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 10,
    "n_shared_experts": 2,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 1.5,
}
GROUPS = {"n_group": 4, "topk_group": 2}
SIGMOID = EXPERTS | GROUPS | {"scoring_func": "sigmoid", "norm_topk_prob": True}
V2_LITE = latent("deepseek_v2", **EXPERTS, q_lora_rank=None, rope_scaling=yarn(0.707, 0.707))


def longrope(original: int) -> Settings:
    return {
        "type": "longrope",
        "short_factor": [1.0, 1.5, 2.0, 3.0],
        "long_factor": [2.0, 4.0, 7.0, 9.0],
        "original_max_position_embeddings": original,
    }


def lfm2(kind: str, **more: object) -> Settings:
    layers = {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}
    config = decoder(kind, 40, 50, 4, 2, norm_eps=1e-5, conv_L_cache=3, **layers) | more
    return {key: value for key, value in config.items() if key != "rms_norm_eps"}


LFM2_FFN = {"block_auto_adjust_ff_dim": True, "block_ffn_dim_multiplier": 1.2}
LFM2_EXPERTS = {
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 17,
    "num_dense_layers": 1,
}


def granite(**more: object) -> Settings:
    own = {
        "num_hidden_layers": 3,
        "layer_types": ["mamba", "attention", "mamba"],
        "shared_intermediate_size": 29,
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.6,
        "attention_multiplier": 0.2,
        "logits_scaling": 1.5,
        "position_embedding_type": "nope",
        "mamba_n_heads": 6,
        "mamba_d_head": 14,
        "mamba_n_groups": 1,
        "mamba_d_state": 9,
        "mamba_d_conv": 4,
        "mamba_expand": 2,
        "mamba_chunk_size": 16,
    }
    return decoder("granitemoehybrid", 42, 29, 3, 1, **own) | more


MAMBA: Spreads = {"A_log": [-1, 1], "dt_bias": [-1, 1], "D": [0.5, 0.5], "conv1d.weight": [0, 0.5]}


def rwkv6_shapes(width: int, head: int, ffn: int, layers: int) -> dict[str, list[int]]:
    shapes = {"rwkv.embeddings.weight": [101, width], "head.weight": [101, width]}
    norms = ["rwkv.blocks.0.pre_ln", "rwkv.ln_out"]
    for block in (f"rwkv.blocks.{layer}" for layer in range(layers)):
        norms += [f"{block}.ln1", f"{block}.ln2", f"{block}.attention.ln_x"]
        shapes |= token_mixing_shapes(f"{block}.attention", width, 32, 64)
        shapes[f"{block}.attention.time_faaaa"] = [width // head, head]
        for name in ["receptance", "key", "value", "gate", "output"]:
            shapes[f"{block}.attention.{name}.weight"] = [width, width]
        shapes |= {
            f"{block}.feed_forward.time_maa_k": [1, 1, width],
            f"{block}.feed_forward.time_maa_r": [1, 1, width],
            f"{block}.feed_forward.key.weight": [ffn, width],
            f"{block}.feed_forward.value.weight": [width, ffn],
            f"{block}.feed_forward.receptance.weight": [width, width],
        }
    return shapes | {f"{norm}.{part}": [width] for norm in norms for part in ["weight", "bias"]}


def token_mixing_shapes(prefix: str, width: int, mix: int, decay: int) -> dict[str, list[int]]:
    shapes = {f"time_maa_{part}": [1, 1, width] for part in "xwkvrg"} | {
        "time_maa_w1": [width, 5 * mix],
        "time_maa_w2": [5, mix, width],
        "time_decay": [1, 1, width],
        "time_decay_w1": [width, decay],
        "time_decay_w2": [decay, width],
    }
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def rwkv6_qwen2_shapes(width: int, keys: int, ffn: int) -> dict[str, list[int]]:
    shapes = {"model.embed_tokens.weight": [101, width], "lm_head.weight": [101, width]}
    shapes["model.norm.weight"] = [width]
    for layer in ["model.layers.0", "model.layers.1"]:
        shapes |= token_mixing_shapes(f"{layer}.self_attn", width, 7, 9)
        for name, rows in {"q_proj": width, "k_proj": keys, "v_proj": keys}.items():
            shapes[f"{layer}.self_attn.{name}.weight"] = [rows, width]
            shapes[f"{layer}.self_attn.{name}.bias"] = [rows]
        shapes |= {
            f"{layer}.self_attn.gate.weight": [width, width],
            f"{layer}.self_attn.o_proj.weight": [width, width],
            f"{layer}.input_layernorm.weight": [width],
            f"{layer}.post_attention_layernorm.weight": [width],
            f"{layer}.mlp.gate_proj.weight": [ffn, width],
            f"{layer}.mlp.up_proj.weight": [ffn, width],
            f"{layer}.mlp.down_proj.weight": [width, ffn],
        }
    return shapes


RWKV: Spreads = {f"time_maa_{part}": [0.5, 0.3] for part in "xwkvrg"} | {
    "time_maa_w2": [0, 0.05],
    "time_decay": [-2, 1],
    "time_decay_w2": [0, 0.1],
}


def convert_rwkv(folder: Path, output: Path) -> None:
    # The converter keeps these in its class, from one model to the next.
    conversion.get_model_class("Rwkv6ForCausalLM").lerp_weights.clear()
    llama_cpp_oracle.convert(folder, output)


def convert_lite(folder: Path, output: Path) -> None:
    """llama.cpp wants a q_lora_rank of all but a few known models, and takes 0 for none."""
    config = json.loads((folder / "config.json").read_text())
    llama_cpp_oracle.convert(folder, output, hparams=config | {"q_lora_rank": 0})


def convert_unsplit(folder: Path, output: Path) -> None:
    """As llama.cpp wrote DeepSeek's models before it split attn_kv_b."""
    config = json.loads((folder / "config.json").read_text())
    llama_cpp_oracle.convert(folder, output.with_suffix(".split"))
    reader = gguf.GGUFReader(output.with_suffix(".split"))
    keys = {
        key: [[kind.name for kind in entry.types], entry.contents()]
        for key, entry in reader.fields.items()
        if not key.startswith("GGUF.")
    }
    for part in ["key", "value"]:
        name = f"deepseek2.attention.{part}_length"
        keys[name] = keys.pop(f"{name}_mla")
    keys["deepseek2.attention.head_count_kv"] = keys["deepseek2.attention.head_count"]
    values = {t.name: t.data for t in reader.tensors if not re.search("attn_[kv]_b", t.name)}
    saved = tiny_models.load_file(folder / "model.safetensors")
    for i in range(config["num_hidden_layers"]):
        values[f"blk.{i}.attn_kv_b.weight"] = saved[f"model.layers.{i}.self_attn.kv_b_proj.weight"]
    tiny_models.write_stored_gguf(output, {"keys": keys, "shapes": {}, "values": values})


# A case has no GGUF where llama.cpp or its converter ignores one of its settings.
CASES = {
    "gpt-oss": Case(gpt_oss(rope_scaling=OSS_YARN), OSS_SPREADS),
    "gpt-oss-settings": Case(
        gpt_oss(
            layer_types=["full_attention", "sliding_attention"],
            swiglu_limit=2.5,
            swiglu_alpha=0.9,
            attention_bias=False,
            max_position_embeddings=131072,
        ),
        OSS_SPREADS,
        gguf=False,
    ),
    "deepseek-v2-lite": Case(V2_LITE, convert=convert_lite),
    "deepseek-v2-unsplit": Case(V2_LITE | {"q_lora_rank": 21}, convert=convert_unsplit),
    "deepseek-v2-groups": Case(
        latent(
            "deepseek_v2",
            **EXPERTS,
            **GROUPS,
            topk_method="group_limited_greedy",
            attention_bias=True,
            mlp_bias=True,
            rope_scaling=yarn(1.3, 0.6),
            rms_norm_eps=0.1,
        ),
        gguf=False,
    ),
    "deepseek-v3": Case(latent("deepseek_v3", **SIGMOID, rope_scaling=yarn(1.0, 1.0)), ROUTER),
    "glm4-moe-lite": Case(
        latent("glm4_moe_lite", **EXPERTS, rope_interleave=False, norm_topk_prob=False),
        ROUTER,
        gguf=False,
    ),
    "glm4moe": Case(
        decoder("glm4_moe", 44, 37, 4, 2, head_dim=12, **SIGMOID, attention_bias=True), ROUTER
    ),
    "glm4moe-qk-norm": Case(
        decoder("glm4_moe", 40, 37, 2, 1, use_qk_norm=True, partial_rotary_factor=0.7)
        | EXPERTS
        | {"n_shared_experts": 0},
        ROUTER,
        gguf=False,
    ),
    "minicpm3": Case(
        latent("minicpm3", v_head_dim=15, rope_scaling=longrope(512)),
        {"model.norm.weight": [0.2, 0.05]},
    ),
    "minicpm3-long": Case(
        latent("minicpm3", rope_scaling=longrope(32), q_lora_rank=None, mlp_bias=True)
        | {"scale_emb": 3, "scale_depth": None, "dim_model_base": 30},
        gguf=False,
    ),
    "lfm2": Case(lfm2("lfm2", **LFM2_FFN, block_multiple_of=7), {"conv.conv.weight": [0, 0.4]}),
    "lfm2-biases": Case(
        lfm2("lfm2", conv_bias=True, conv_L_cache=5, block_auto_adjust_ff_dim=False)
        | {"layer_types": None, "full_attn_idxs": [2], "tie_embedding": False},
        {"conv.conv.weight": [0, 0.3]},
        gguf=False,
    ),
    "lfm2moe": Case(lfm2("lfm2_moe", **LFM2_EXPERTS), ROUTER | {"conv.conv.weight": [0, 0.4]}),
    "granitehybrid": Case(granite(tie_word_embeddings=True), MAMBA),
    "granitehybrid-experts": Case(
        granite(num_local_experts=5, num_experts_per_tok=2, intermediate_size=11, mamba_n_groups=2),
        MAMBA,
    ),
    "granitehybrid-rope": Case(
        granite(position_embedding_type="rope", time_step_limit=[0.2, 0.7], hidden_act="gelu")
        | {"mamba_proj_bias": True, "mamba_conv_bias": False, "attention_bias": True}
        | {"mamba_expand": 3, "mamba_d_head": "auto"},
        MAMBA,
        gguf=False,
    ),
    "rwkv6": Case(
        {
            "architectures": ["Rwkv6ForCausalLM"],
            "model_type": "rwkv6",
            "vocab_size": 101,
            "num_hidden_layers": 3,
            "hidden_size": 48,
            "head_size": 16,
            "intermediate_size": 70,
            "layer_norm_epsilon": 1e-5,
            "rescale_every": 2,
        },
        RWKV,
        auto_class=None,
        shapes=rwkv6_shapes(48, 16, 70, 3),
        convert=convert_rwkv,
    ),
    "rwkv6qwen2": Case(
        decoder("rwkv6qwen2", 64, 70, 4, 2, architectures=["RWKV6Qwen2ForCausalLM"])
        | {"lora_rank_tokenshift": 7, "lora_rank_decay": 9},
        RWKV,
        auto_class=None,
        shapes=rwkv6_qwen2_shapes(64, 32, 70),
        convert=convert_rwkv,
    ),
}
