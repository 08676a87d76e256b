"""The real GPT-2, and other spellings of the decoders from before Llama."""

import numpy as np
from tiny_models import (
    fixture,
    log_probability_error,
    tensors_of,
    tiny_folder,
    write_folder,
)


def test_gpt2_matches_transformers(puna, logits):
    name, expected = "openai-community/gpt2", fixture("real/gpt2")
    assert log_probability_error(logits(name, expected["ids"]), expected) < 0.01
    written = puna("run", name, expected["prompt"], "--raw", "--temp", 0, "-n", 40).stdout
    assert written.strip() == expected["continuation"].strip()


def test_saved_causal_masks_change_nothing(logits, tmp_path):
    stored = fixture("gpt2")
    tensors = tensors_of(stored) | {
        "transformer.h.0.attn.bias": np.tri(90, dtype=bool)[None, None],
        "transformer.h.1.attn.bias": np.tri(90, dtype=np.uint8)[None, None],
        "transformer.h.1.attn.masked_bias": np.array(-1e4, np.float32),
    }
    ours = logits(write_folder(tmp_path, stored["config"], tensors), stored["ids"])
    assert log_probability_error(ours, stored) < 0.01


def test_dbrx_takes_the_rope_base_from_where_its_checkpoints_have_it(logits, tmp_path):
    expected = fixture("dbrx")
    ours = logits(tiny_folder(tmp_path, "dbrx", rope_theta=None), expected["ids"])
    assert log_probability_error(ours, expected) < 0.01


def test_positions_end_with_their_table(refused, tmp_path):
    ids = ",".join(["1"] * 91)
    assert "90" in refused(
        "logits", tiny_folder(tmp_path, "gpt2"), "--ids", ids, "-o", tmp_path / "out.npy"
    )
