"""Cut, damaged, split and unusual model files."""

import json
import struct

import numpy as np
import pytest
from safetensors.numpy import save_file
from tiny_models import fixture, gguf_contents, seeded_tensors, tiny_folder, write_gguf

IDS = [1, 5, 9]


@pytest.fixture
def folder(tmp_path):
    return tiny_folder(tmp_path / "folder", "llama2")


@pytest.fixture
def whole(tmp_path, folder):
    return write_gguf(tmp_path / "whole.gguf", *gguf_contents(folder))


@pytest.fixture
def shards(tmp_path, folder):
    write_gguf(tmp_path / "split.gguf", *gguf_contents(folder), split_max_tensors=12)
    return sorted(tmp_path.glob("split-*-of-00002.gguf"))


@pytest.fixture
def sharded_folder(tmp_path):
    folder = tiny_folder(tmp_path / "sharded", "llama2")
    (folder / "model.safetensors").unlink()
    tensors = seeded_tensors(fixture("llama2")["shapes"])
    files = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file({name: tensors[name] for name in tensors if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def test_any_shard_opens_the_model(logits, whole, shards):
    assert len(shards) == 2
    for shard in shards:
        assert logits(shard, IDS).tobytes() == logits(whole, IDS).tobytes()


def test_the_output_never_replaces_a_file_of_the_model(refused, shards, folder):
    for model, file in [
        shards,
        (folder, folder / "model.safetensors"),
        (folder, folder / "config.json"),
    ]:
        before = file.read_bytes()
        assert "-o" in refused("logits", model, "--ids", 1, "-o", file, status=2)
        assert file.read_bytes() == before


def test_a_missing_shard_is_named(refused, shards):
    shards[1].unlink()
    assert shards[1].name in refused("inspect", shards[0])


def test_a_renamed_or_swapped_shard_is_refused(refused, shards, tmp_path):
    shards[1].write_bytes(shards[0].read_bytes())
    assert "is not shard 2" in refused("inspect", shards[0])
    assert "-00001-of-00002.gguf" in refused("inspect", shards[0].rename(tmp_path / "m.gguf"))


def test_shards_joined_with_cat_are_explained(refused, shards, tmp_path):
    joined = tmp_path / "joined.gguf"
    joined.write_bytes(b"".join(shard.read_bytes() for shard in shards))
    assert "joined with cat" in refused("inspect", joined)


def test_version_2_and_other_alignments_give_the_same_bits(logits, whole, folder, tmp_path):
    expected = logits(whole, IDS).tobytes()
    for alignment in [8, 24, 4096]:
        model = write_gguf(tmp_path / "a.gguf", *gguf_contents(folder), alignment=alignment)
        assert logits(model, IDS).tobytes() == expected
    whole.write_bytes(b"GGUF" + struct.pack("<I", 2) + whole.read_bytes()[8:])
    assert logits(whole, IDS).tobytes() == expected


def test_nested_arrays_are_allowed(logits, whole, folder, tmp_path):
    architecture, settings, tensors = gguf_contents(folder)
    settings["notes.nested"] = [[1, 2], [3]]
    model = write_gguf(tmp_path / "a.gguf", architecture, settings, tensors)
    assert logits(model, IDS).tobytes() == logits(whole, IDS).tobytes()


@pytest.mark.parametrize("kept", [0, 3, 20, 300, 1500, -1])
def test_a_cut_file_gives_its_name_and_both_sizes(refused, whole, folder, kept):
    for file, model in [(whole, whole), (folder / "model.safetensors", folder)]:
        full = file.read_bytes()
        file.write_bytes(full[:kept])
        message = refused("inspect", model)
        assert file.name in message
        assert f"it has {len(full[:kept])};" in message
        assert kept >= 0 or f"at least {len(full)} bytes" in message


@pytest.mark.parametrize(
    ("start", "named"),
    [
        (b"GGUF\x01\0\0\0", "version 1"),
        (b"GGUF\0\0\0\x03", "big-endian"),
        (b"tjgg\x03\0\0\0", "GGML"),
        (b"<!DOCTYPE html>", "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_another_kind_of_file_is_named(refused, whole, start, named):
    whole.write_bytes(start + whole.read_bytes()[len(start) :])
    assert named in refused("inspect", whole)


def test_a_damaged_header_never_crashes(puna, whole, folder, tmp_path):
    random = np.random.RandomState(0)
    failures = 0
    for file, model in [(whole, whole), (folder / "model.safetensors", folder)]:
        clean = file.read_bytes()
        for _ in range(100):
            damaged = bytearray(clean)
            damaged[random.randint(1700)] = random.choice([0, 1, 0x39, 0x7F, 0xFF])
            file.write_bytes(damaged)
            done = puna("logits", model, "--ids", "1,2", "-o", tmp_path / "o.npy", check=False)
            assert (done.returncode, len(done.stderr.splitlines())) in [(0, 0), (1, 1)], done.stderr
            failures += done.returncode
    assert failures > 100


def test_sharded_safetensors_give_the_same_bits(logits, folder, sharded_folder):
    assert logits(sharded_folder, IDS).tobytes() == logits(folder, IDS).tobytes()


def test_a_missing_safetensors_shard_is_named(refused, sharded_folder):
    (sharded_folder / "model-00002-of-00002.safetensors").unlink()
    assert "model-00002-of-00002.safetensors" in refused("inspect", sharded_folder)


def test_an_index_cannot_name_a_file_outside_its_folder(refused, folder, sharded_folder):
    index = {"weight_map": {"lm_head.weight": f"../{folder.name}/model.safetensors"}}
    (sharded_folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "same folder" in refused("inspect", sharded_folder)


def test_settings_saved_on_windows_change_nothing(logits, refused, folder):
    expected = logits(folder, IDS).tobytes()
    text = json.dumps(fixture("llama2")["config"], indent=2).replace("\n", "\r\n")
    (folder / "config.json").write_bytes(text.encode("utf-8-sig"))
    assert logits(folder, IDS).tobytes() == expected
    (folder / "config.json").write_bytes(text.encode("utf-16"))
    assert "UTF-16" in refused("inspect", folder)


def test_what_is_not_a_model_gets_a_remedy(refused, folder, tmp_path):
    assert "config.json" in refused("inspect", tmp_path)
    assert "cannot find" in refused("inspect", tmp_path / "absent.gguf")
    assert "folder" in refused("inspect", folder / "model.safetensors")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "safetensors" in refused("inspect", folder)
