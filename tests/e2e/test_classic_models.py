"""The real GPT-2, and what the decoders from before Llama refuse."""

import numpy as np
import pytest
from tiny_models import (
    fixture,
    log_probability_error,
    tensors_of,
    tiny_folder,
    write_folder,
    write_stored_gguf,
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


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
        ("gpt2", {"is_causal": False}, "is_causal"),
        ("gpt2", {"n_head": 4}, "c_attn"),
        ("starcoder", {"multi_query": False}, "c_attn"),
        ("falcon-40b", {"parallel_attn": False}, "parallel_attn"),
        ("falcon-40b", {"num_kv_heads": 4}, "num_kv_heads"),
        ("falcon-7b", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("bloom", {"pretraining_tp": 2, "slow_but_exact": True}, "slow_but_exact"),
        ("bloom", {"n_head": 2**28}, "limit"),
        ("mpt", {"attn_config": {"alibi_bias_max": 16}}, "alibi_bias_max"),
        ("mpt", {"attn_config": {"alibi": False}}, "alibi"),
        ("mpt", {"logit_scale": "inv_sqrt_d_model"}, "logit_scale"),
        ("stablelm", {"qk_layernorm": True}, "q_layernorm.norms.0"),
        ("stablelm", {"use_parallel_residual": True}, "post_attention_layernorm"),
        ("olmo", {"clip_qkv": -1}, "clip_qkv"),
        (
            "dbrx",
            {"ffn_config": {"moe_normalize_expert_weights": 2}},
            "moe_normalize_expert_weights",
        ),
    ],
)
def test_setting_is_refused_by_name(refused, tmp_path, name, changes, named):
    model = tiny_folder(tmp_path, name, **changes)
    assert named in refused("logits", model, "--ids", "1", "-o", tmp_path / "out.npy")


def test_positions_end_with_their_table(refused, tmp_path):
    ids = ",".join(["1"] * 91)
    assert "90" in refused(
        "logits", tiny_folder(tmp_path, "gpt2"), "--ids", ids, "-o", tmp_path / "out.npy"
    )


def test_baichuan_of_unknown_depth_is_refused(refused, tmp_path):
    stored = fixture("baichuan-7b.gguf")
    stored["keys"]["baichuan.block_count"][1] = 31
    model = write_stored_gguf(tmp_path / "model.gguf", stored)
    assert "baichuan.block_count" in refused(
        "logits", model, "--ids", "1", "-o", tmp_path / "out.npy"
    )
