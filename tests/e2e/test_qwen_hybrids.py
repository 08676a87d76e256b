"""What the fixtures of Qwen's hybrids do not show: other spellings, and long prompts."""

import numpy as np
from tiny_models import fixture, tensors_of, tiny_folder, write_folder, write_stored_gguf

IDS = range(30)


def test_layers_that_predict_further_tokens_go_unused(logits, tmp_path):
    stored = fixture("qwen35")
    usual = logits(tiny_folder(tmp_path / "a", "qwen35"), IDS)
    tensors = tensors_of(stored) | {"mtp.fc.weight": np.ones((44, 88), np.float32)}
    assert (logits(write_folder(tmp_path / "b", stored["config"], tensors), IDS) == usual).all()

    stored = fixture("qwen35.gguf")
    usual = logits(write_stored_gguf(tmp_path / "a.gguf", stored), IDS)
    stored["keys"]["qwen35.block_count"][1] += 1
    stored["keys"]["qwen35.nextn_predict_layers"] = [["UINT32"], 1]
    stored["shapes"]["blk.3.nextn.eh_proj.weight"] = [44, 88]
    assert (logits(write_stored_gguf(tmp_path / "b.gguf", stored), IDS) == usual).all()


def test_ngram_table_may_be_whole_or_have_empty_shards(logits, tmp_path):
    stored = fixture("qwen4exp-unusual")
    usual = logits(tiny_folder(tmp_path / "a", "qwen4exp-unusual"), IDS)
    tensors = tensors_of(stored)
    first, second = (f"model.layers.{i}.ple.ple_embedding.ngram_embedding" for i in [0, 2])
    shards = [tensors.pop(f"{first}.shard_{i}.weight") for i in range(12)]
    tensors[f"{first}.weight"] = np.concatenate(shards)
    tensors[f"{second}.shard_12.weight"] = shards[0][:0]
    assert (logits(write_folder(tmp_path / "b", stored["config"], tensors), IDS) == usual).all()


def test_sparse_attention_gives_the_same_bits_across_pages_and_segments(logits, tmp_path):
    model = tiny_folder(tmp_path, "qwen4exp-unusual", max_position_embeddings=1024)
    ids = np.random.RandomState(1).randint(101, size=600)
    first = logits(model, ids, env={"PUNA_ISA": "scalar"})
    for options in [[], ["-b", 1, "-t", 2], ["-b", 47, "-t", 3]]:
        assert logits(model, ids, *options).tobytes() == first.tobytes()


def test_attention_is_dense_within_its_budget_or_without_blocks(logits, tmp_path):
    def run(key, value):
        stored = fixture("qwen4exp-vision.gguf")
        stored["keys"][f"qwen4exp.attention.{key}"][1] = value
        return logits(write_stored_gguf(tmp_path / "a.gguf", stored), IDS)

    dense = run("compress_ratios", [0, 0, 0])
    same = (run("indexer.top_k", 12) == dense).all(axis=1)
    assert same.tolist() == [True] * 15 + [False] * 15  # the 16th token ends a fourth block
    assert (run("indexer.top_k", 28) == dense).all()


def test_hash_range_outside_the_table_is_refused(refused, tmp_path):
    stored = fixture("qwen4exp-vision.gguf")
    stored["keys"]["qwen4exp.ple.head_offsets"][1][-1] = 1000
    model = write_stored_gguf(tmp_path / "a.gguf", stored)
    assert "n-gram head 3" in refused("logits", model, "--ids", "1", "-o", tmp_path / "out.npy")
