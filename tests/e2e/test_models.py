"""Logits against transformers, and the same bits however they are computed."""

import json

import numpy as np
import pytest
from tiny_models import (
    TINY,
    fixture,
    gguf_contents,
    log_probability_error,
    seeded_tensors,
    tiny_folder,
    tiny_model,
    write_folder,
    write_gguf,
    write_stored_gguf,
)

TOLERANCE = 0.01


@pytest.mark.parametrize("name", TINY)
def test_tiny_model_matches_its_reference_with_the_same_bits_every_way(
    logits, isas, tmp_path, name
):
    """The reference of a folder is transformers, and that of a GGUF file is llama.cpp."""
    expected, model = fixture(name), tiny_model(tmp_path, name)
    ours = logits(model, expected["ids"])
    assert log_probability_error(ours, expected) < TOLERANCE
    ways = zip([*isas, isas[-1]], [33, 1, 7, 2, 5], [2, 1, 3, 1, 2], strict=False)
    for isa, batch, threads in ways:
        again = logits(model, expected["ids"], "-b", batch, "-t", threads, env={"PUNA_ISA": isa})
        assert again.tobytes() == ours.tobytes()
    assert logits(model, expected["ids"], "--rows", 3).tobytes() == ours[-3:].tobytes()


def test_a_ggufs_yarn_attention_factor_is_passed_over_as_in_llama_cpp(logits, tmp_path):
    stored = fixture("qwen2-yarn.gguf")
    stored["keys"]["qwen2.rope.scaling.yarn_attn_factor"] = [["FLOAT32"], 0.878]
    ours = logits(write_stored_gguf(tmp_path / "m.gguf", stored), stored["ids"])
    assert log_probability_error(ours, stored) < TOLERANCE


def test_fused_qkv_gives_the_same_bits(logits, tmp_path):
    architecture, settings, tensors = gguf_contents(tiny_folder(tmp_path, "qwen2"))
    apart = logits(write_gguf(tmp_path / "a.gguf", architecture, settings, tensors), range(20))
    for layer in range(2):
        for kind in ["weight", "bias"]:
            parts = [tensors.pop(f"blk.{layer}.attn_{part}.{kind}") for part in "qkv"]
            tensors[f"blk.{layer}.attn_qkv.{kind}"] = np.concatenate(parts)
    fused = logits(write_gguf(tmp_path / "b.gguf", architecture, settings, tensors), range(20))
    assert fused.tobytes() == apart.tobytes()


def test_tied_weights_may_be_stored_as_the_head(logits, tmp_path):
    expected = fixture("llama3")
    tensors = seeded_tensors(expected["shapes"])
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    ours = logits(write_folder(tmp_path, expected["config"], tensors), expected["ids"])
    assert log_probability_error(ours, expected) < TOLERANCE


@pytest.mark.parametrize("name", ["llama3", "mistral-window", "qwen3"])
def test_same_bits_across_pages_and_segments(logits, isas, tmp_path, name):
    model = tiny_folder(tmp_path, name)
    ids = np.random.RandomState(1).randint(101, size=400)
    first = logits(model, ids)
    for isa in isas:
        for options in [["-b", 1, "-t", 1], ["-b", 7, "-t", 3], ["-b", 300, "-t", 8]]:
            assert logits(model, ids, *options, env={"PUNA_ISA": isa}).tobytes() == first.tobytes()
    assert logits(model, ids, "--rows", 3).tobytes() == first[-3:].tobytes()


def test_smollm2_matches_transformers(puna, logits, smol_135m):
    expected = fixture("real/smollm2-135m")
    floats = logits(smol_135m, expected["ids"], env={"PUNA_ACTIVATIONS": "f32"})
    assert log_probability_error(floats, expected) < TOLERANCE
    # With activations rounded to BF16, less than half of the 0.048 that transformers loses in BF16.
    assert log_probability_error(logits(smol_135m, expected["ids"]), expected) < 0.024
    answer = puna("run", smol_135m, expected["question"], "--temp", 0, "-n", 60).stdout
    assert answer.rstrip("\n") == expected["answer"].rstrip("\n")


def test_weights_that_do_not_fit_give_the_same_bits(puna, logits, smol_135m):
    ids = fixture("real/smollm2-135m")["ids"][:20]
    assert logits(smol_135m, ids, "--memory", "150M").tobytes() == logits(smol_135m, ids).tobytes()
    assert "do not fit" in puna("run", smol_135m, "Hi", "-n", 1, "--memory", "150M").stderr


def test_an_unsupported_type_or_architecture_is_named(refused, tmp_path):
    architecture, settings, tensors = gguf_contents(tiny_folder(tmp_path, "llama2"))
    assert "'jamba'" in refused(
        "inspect", write_gguf(tmp_path / "a.gguf", "jamba", settings, tensors)
    )
    tensors["output.weight"] = tensors["output.weight"].astype(np.int16)
    message = refused("inspect", write_gguf(tmp_path / "b.gguf", architecture, settings, tensors))
    assert "I16" in message
    assert "output.weight" in message


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_weight_that_is_not_finite_is_an_error_and_spares_the_output(refused, tmp_path, value):
    stored = fixture("llama2")
    tensors = seeded_tensors(stored["shapes"])
    tensors["model.layers.0.mlp.up_proj.weight"][3, 5] = value
    model = write_folder(tmp_path / "model", stored["config"], tensors)
    output = tmp_path / "out.npy"
    output.write_text("earlier")
    assert "not finite" in refused("logits", model, "--ids", "1,2", "-o", output)
    assert output.read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "out.npy"]


def test_inspect_counts_what_the_file_holds(puna, tmp_path):
    model = tiny_folder(tmp_path, "qwen3")
    about = json.loads(puna("inspect", model, "--json", "-c", 128).stdout)
    weights = sum(int(np.prod(shape)) for shape in fixture("qwen3")["shapes"].values())
    assert (about["architecture"], about["parameters"], about["bits_per_weight"]) == (
        "qwen3",
        weights,
        32,
    )
    assert list(about["types"]) == ["F32"]
    # Two layers and two heads of 38 halves, the values padded to 48.
    assert about["memory"]["cache"] == 128 * 2 * 2 * (38 + 48) * 2
    assert about["chat_template"] is None
