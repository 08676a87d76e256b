"""Tiny embedding models with a tokenizer of forty words, from the fixtures in data/encoders."""

import json

import numpy as np
import tiny_models

FIXTURES = tiny_models.FIXTURES.parent / "encoders"
SPECIALS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]"]
WORDS = SPECIALS + [f"w{i}" for i in range(36)]


def text_of(count, seed=0):
    return " ".join(np.random.RandomState(seed).choice(WORDS[4:], count))


# The longest fills more than a page, and passes T5's farthest distance.
TEXTS = ["w1 W2 w3", "", text_of(140)]
PAIRS = [["w1 w2", "w3 w4 w5"], [text_of(9, 1), text_of(70, 2)], ["w7", "w8"]]


def fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def write_tokenizer(folder):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "added_tokens": [
            {"id": i, "content": word, "special": True} | flags for i, word in enumerate(SPECIALS)
        ],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": False},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: i for i, word in enumerate(WORDS)},
        },
    }
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}
    settings |= {"cls_token": "[CLS]", "sep_token": "[SEP]", "unk_token": "[UNK]"}
    write_files(folder, {"tokenizer.json": tokenizer, "tokenizer_config.json": settings})


def write_files(folder, files):
    """A .safetensors file is given by its shapes, and any other as JSON."""
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".safetensors"):
            tiny_models.save_file(tiny_models.seeded_tensors(contents), folder / name)
        else:
            (folder / name).write_text(json.dumps(contents))


def write_folder(folder, stored, **config_changes):
    tiny_models.write_folder(
        folder, stored["config"] | config_changes, tiny_models.tensors_of(stored)
    )
    write_tokenizer(folder)
    write_files(folder, stored["files"])
    return folder


def tiny_model(folder, name, **config_changes):
    if name.endswith(".gguf"):
        return tiny_models.write_stored_gguf(folder / name, fixture(name))
    return write_folder(folder, fixture(name), **config_changes)


def lines_of(inputs):
    return "".join((one if isinstance(one, str) else "\t".join(one)) + "\n" for one in inputs)


def rows_of(output):
    return np.array([json.loads(line) for line in output.splitlines()])


def relative_error(rows, expected):
    """Of the worst row. Below 0.014, the cosine is over 0.9999 and the length is right too."""
    expected = np.array(expected)
    assert rows.shape == expected.shape
    return (np.linalg.norm(rows - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


def score_error(rows, expected):
    assert rows.shape == np.shape(expected)
    return np.abs(rows - expected).max()
