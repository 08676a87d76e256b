"""A pytest plugin that gives llama-cpp-python's tests local models in place of their downloads."""

import subprocess
from pathlib import Path

import gguf
import pytest
import tiny_models

PUNA = Path(__file__).resolve().parents[3] / "build" / "puna"
VOCABULARIES = Path("vendor/llama.cpp/models")

FIXTURE_FOR_REPO = {
    "lmstudio-community/Qwen3.5-0.8B-GGUF": "smol_360m",
    "ggml-org/models": "smol",
    "CompendiumLabs/bge-small-en-v1.5-gguf": "mini_lm",
    "QuantFactory/mamba-130m-hf-GGUF": "tiny_rwkv",
    "tiiuae/Falcon-H1-Tiny-90M-Instruct-GGUF": "tiny_granite_hybrid",
}
# This one asserts Qwen3.5's token ids, and nothing that a model must have learnt.
FIXTURE_FOR_TEST = {"test_real_model": "tiny_qwen35"}


@pytest.fixture(autouse=True)
def local_models(request, monkeypatch):
    def find(repo, filename):
        name = FIXTURE_FOR_TEST.get(request.node.name, FIXTURE_FOR_REPO[repo])
        return request.getfixturevalue(name)

    if hasattr(request.module, "hf_hub_download"):
        monkeypatch.setattr(request.module, "hf_hub_download", find)


def converted(folders, name, type_name):
    path = folders.mktemp("model") / "model.gguf"
    subprocess.run(
        [PUNA, "quantize", name, path, "--type", type_name, "--fast"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return str(path)


def with_vocabulary(folders, name, vocabulary, swaps=()):
    """A tiny model with seeded weights, and with a real vocabulary."""
    stored = tiny_models.fixture(f"{name}.gguf")
    fields = gguf.GGUFReader(VOCABULARIES / f"ggml-vocab-{vocabulary}.gguf").fields
    keys = {
        key: value
        for key, value in stored["keys"].items()
        if not key.startswith("tokenizer.") and not key.endswith(".vocab_size")
    }
    for key, field in fields.items():
        if key.startswith("tokenizer."):
            keys[key] = [kind.name for kind in field.types], field.contents()
    tokens = keys["tokenizer.ggml.tokens"][1]
    for first, second in swaps:
        tokens[first], tokens[second] = tokens[second], tokens[first]
    for tensor in {"token_embd.weight", "output.weight"} & set(stored["shapes"]):
        stored["shapes"][tensor][0] = len(tokens)
    path = folders.mktemp("model") / "model.gguf"
    return str(tiny_models.write_stored_gguf(path, stored | {"keys": keys}))


@pytest.fixture(scope="session")
def smol(tmp_path_factory):
    return converted(tmp_path_factory, "HuggingFaceTB/SmolLM2-135M-Instruct", "Q8_0")


@pytest.fixture(scope="session")
def smol_360m(tmp_path_factory):
    return converted(tmp_path_factory, "HuggingFaceTB/SmolLM2-360M-Instruct", "Q8_0")


@pytest.fixture(scope="session")
def mini_lm(tmp_path_factory):
    return converted(tmp_path_factory, "sentence-transformers/all-MiniLM-L6-v2", "F16")


@pytest.fixture(scope="session")
def tiny_qwen35(tmp_path_factory):
    # Despite its name, that file numbers its tokens as Qwen2 does. So "Hello" and " world" are
    # moved to their places in Qwen3.5.
    return with_vocabulary(tmp_path_factory, "qwen35", "qwen35", [(9707, 9419), (1879, 1814)])


@pytest.fixture(scope="session")
def tiny_rwkv(tmp_path_factory):
    return with_vocabulary(tmp_path_factory, "rwkv6", "llama-spm")


@pytest.fixture(scope="session")
def tiny_granite_hybrid(tmp_path_factory):
    return with_vocabulary(tmp_path_factory, "granitehybrid", "llama-spm")
