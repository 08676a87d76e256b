"""Records what transformers computes in float32, for tests/data/models.

Needs: pip install torch transformers gguf
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import tiny_models

COMMON = {
    "vocab_size": 101,
    "num_hidden_layers": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def config(
    kind: str, width: int, ffn: int, heads: int, kv_heads: int, **more: Any
) -> dict[str, Any]:
    sizes = {
        "hidden_size": width,
        "intermediate_size": ffn,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
    }
    return {"model_type": kind} | COMMON | sizes | more


CONFIGS = {
    "llama2": config("llama", 64, 96, 4, 4),
    "llama3": config("llama", 108, 75, 6, 2, rope_scaling=LLAMA3_SCALING, tie_word_embeddings=True),
    "llama3-rope-parameters": config(
        "llama", 40, 33, 2, 1, rope_parameters=LLAMA3_SCALING | {"rope_theta": 500.0}
    ),
    "llama-biases": config("llama", 33, 17, 3, 1, head_dim=2, attention_bias=True, mlp_bias=True),
    "llama-linear-rope": config(
        "llama", 48, 50, 2, 2, rope_scaling={"type": "linear", "factor": 4.0}
    ),
    "mistral": config("mistral", 70, 130, 4, 2, head_dim=26, sliding_window=None),
    "mistral-window": config("mistral", 56, 90, 4, 1, sliding_window=9),
    "qwen2": config("qwen2", 70, 131, 7, 1, sliding_window=4, tie_word_embeddings=True),
    "qwen2-window": config(
        "qwen2", 48, 64, 4, 2, use_sliding_window=True, sliding_window=7, max_window_layers=1
    ),
    "qwen3": config("qwen3", 51, 77, 4, 2, head_dim=38),
    "qwen3-layer-types": config(
        "qwen3",
        32,
        40,
        2,
        1,
        attention_bias=True,
        use_sliding_window=True,
        sliding_window=5,
        layer_types=["sliding_attention", "full_attention"],
    ),
}

QUESTION = "Name three rivers in Europe, and say which countries they cross."


def expectations(model: Any, ids: list[int]) -> dict[str, Any]:
    with torch.no_grad():
        best = model(torch.tensor([ids])).logits[0].log_softmax(-1).topk(5)
    return {
        "ids": ids,
        "top_ids": best.indices.tolist(),
        "top_log_probabilities": best.values.double().round(decimals=4).tolist(),
    }


def load(source: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager"
    )


def tiny_fixture(settings: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.json").write_text(json.dumps(settings))
        AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder)).save_pretrained(folder)
        saved = tiny_models.load_file(folder / "model.safetensors")
        shapes = {key: list(tensor.shape) for key, tensor in saved.items()}
        tiny_models.write_folder(folder, settings, tiny_models.seeded_tensors(shapes))
        ids = np.random.RandomState(0).randint(settings["vocab_size"], size=70).tolist()
        return {"config": settings, "shapes": shapes} | expectations(load(name), ids)


def smol_fixture() -> dict[str, Any]:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model, tokenizer = load(name), AutoTokenizer.from_pretrained(name)
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}],
        add_generation_prompt=True,
        return_tensors="pt",
        return_dict=True,
    )
    ids = model.generate(**prompt, do_sample=False, max_new_tokens=60)[0].tolist()
    answer = tokenizer.decode(ids[prompt["input_ids"].shape[1] :], skip_special_tokens=True)
    return {"question": QUESTION, "answer": answer} | expectations(model, ids)


def save(name: str, fixture: dict[str, Any]) -> None:
    lines = (
        f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}"
        for key, value in fixture.items()
    )
    (tiny_models.FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    wanted = sys.argv[1:] or [*CONFIGS, "smollm2-135m"]
    for name in wanted:
        save(name, tiny_fixture(CONFIGS[name]) if name in CONFIGS else smol_fixture())


if __name__ == "__main__":
    main()
