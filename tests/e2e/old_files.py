"""Writes the files from before GGUF, in the layouts that llama.cpp's history records."""

import struct

import gguf
import numpy as np

MAGICS = {"ggml": 0x67676D6C, "ggmf": 0x67676D66, "ggjt": 0x67676A74, "ggla": 0x67676C61}
CONTAINERS = ["ggml", "ggmf1", "ggjt1", "ggjt2", "ggjt3"]
TYPES = ["F32", "F16", "Q4_0", "Q4_1", "Q4_2", "Q4_3", "Q5_0", "Q5_1", "Q8_0", "Q8_1"]
TYPES += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
NAMES = {
    "token_embd": "tok_embeddings",
    "output_norm": "norm",
    "output": "output",
    "attn_norm": "attention_norm",
    "attn_q": "attention.wq",
    "attn_k": "attention.wk",
    "attn_v": "attention.wv",
    "attn_output": "attention.wo",
    "ffn_norm": "ffn_norm",
    "ffn_gate": "feed_forward.w1",
    "ffn_down": "feed_forward.w2",
    "ffn_up": "feed_forward.w3",
}


def old_name(name):
    *layer, role, _ = name.replace("blk", "layers").split(".")
    return ".".join([*layer, NAMES[role], "weight"])


def start(container, *header):
    numbers = [MAGICS[container[:4]], *map(int, container[4:]), *header]
    return bytearray(struct.pack(f"<{len(numbers)}I", *numbers))


def add_tensor(data, container, name, shape, kind, weights):
    sizes = (len(shape), len(name), TYPES.index(kind), *reversed(shape))
    data += struct.pack(f"<{len(sizes)}I", *sizes) + name.encode()
    if container[:4] in ("ggjt", "ggla"):
        data += bytes(-len(data) % 32)
    data += weights.tobytes()


def encode(weight, kind, container):
    """Each row's bytes, and the weights that they stand for once scales are in half precision."""
    if kind in ("F32", "F16"):
        stored = weight.astype(f"<f{int(kind[1:]) // 8}")
        return stored.view(np.uint8), stored.astype(np.float32)
    if kind.endswith("_K"):
        quant = gguf.GGMLQuantizationType[kind]
        random = np.random.RandomState(weight.size)
        # Bytes this small make scales that are finite and modest, wherever those lie.
        stored = random.randint(0, 12, gguf.quant_shape_to_byte_shape(weight.shape, quant), "u1")
        return stored, gguf.quants.dequantize(stored, quant)

    bits, variant = int(kind[1]), int(kind[3])
    blocks = weight.reshape(-1, 16 if variant > 1 else 32)
    zero = 0 if variant % 2 else 1 << (bits - 1)
    low = np.zeros((len(blocks), 1), "f4") if zero else blocks.min(1, keepdims=True)
    scale = np.abs(blocks - low).max(1, keepdims=True) / np.float32((zero or 1 << bits) - 1)
    codes = (np.rint((blocks - low) / scale) + zero).astype(np.uint8)
    is_float = container != "ggjt3" and kind in ("Q4_0", "Q4_1", "Q8_0")
    fields = [
        field.astype("<f4" if is_float else "<f2") for field in [scale, low][: 1 if zero else 2]
    ]
    if bits == 5:
        fields.append(np.packbits(codes >> 4, axis=1, bitorder="little"))
    if bits == 8:
        fields.append(codes ^ 0x80)
    elif container in ("ggjt2", "ggjt3"):
        fields.append(codes[:, :16] & 15 | codes[:, 16:] << 4)
    else:
        fields.append(codes[:, 0::2] & 15 | codes[:, 1::2] << 4)
    stored = np.hstack([field.view(np.uint8) for field in fields])
    meant = (codes.astype("f4") - zero) * scale.astype("f2") + low.astype("f2")
    if variant > 1:
        meant = meant.astype("f2").astype("f4")
    return stored.reshape(len(weight), -1), meant.reshape(weight.shape)


def write_model(path, container, kind, tensors, heads, tokens, parts=1, encoder=encode):
    """Takes tensors by GGUF's names, and returns the weights that the files stand for."""
    vocabulary, width = tensors["token_embd.weight"].shape
    layers = sum(name.endswith("attn_q.weight") for name in tensors)
    file_type = {"F32": 0, "F16": 1, "Q4_1": 3}.get(kind, 2)
    header = start(container, vocabulary, width, 32, heads, layers, width // heads, file_type)
    for text, score in tokens:
        header += struct.pack("<I", len(text)) + text
        header += b"" if container == "ggml" else struct.pack("<f", score)
    files = [header.copy() for _ in range(parts)]
    meant = dict(tensors)
    for name, weight in tensors.items():
        if weight.ndim == 1:
            for data in files:
                add_tensor(data, container, old_name(name), weight.shape, "F32", weight)
            continue
        stored, meant[name] = encoder(weight, kind, container)
        axis = int(name.split(".")[-2] in ("token_embd", "attn_output", "ffn_down"))
        shape = np.split(weight, parts, axis)[0].shape
        for data, share in zip(files, np.split(stored, parts, axis), strict=True):
            add_tensor(data, container, old_name(name), shape, kind, share)
    for index, data in enumerate(files):
        path.with_name(f"{path.name}.{index}" if index else path.name).write_bytes(data)
    return meant


def write_adapter(path, rank, alpha, pairs):
    """As convert-lora-to-ggml.py did, from PEFT's A and B for each of the model's names."""
    data = start("ggla1", rank, alpha)
    for name, (a, b) in pairs.items():
        add_tensor(data, "ggla1", f"{name}.loraA", a.T.shape, f"F{8 * a.itemsize}", a.T)
        add_tensor(data, "ggla1", f"{name}.loraB", b.shape, "F32", b)
    path.write_bytes(data)
    return path
