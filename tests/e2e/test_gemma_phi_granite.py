"""Settings and spellings of Gemma, Mistral 3, Phi-3 and Granite that the fixtures leave out."""

from tiny_models import (
    fixture,
    log_probability_error,
    seeded_tensors,
    tensors_of,
    tiny_folder,
    write_folder,
    write_stored_gguf,
)


def test_gemma4_layers_that_share_a_cache_may_keep_their_unused_weights(logits, tmp_path):
    stored = fixture("gemma4")
    unused = {
        name.replace("layers.3.", "layers.5."): shape
        for name, shape in stored["shapes"].items()
        if "layers.3.self_attn.k_" in name or "layers.3.self_attn.v_" in name
    }
    assert len(unused) == 3
    model = write_folder(tmp_path, stored["config"], tensors_of(stored) | seeded_tensors(unused))
    assert log_probability_error(logits(model, stored["ids"]), stored) < 0.01


def test_gemma3_reads_rope_settings_nested_by_layer_type(logits, tmp_path):
    stored = fixture("gemma3")
    nested = {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
        "sliding_attention": {"rope_type": "default", "rope_theta": 200.0},
    }
    model = tiny_folder(
        tmp_path, "gemma3", rope_parameters=nested, rope_scaling=None, rope_local_base_freq=None
    )
    assert log_probability_error(logits(model, stored["ids"]), stored) < 0.01


def test_a_gemma2_file_with_no_window_has_one_of_4096(logits, tmp_path):
    stored = fixture("gemma2.gguf")
    stored["keys"]["gemma2.context_length"][1] = 8192
    stored["keys"]["gemma2.attention.sliding_window"][1] = 4096
    ids = [i % 101 for i in range(4200)]
    stated = logits(write_stored_gguf(tmp_path / "a.gguf", stored), ids, "--rows", 1)
    del stored["keys"]["gemma2.attention.sliding_window"]
    implied = logits(write_stored_gguf(tmp_path / "b.gguf", stored), ids, "--rows", 1)
    assert implied.tobytes() == stated.tobytes()
