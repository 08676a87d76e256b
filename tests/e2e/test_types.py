"""Whole models in each type of weight and of cache."""

import json
import re
from pathlib import Path

import gguf
import numpy as np
import pytest
from tiny_models import (
    fixture,
    gguf_contents,
    tensors_of,
    tiny_folder,
    tiny_model,
    write_gguf,
    write_stored_gguf,
)

QUANT = Path(__file__).resolve().parents[1] / "data" / "quant"
WEIGHT_TYPES = sorted(path.stem for path in QUANT.glob("*.bin") if "." not in path.stem)
# Each bound is about three times the type's own error in one value, relative to the values' size.
CACHE_TYPES = {"bf16": 0.01, "q8_0": 0.02, "q5_1": 0.12, "q5_0": 0.13, "q4_1": 0.24, "q4_0": 0.26}


def distance(ours, exact):
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact)


def in_float32(model, folder):
    """The model as the gguf package decodes it."""
    file = gguf.GGUFReader(model)
    settings = {
        key: field.contents() for key, field in file.fields.items() if key.startswith("llama.")
    }
    floats = {
        t.name: gguf.dequantize(t.data, t.tensor_type).astype(np.float32) for t in file.tensors
    }
    return write_gguf(folder / "f.gguf", "llama", settings, floats)


@pytest.mark.parametrize("type_name", WEIGHT_TYPES)
def test_each_weight_type_has_the_same_bits_every_way(puna, logits, isas, random_model, type_name):
    model = random_model(type_name)
    assert type_name in json.loads(puna("inspect", model, "--json").stdout)["types"]
    ours = logits(model, range(20))
    assert ours.std() > 0
    for isa, batch in zip(isas, [20, 1, 3, 7, 2], strict=False):
        assert (
            logits(model, range(20), "-b", batch, env={"PUNA_ISA": isa}).tobytes() == ours.tobytes()
        )


@pytest.mark.parametrize(
    "type_name", [name for name in WEIGHT_TYPES if name not in ("Q1_0", "Q2_0", "F8_E4M3")]
)
def test_a_file_agrees_with_the_gguf_packages_decoding_of_it(
    logits, random_model, tmp_path, type_name
):
    model = random_model(type_name)
    exact = logits(in_float32(model, tmp_path), range(40))
    # Only the rounding of activations to eight bits, about 0.5% at each matrix, lies between them.
    assert distance(logits(model, range(40)), exact) < 0.03


def test_bf16_weights_meet_rounded_activations_unless_floats_are_asked_for(
    logits, refused, isas, random_model, tmp_path
):
    model = random_model("BF16")
    exact = logits(in_float32(model, tmp_path), range(40))
    rounded = logits(model, range(40))
    # BF16 rounds by up to 0.4%.
    assert 0 < distance(rounded, exact) < 0.01
    assert logits(model, range(40), env={"PUNA_ACTIVATIONS": ""}).tobytes() == rounded.tobytes()
    for isa in isas:
        kept = logits(model, range(40), env={"PUNA_ACTIVATIONS": "f32", "PUNA_ISA": isa})
        assert kept.tobytes() == exact.tobytes()
    assert "must be f32 or empty" in refused("bench", model, env={"PUNA_ACTIVATIONS": "f16"})


@pytest.mark.parametrize("name", ["qwen2.gguf", "qwen3moe.gguf", "phi3-short.gguf"])
def test_a_scale_beside_a_weight_multiplies_it(logits, tmp_path, name):
    stored = fixture(name)
    tensors = tensors_of(stored)
    for weight, values in list(tensors.items()):
        if values.ndim > 1 and weight.startswith("blk."):
            # Powers of two, so that nothing rounds; one for each expert.
            scales = np.float32(2) ** (1 + np.arange(len(values) if values.ndim == 3 else 1) % 3)
            scales = scales.astype(np.float32)
            tensors[weight] = values / scales.reshape(-1, *[1] * (values.ndim - 1))
            tensors[weight.replace(".weight", ".scale")] = scales
            tensors[weight.replace(".weight", ".input_scale")] = scales
    tensors["blk.0.attn_k.k_scale"] = tensors["blk.0.attn_v.v_scale"] = np.float32([3])
    scaled = logits(write_stored_gguf(tmp_path / "scaled.gguf", stored, tensors), range(20))
    assert scaled.tobytes() == logits(tiny_model(tmp_path, name), range(20)).tobytes()


@pytest.mark.parametrize(
    ("number", "named"), [(31, "Q4_0_4_4.*retired"), (200, "unknown weight type 200")]
)
def test_a_retired_or_unknown_type_is_named(refused, tmp_path, number, named):
    architecture, settings, tensors = gguf_contents(tiny_folder(tmp_path, "llama2"))
    kind = gguf.GGMLQuantizationType.Q4_0
    tensors["output.weight"] = (kind, gguf.quantize(tensors["output.weight"], kind))
    model = write_gguf(tmp_path / "model.gguf", architecture, settings, tensors)
    data = bytearray(model.read_bytes())
    # After its name come the count of dimensions, two sizes, and the type.
    data[data.index(b"\x0d" + bytes(7) + b"output.weight") + 8 + 13 + 4 + 16] = number
    model.write_bytes(data)
    assert re.search(f"output.weight.*{named}", refused("inspect", model))


@pytest.mark.parametrize("option", ["-ctk", "-ctv"])
@pytest.mark.parametrize(("type_name", "bound"), CACHE_TYPES.items())
def test_each_cache_type_is_close_and_has_the_same_bits_every_way(
    logits, isas, random_model, option, type_name, bound
):
    model = random_model("F32")
    ours = logits(model, range(70), option, type_name)
    assert 0 < distance(ours, logits(model, range(70))) < bound
    for isa, batch in zip(isas, [70, 1, 3, 7, 2], strict=False):
        again = logits(model, range(70), option, type_name, "-b", batch, env={"PUNA_ISA": isa})
        assert again.tobytes() == ours.tobytes()


def test_inspect_counts_the_cache_in_its_types(puna, random_model):
    options = ["--json", "-c", 1024, "-ctk", "q8_0", "-ctv", "Q4_0"]
    memory = json.loads(puna("inspect", random_model("Q4_0"), *options).stdout)["memory"]
    layers, heads, blocks = 2, 2, 2
    assert memory["cache"] == 1024 * layers * heads * blocks * (34 + 18)
