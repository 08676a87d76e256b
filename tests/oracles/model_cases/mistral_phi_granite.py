from pathlib import Path
from typing import Any
from unittest import mock

import llama_cpp_oracle

from model_cases import Case, Settings, decoder

YARN = {
    "rope_type": "yarn",
    "rope_theta": 1000.0,
    "factor": 32.0,
    "original_max_position_embeddings": 16,
    "beta_fast": 2.0,
    "beta_slow": 0.5,
    "mscale": 1.0,
    "mscale_all_dim": 0.6,
    "llama_4_scaling_beta": 0.3,
}
PIXTRAL = {
    "model_type": "pixtral",
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 8,
    "patch_size": 4,
}
MULTIPLIERS = {
    "embedding_multiplier": 6.0,
    "attention_multiplier": 0.15,
    "residual_multiplier": 0.4,
    "logits_scaling": 1.7,
}
EXPERTS = MULTIPLIERS | {"num_local_experts": 7, "num_experts_per_tok": 3}


def convert_mistral3(folder: Path, output: Path) -> None:
    """This converter hands its work to another, which must not look for a tokenizer either."""

    def set_no_vocabulary(converter: Any) -> None:
        converter.gguf_writer.add_tokenizer_model("none")

    with mock.patch("conversion.llama.LlamaModel.set_vocab", set_no_vocabulary):
        llama_cpp_oracle.convert(folder, output)


def phi3(original: int, pairs: int, kind: str = "longrope") -> Settings:
    scaling = {
        "type": kind,
        "short_factor": [1 + 0.1 * i for i in range(pairs)],
        "long_factor": [1.5 + 2 * i for i in range(pairs)],
    }
    config = decoder("phi3", 96, 53, 4, 2, pad_token_id=0, eos_token_id=2, rope_scaling=scaling)
    return config | {"original_max_position_embeddings": original}


CASES = {
    "ministral3": Case(
        {
            "model_type": "mistral3",
            "image_token_index": 200,
            "vision_config": PIXTRAL,
            "text_config": decoder("ministral3", 50, 61, 4, 2, head_dim=18, rope_parameters=YARN)
            | {"tie_word_embeddings": True},
        },
        auto_class="AutoModelForImageTextToText",
        convert=convert_mistral3,
    ),
    # With the class's own YaRN. llama.cpp ignores this window, and Phi-3's.
    "ministral3-window": Case(decoder("ministral3", 34, 45, 8, 2, sliding_window=9), gguf=False),
    # llama.cpp chooses LongRoPE's factors by its context size, which is 256 at least.
    "phi3-short": Case(phi3(256, 12)),
    "phi3-long": Case(phi3(32, 9) | {"partial_rotary_factor": 0.75, "tie_word_embeddings": True}),
    "phi3-window": Case(phi3(32, 12, "yarn") | {"sliding_window": 9}, gguf=False),
    "granite": Case(
        decoder("granite", 56, 75, 4, 2, **MULTIPLIERS, attention_bias=True, mlp_bias=True)
    ),
    "granitemoe": Case(decoder("granitemoe", 44, 21, 2, 1, **EXPERTS, tie_word_embeddings=True)),
    "granitemoe-shared": Case(
        decoder("granitemoeshared", 44, 21, 2, 2, **EXPERTS, shared_intermediate_size=27)
    ),
}
