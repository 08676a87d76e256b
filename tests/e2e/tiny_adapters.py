"""LoRA adapters for the tiny models, whose weights come from a seed too."""

import json

import numpy as np
import tiny_models
from safetensors.numpy import load_file, save_file

FIXTURES = tiny_models.FIXTURES.with_name("adapters")
ROOT = "base_model.model."
CASES = sorted(path.stem for path in FIXTURES.glob("*.json"))
CONVERTED = sorted(path.stem for path in FIXTURES.glob("*.gguf"))


def fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def seeded_halves(shapes, seed=""):
    """Exact in F16, so that a converted adapter is small and loses nothing."""
    return {
        name: (0.3 * tiny_models.seeded_weight(seed + name, shape)).astype(np.float16)
        for name, shape in shapes.items()
    }


def tensors_of(stored):
    model = tiny_models.tensors_of(tiny_models.fixture(stored["model"]))
    copies = {name: model[own] for name, own in stored["copies"].items()}
    halves = seeded_halves(stored["shapes"])
    turned = {name: halves[own].T.copy() for name, own in stored.get("turned", {}).items()}
    return halves | turned | copies


def write_peft(folder, config, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "adapter_model.safetensors", metadata={"format": "pt"})
    return folder


def tiny_adapter(folder, name, **config_changes):
    stored = fixture(name)
    return write_peft(folder, stored["config"] | config_changes, tensors_of(stored))


def pairs_for(folder, rank, seed="", part="_proj"):
    """A seeded adapter of the folder's matrices, with an alpha of twice the rank."""
    shapes = {}
    for name, weight in load_file(folder / "model.safetensors").items():
        if part in name and weight.ndim == 2:
            stem = ROOT + name.removesuffix("weight")
            shapes[stem + "lora_A.weight"] = [rank, weight.shape[1]]
            shapes[stem + "lora_B.weight"] = [weight.shape[0], rank]
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank}
    return write_peft(folder.parent / f"lora{rank}{seed}", config, seeded_halves(shapes, seed))
