"""The tiny models that tests/data/models records. Each module here has a dict named CASES."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Settings = dict[str, Any]


@dataclass
class Case:
    config: Settings
    # The mean and deviation of the tensors whose names end so, where the usual ones will not do.
    spreads: dict[str, list[float]] = field(default_factory=dict)
    tokens: int = 70
    # The transformers class that saves and loads it; none where transformers lacks the model.
    auto_class: str | None = "AutoModelForCausalLM"
    # The folder's tensors and their shapes, where they are not those that the class saves.
    shapes: dict[str, list[int]] | None = None
    # Whether to record its GGUF and llama.cpp's logits too.
    gguf: bool = True
    # Writes that GGUF from the folder, where llama.cpp's converter cannot.
    convert: Callable[[Path, Path], None] | None = None
    converter_options: Settings = field(default_factory=dict)


def decoder(kind: str, width: int, ffn: int, heads: int, kv_heads: int, **more: Any) -> Settings:
    return {
        "model_type": kind,
        "vocab_size": 101,
        "num_hidden_layers": 2,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "hidden_size": width,
        "intermediate_size": ffn,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
    } | more
