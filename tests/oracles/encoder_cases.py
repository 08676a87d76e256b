"""The tiny models that tests/data/encoders records."""

from dataclasses import dataclass, field
from typing import Any

Settings = dict[str, Any]
WIDTH, FFN = 48, 72


@dataclass
class EncoderCase:
    config: Settings
    # The transformers class that saves it. Without one, `shapes` gives the tensors, and llama.cpp
    # is the reference for the folder too.
    saved_by: str | None
    files: Settings = field(default_factory=dict)
    shapes: dict[str, list[int]] | None = None
    spreads: dict[str, list[float]] = field(default_factory=dict)
    gguf: bool = True


def recipe(pooling: Settings, *later: str | Settings, **files: Settings) -> Settings:
    """Each later module is a name, or the settings of a Dense."""
    names = ["Transformer", "Pooling"] + [one if isinstance(one, str) else "Dense" for one in later]
    made: Settings = {f"{name}.json": contents for name, contents in files.items()}
    made["modules.json"] = [
        {
            "idx": i,
            "name": str(i),
            "path": f"{i}_{name}" if i else "",
            "type": f"sentence_transformers.models.{name}",
        }
        for i, name in enumerate(names)
    ]
    made["1_Pooling/config.json"] = {"word_embedding_dimension": WIDTH} | pooling
    for i, dense in enumerate(later, 2):
        if not isinstance(dense, str):
            shape = [dense["out_features"], dense["in_features"]]
            made[f"{i}_Dense/config.json"] = dense
            made[f"{i}_Dense/model.safetensors"] = (
                {"linear.weight": shape}
                | ({"linear.bias": shape[:1]} if dense.get("bias", True) else {})
                | ({"residual.weight": shape} if dense.get("use_residual") else {})
            )
    return made


def bert(kind: str = "bert", **more: Any) -> Settings:
    sizes = {"vocab_size": 40, "hidden_size": WIDTH, "intermediate_size": FFN}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 6, "max_position_embeddings": 160}
    return {"model_type": kind, "layer_norm_eps": 1e-5, "type_vocab_size": 2} | sizes | more


def t5(**more: Any) -> Settings:
    sizes = {"vocab_size": 40, "d_model": WIDTH, "d_ff": FFN, "d_kv": 10, "num_heads": 3}
    sizes |= {"num_layers": 2, "relative_attention_num_buckets": 32, "decoder_start_token_id": 1}
    return {"model_type": "t5", "layer_norm_epsilon": 1e-6, "eos_token_id": 3} | sizes | more


def encoder_shapes(prefix: str, layers: list[Settings], first_norm: str) -> dict[str, list[int]]:
    """A name that is given a single size is a norm, and one that is given three has a bias."""
    named: Settings = {
        "embeddings.word_embeddings": [40, WIDTH],
        "embeddings.token_type_embeddings": [2, WIDTH],
        first_norm: [WIDTH],
    }
    for i, layer in enumerate(layers):
        named |= {f"{prefix}.{i}.{name}": shape for name, shape in layer.items()}
    shapes = {f"{name}.weight": shape[:2] for name, shape in named.items()}
    return shapes | {f"{name}.bias": shape[:1] for name, shape in named.items() if len(shape) != 2}


NORM, SQUARE, DOWN = [WIDTH], [WIDTH, WIDTH, 1], [WIDTH, FFN, 1]
JINA = bert(architectures=["JinaBertForMaskedLM"], position_embedding_type="alibi")
JINA |= {"feed_forward_type": "geglu"}
JINA_ATTENTION = {f"attention.self.{name}": SQUARE for name in ["query", "key", "value"]}
JINA_ATTENTION |= {"attention.output.dense": SQUARE, "attention.output.LayerNorm": NORM}
JINA_TEXT = {"mlp.gated_layers": [2 * FFN, WIDTH], "mlp.wo": DOWN, "mlp.layernorm": NORM}
JINA_CODE = {"mlp.up_gated_layer": [2 * FFN, WIDTH], "mlp.down_layer": DOWN}
JINA_CODE |= {"layer_norm_1": NORM, "layer_norm_2": NORM}
JINA_CODE |= {"attention.self.layer_norm_q": NORM, "attention.self.layer_norm_k": NORM}

NOMIC: Settings = {"model_type": "nomic_bert", "architectures": ["NomicBertModel"]}
NOMIC |= {"vocab_size": 40, "n_embd": WIDTH, "n_inner": FFN, "n_head": 4, "n_layer": 2}
NOMIC |= {"n_positions": 8192, "layer_norm_epsilon": 1e-5, "activation_function": "swiglu"}
NOMIC |= {"rotary_emb_base": 300, "rotary_emb_fraction": 1.0, "rotary_emb_scale_base": None}
NOMIC |= dict.fromkeys(["causal", "prenorm", "rotary_emb_interleaved"], False)
NOMIC_BIASES = ["qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"]
NOMIC_ATTENTION = {"attn.Wqkv": [3 * WIDTH, WIDTH, 1], "attn.out_proj": SQUARE}
NOMIC_ATTENTION |= {"norm1": NORM, "norm2": NORM}
NOMIC_MOE_LAYERS = [
    NOMIC_ATTENTION | {"mlp.fc1": [FFN, WIDTH, 1], "mlp.fc2": DOWN},
    NOMIC_ATTENTION | {"mlp.router.layer": [4, WIDTH]},
]

QWEN3 = bert("qwen3", head_dim=16, num_key_value_heads=2, rms_norm_eps=1e-6)
MEAN = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}
ONE_LABEL: Settings = {"id2label": {"0": "score"}}
EVERY_MODE = ["cls_token", "mean_tokens", "max_tokens", "mean_sqrt_len_tokens"]
EVERY_MODE += ["lasttoken", "weightedmean_tokens"]
TORCH = "torch.nn.modules."
# T5 does not scale its scores, so its queries start small. The biases must matter.
T5_SPREADS = {"q.weight": [0, 0.07], "relative_attention_bias.weight": [0, 1.5]}

CASES = {
    "bert": EncoderCase(bert(), "BertModel", recipe(MEAN, "Normalize")),
    "bert-bare": EncoderCase(bert(hidden_act="relu"), "BertForMaskedLM", gguf=False),
    "bert-dense": EncoderCase(
        bert(),
        "BertModel",
        recipe(
            {"pooling_mode": "mean", "include_prompt": False},
            {"in_features": WIDTH, "out_features": 30},
            "Normalize",
            {"in_features": 30, "out_features": 21, "bias": False, "use_residual": True}
            | {"activation_function": TORCH + "activation.GELU"},
            "Normalize",
            sentence_bert_config={"do_lower_case": True, "max_seq_length": 150},
            config_sentence_transformers={
                "prompts": {"query": "W5 [SEP] w6 ", "document": "w9 "},
                "default_prompt_name": "query",
                "truncate_dim": 17,
            },
        ),
        gguf=False,
    ),
    "bert-every-pooling": EncoderCase(
        bert(),
        "BertModel",
        recipe({f"pooling_mode_{mode}": True for mode in EVERY_MODE}),
        gguf=False,
    ),
    "bert-rank": EncoderCase(bert(**ONE_LABEL), "BertForSequenceClassification", gguf=False),
    "roberta": EncoderCase(
        bert("roberta", pad_token_id=1, type_vocab_size=1),
        "RobertaModel",
        recipe({"pooling_mode": "cls"}),
    ),
    "xlm-roberta-rank": EncoderCase(
        bert("xlm-roberta", pad_token_id=1, type_vocab_size=1, **ONE_LABEL),
        "XLMRobertaForSequenceClassification",
    ),
    "nomic-bert": EncoderCase(
        NOMIC
        | dict.fromkeys(NOMIC_BIASES, False)
        | bert("nomic_bert", num_attention_heads=4, rope_parameters={"rope_theta": 300.0}),
        "NomicBertModel",
        recipe(MEAN),
    ),
    "nomic-bert-moe": EncoderCase(
        NOMIC
        | bert("nomic_bert", num_attention_heads=4, rope_parameters={"rope_theta": 300.0})
        | dict.fromkeys(NOMIC_BIASES, True)
        | {
            "activation_function": "gelu",
            "moe_every_n_layers": 2,
            "num_experts": 4,
            "moe_top_k": 2,
        },
        None,
        recipe(MEAN, "Normalize"),
        encoder_shapes("encoder.layers", NOMIC_MOE_LAYERS, "emb_ln")
        | {f"encoder.layers.1.mlp.experts.mlp.w{i}": [4 * FFN, WIDTH] for i in [1, 2]}
        | {"encoder.layers.1.mlp.experts.bias": [WIDTH]},
        {"experts.bias": [0, 0]},  # llama.cpp's converter drops it
    ),
    "jina-bert-v2": EncoderCase(
        JINA,
        None,
        recipe(MEAN, "Normalize"),
        encoder_shapes("encoder.layer", [JINA_ATTENTION | JINA_TEXT] * 2, "embeddings.LayerNorm"),
    ),
    "jina-bert-v2-code": EncoderCase(
        JINA,
        None,
        recipe(MEAN, "Normalize"),
        encoder_shapes("encoder.layer", [JINA_ATTENTION | JINA_CODE] * 2, "embeddings.LayerNorm"),
    ),
    "t5encoder": EncoderCase(t5(), "T5EncoderModel", recipe(MEAN), spreads=T5_SPREADS),
    "t5": EncoderCase(
        t5(relative_attention_num_buckets=18, relative_attention_max_distance=50),
        "T5ForConditionalGeneration",
        spreads=T5_SPREADS | {"shared.weight": [0, 1]},
        gguf=False,
    ),
    "flan-t5": EncoderCase(
        t5(
            feed_forward_proj="gated-gelu",
            tie_word_embeddings=False,
            num_layers=3,
            num_decoder_layers=2,
        ),
        "T5ForConditionalGeneration",
        shapes={"lm_head.weight": [40, WIDTH]},
        spreads=T5_SPREADS,
    ),
    "qwen3-embedding": EncoderCase(
        QWEN3 | {"architectures": ["Qwen3ForCausalLM"]},
        "Qwen3Model",
        recipe({"pooling_mode_lasttoken": True}, "Normalize"),
    ),
    "qwen3-rank": EncoderCase(
        QWEN3 | ONE_LABEL | {"pad_token_id": 1}, "Qwen3ForSequenceClassification", gguf=False
    ),
    "qwen3-reranker": EncoderCase(
        QWEN3 | {"tie_word_embeddings": True, "max_position_embeddings": 256},
        "Qwen3ForCausalLM",
        {"README.md": "# Qwen3-Reranker"},
    ),
}
