"""What the recorded models leave out: other spellings of the same files, and refusals."""

import math

import numpy as np
import pytest
from tiny_models import (
    fixture,
    log_probability_error,
    seeded_weight,
    tensors_of,
    tiny_folder,
    tiny_model,
    write_folder,
    write_stored_gguf,
)

# E2M1, from the Open Compute Project's Microscaling specification.
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def mxfp4_folders():
    """The config, the tensors with experts in MXFP4, and the same with experts in floats."""
    stored = fixture("gpt-oss")
    wider = {44: 96, 27: 64, 54: 128}
    floats = {
        name: seeded_weight(name, [wider.get(n, n) for n in shape])
        for name, shape in stored["shapes"].items()
    }
    packed = dict(floats)
    random = np.random.RandomState(3)
    for name in [name for name in floats if name.endswith("_proj")]:
        experts, columns, rows = packed.pop(name).shape
        codes = random.randint(16, size=(experts, rows, columns // 32, 32)).astype(np.uint8)
        scales = random.randint(120, 123, size=codes.shape[:3]).astype(np.uint8)
        packed[f"{name}_blocks"] = codes[..., ::2] | codes[..., 1::2] << 4
        packed[f"{name}_scales"] = scales
        values = FP4[codes] * np.exp2(scales[..., None] - np.float32(127))
        floats[name] = values.reshape(experts, rows, columns).swapaxes(1, 2).copy()
    # With every expert chosen, rounding cannot change a choice.
    sizes = {"hidden_size": 96, "intermediate_size": 64, "num_experts_per_tok": 5}
    return stored["config"] | sizes, packed, floats


def test_mxfp4_folder_agrees_with_its_decoded_weights(logits, tmp_path):
    config, packed, floats = mxfp4_folders()
    exact = logits(write_folder(tmp_path / "floats", config, floats), range(40))
    config["quantization_config"] = {"quant_method": "mxfp4"}
    model = write_folder(tmp_path / "packed", config, packed)
    ours = logits(model, range(40))
    # Only the rounding of activations to eight bits lies between them.
    assert np.linalg.norm(ours - exact) < 0.03 * np.linalg.norm(exact)
    assert logits(model, range(40), "-b", 3, env={"PUNA_ISA": "scalar"}).tobytes() == ours.tobytes()


def test_mxfp4_codes_must_be_bytes(refused, tmp_path):
    config, packed, _ = mxfp4_folders()
    name = "model.layers.1.mlp.experts.down_proj_blocks"
    packed[name] = packed[name].astype(np.float32)
    assert name in refused("inspect", write_folder(tmp_path, config, packed))


@pytest.mark.parametrize("endless", [math.inf, {"__float__": "Infinity"}])
def test_config_may_hold_numbers_that_json_lacks(logits, tmp_path, endless):
    expected = fixture("granitehybrid")
    others = {"unused": [math.nan, -math.inf], "note": 'NaN, "Infinity'}
    model = tiny_folder(tmp_path, "granitehybrid", **others, time_step_limit=[0.0, endless])
    assert log_probability_error(logits(model, expected["ids"]), expected) < 0.01


@pytest.mark.parametrize("name", ["deepseek-v3", "glm4moe"])
def test_layers_that_predict_further_tokens_go_unused(logits, tmp_path, name):
    stored = fixture(name)
    tensors = tensors_of(stored) | {"model.layers.2.eh_proj.weight": np.ones((2, 2), np.float32)}
    model = write_folder(tmp_path, stored["config"] | {"num_nextn_predict_layers": 1}, tensors)
    assert log_probability_error(logits(model, stored["ids"]), stored) < 0.01


def test_early_rwkv_file_with_its_blends_apart_gives_the_same_bits(logits, tmp_path):
    stored = fixture("rwkv6.gguf")
    tensors = tensors_of(stored)
    for name in [name for name in tensors if "lerp_fused" in name]:
        for part, blend in zip("wkvrg", tensors.pop(name), strict=True):
            tensors[name.replace("fused", part)] = blend
    apart = write_stored_gguf(tmp_path / "apart.gguf", stored | {"shapes": {}, "values": tensors})
    fused = tiny_model(tmp_path, "rwkv6.gguf")
    assert logits(apart, range(20)).tobytes() == logits(fused, range(20)).tobytes()
