"""Records what PEFT computes with adapters on the tiny models, in tests/data/adapters.

    LLAMA_CPP=path/to/llama.cpp python make_adapter_fixtures.py [NAME]...

NAME.json has the settings and shapes that PEFT saves, and its results in float32 with weights from
a seed. NAME.gguf is what llama.cpp's convert_lora_to_gguf.py makes of that folder.

Needs: pip install torch transformers peft
"""

import json
import logging
import os
import runpy
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOURCE = Path(os.environ["LLAMA_CPP"])
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py"), str(Path(__file__).parents[1] / "e2e")]

import numpy as np  # noqa: E402
import peft  # noqa: E402
import tiny_adapters  # noqa: E402
import tiny_models  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402

Settings = dict[str, Any]


@dataclass
class Case:
    model: str
    settings: Settings
    gguf: bool = False
    # A pair for each expert, as PEFT saved them before transformers stacked experts.
    per_expert: bool = False


def targets(*modules: str, **more: Any) -> Settings:
    return {"target_modules": list(modules)} | more


LINEAR = {"target_modules": "all-linear"}
ENDS = targets("embed_tokens", "lm_head", "k_proj")
STACKS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]
PATTERNS = {
    "rank_pattern": {"v_proj": 5, r"^model.layers.1.mlp.up_proj": 1},
    "alpha_pattern": {r"layers\.0\..*_proj": 2, "down_proj": 9},
}
CASES = {
    "llama": Case("llama3", LINEAR, gguf=True),
    "llama-ends": Case("llama2", ENDS, gguf=True),
    "llama-tied-ends": Case("llama3", ENDS),
    "llama-tied-table": Case("llama3", targets("embed_tokens"), gguf=True),
    "llama-tied-head": Case("llama3", targets("lm_head")),
    "llama-kept-tied": Case("llama3", targets("embed_tokens", ensure_weight_tying=True)),
    "qwen2-patterns": Case("qwen2", LINEAR | PATTERNS | {"use_rslora": True}),
    "phi3-fused": Case("phi3-short", LINEAR, gguf=True),
    "gpt2-fan-in": Case("gpt2", targets("c_attn", "c_proj", "c_fc", fan_in_fan_out=True)),
    "gemma3-table": Case("gemma3", targets("embed_tokens", "q_proj", "down_proj")),
    "falcon-fused": Case("falcon-40b", LINEAR),
    "qwen35-scan": Case("qwen35", LINEAR),
    "deepseek-latent": Case(
        "deepseek-v2-lite", targets("q_proj", "kv_a_proj_with_mqa", "kv_b_proj")
    ),
    "qwen3moe-stacks": Case("qwen3moe", targets(target_parameters=[*STACKS, "mlp.gate.weight"])),
    "qwen3moe-experts": Case("qwen3moe", targets("gate_proj", "up_proj", "down_proj"), True, True),
    "mixtral-stacks": Case("mixtral", targets(target_parameters=[*STACKS, "mlp.gate.weight"])),
    "gpt-oss-stacks": Case("gpt-oss", targets("o_proj", target_parameters=STACKS)),
}


def load(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    )


def describe(case: Case, base: Path, scratch: Path) -> Settings:
    """The settings and tensors that PEFT saves for the case."""
    config = peft.LoraConfig(**{"r": 2, "lora_alpha": 5} | case.settings)
    own = tiny_models.load_file(base / "model.safetensors")
    stored: Settings = {"model": case.model, "shapes": {}, "copies": {}}
    if case.per_expert:
        config.save_pretrained(scratch)
        for name, weight in own.items():
            if ".experts." in name:
                stem = "base_model.model." + name.removesuffix("weight")
                stored["shapes"][stem + "lora_A.weight"] = [config.r, weight.shape[1]]
                stored["shapes"][stem + "lora_B.weight"] = [weight.shape[0], config.r]
    else:
        peft.get_peft_model(load(base), config).save_pretrained(scratch)
        for name, saved in tiny_models.load_file(scratch / "adapter_model.safetensors").items():
            if "lora_" in name:
                stored["shapes"][name] = list(saved.shape)
            else:
                stored["copies"][name] = next(k for k in own if np.array_equal(own[k], saved))
    stored["config"] = json.loads((scratch / "adapter_config.json").read_text())
    stored["config"]["base_model_name_or_path"] = None
    return stored


def convert(adapter: Path, base: Path, output: Path) -> None:
    script = str(SOURCE / "convert_lora_to_gguf.py")
    sys.argv = [script, str(adapter), f"--base={base}", f"--outfile={output}", "--outtype=f16"]
    runpy.run_path(script, run_name="__main__")


def record(name: str, case: Case, scratch: Path) -> None:
    base = tiny_models.tiny_folder(scratch / "base", case.model)
    stored = describe(case, base, scratch / "saved")
    if case.settings.get("ensure_weight_tying"):
        # The head's pair is the table's, turned over.
        stored["turned"] = {
            f"base_model.model.lm_head.lora_{own}.weight": (
                f"base_model.model.model.embed_tokens.lora_embedding_{other}"
            )
            for own, other in [("A", "B"), ("B", "A")]
        }
    tensors = tiny_adapters.tensors_of(stored)
    adapter = tiny_adapters.write_peft(scratch / "adapter", stored["config"], tensors)
    stored["ids"] = tiny_models.fixture(case.model)["ids"][:16]
    with torch.no_grad():
        model = peft.PeftModel.from_pretrained(load(base), adapter)
        best = model(torch.tensor([stored["ids"]])).logits[0].log_softmax(-1).topk(5)
    stored["top_ids"] = best.indices.tolist()
    stored["top_log_probabilities"] = best.values.double().round(decimals=4).tolist()
    lines = (f'"{key}": {json.dumps(stored[key], separators=(",", ":"))}' for key in stored)
    (tiny_adapters.FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if case.gguf:
        convert(adapter, base, tiny_adapters.FIXTURES / f"{name}.gguf")


def main() -> None:
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            record(name, CASES[name], Path(scratch))


if __name__ == "__main__":
    main()
