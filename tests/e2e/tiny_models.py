"""Tiny models whose weights come from a seed, as Hugging Face folders and as GGUF files."""

import json
import zlib
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import load_file, save_file

FIXTURES = Path(__file__).resolve().parents[1] / "data" / "models"
TINY = sorted(path.stem for path in FIXTURES.glob("*.json"))


def fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def seeded_weight(name, shape, spreads=None):
    # RandomState's stream is frozen, so the stored expectations outlive NumPy's versions.
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    usual = (0, 1.5 / np.sqrt(shape[-1] or 1)) if len(shape) > 1 else (name.endswith("weight"), 0.3)
    given = [
        spread for ending, spread in (spreads or {}).items() if f".{name}".endswith(f".{ending}")
    ]
    mean, deviation = (spreads or {}).get(name) or (given[0] if given else usual)
    return np.asarray(mean + noise * deviation, np.float32)


def write_folder(folder, config, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def seeded_tensors(shapes):
    return {name: seeded_weight(name, shape) for name, shape in shapes.items()}


def tensors_of(stored):
    tensors = {
        name: seeded_weight(name, shape, stored["spreads"])
        for name, shape in stored["shapes"].items()
    }
    for name, values in stored["values"].items():
        array = np.array(values)
        tensors[name] = array if array.dtype.kind == "i" else array.astype(np.float32)
    return tensors


def tiny_folder(folder, name, **config_changes):
    stored = fixture(name)
    return write_folder(folder, stored["config"] | config_changes, tensors_of(stored))


def write_stored_gguf(path, stored, tensors=None):
    keys = dict(stored["keys"])
    writer = gguf.GGUFWriter(path, keys.pop("general.architecture")[1])
    for key, (kinds, value) in keys.items():
        writer.add_key_value(key, value, *(gguf.GGUFValueType[kind] for kind in kinds))
    return write_tensors(writer, path, tensors or tensors_of(stored))


def tiny_model(folder, name):
    """The folder or the GGUF file that a fixture describes."""
    if name.endswith(".gguf"):
        return write_stored_gguf(folder / name, fixture(name))
    return tiny_folder(folder, name)


def log_probability_error(logits, expected):
    """The mean error over the reference's five likeliest tokens at each position."""
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    ours = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    chosen = np.take_along_axis(ours, np.array(expected["top_ids"]), axis=1)
    return np.abs(chosen - np.array(expected["top_log_probabilities"])).mean()


def interleave_halves(weight, heads):
    """The order in which a llama GGUF holds each head's query and key rows."""
    return weight.reshape(heads, 2, -1, *weight.shape[1:]).swapaxes(1, 2).reshape(weight.shape)


def gguf_contents(folder, tensors=None):
    """The architecture, settings and tensors of a folder, under GGUF's names."""
    config = json.loads((folder / "config.json").read_text())
    architecture = config["model_type"].replace("mistral", "llama")
    heads = config["num_attention_heads"]
    kv_heads = config.get("num_key_value_heads", heads)
    head_size = config.get("head_dim", config["hidden_size"] // heads)
    settings = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "rope.freq_base": float(config["rope_theta"]),
    }
    kind = {value: key for key, value in gguf.MODEL_ARCH_NAMES.items()}[architecture]
    names = gguf.get_tensor_name_map(kind, config["num_hidden_layers"])
    renamed = {}
    for name, weight in (tensors or load_file(folder / "model.safetensors")).items():
        turned = {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2])
        new_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        renamed[new_name] = (
            interleave_halves(weight, turned) if turned and architecture == "llama" else weight
        )
    return (
        architecture,
        {f"{architecture}.{key}": value for key, value in settings.items()},
        renamed,
    )


def write_gguf(path, architecture, settings, tensors, alignment=None, **writer_options):
    """A tensor is an array of floats, or a pair of a GGUF type and its blocks."""
    writer = gguf.GGUFWriter(path, architecture, **writer_options)
    if alignment:
        writer.data_alignment = alignment
        writer.add_uint32("general.alignment", alignment)
    for key, value in settings.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    return write_tensors(writer, path, tensors)


def write_tensors(writer, path, tensors):
    for name, tensor in tensors.items():
        if isinstance(tensor, tuple):
            writer.add_tensor(name, tensor[1], raw_dtype=tensor[0])
        else:
            writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
