"""GGML, GGMF, GGJT and ggla files, against GGUF files that gguf-py writes of the same weights."""

import json
import struct

import gguf
import numpy as np
import pytest
from old_files import CONTAINERS, encode, old_name, start, write_adapter, write_model
from tiny_models import interleave_halves, seeded_tensors, seeded_weight, write_gguf

HEADS = 4
IDS = [1, 263, 7, 200, 262, 90]
WORDS = [(b"  ", -1e9), (b"ab", -2), (b" a", -1), (b" ", -3), (b"a", -4), (b"b", -5), (b"", 0)]
TOKENS = [
    (" \u2047 ".encode(), 0),
    (b"", 0),
    (b"", 0),
    *((bytes([byte]), 0) for byte in range(256)),
    *WORDS,
    (b"bb", -6),
    (b"<a b>", -1000),
]
EPSILON = "llama.attention.layer_norm_rms_epsilon"


def source_tensors(width=128, inner=256):
    layer = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (width // 2, width),
        "attn_v": (width // 2, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        "ffn_gate": (inner, width),
        "ffn_down": (width, inner),
        "ffn_up": (inner, width),
    }
    table = (len(TOKENS), width)
    shapes = {"token_embd": table, "output_norm": (width,), "output": table}
    shapes |= {f"blk.{i}.{role}": shape for i in range(2) for role, shape in layer.items()}
    return seeded_tensors({f"{name}.weight": shape for name, shape in shapes.items()})


def write_source(path, tensors, changes):
    settings = {
        "llama.block_count": 2,
        "llama.context_length": 2048,
        "llama.embedding_length": len(tensors["output_norm.weight"]),
        "llama.feed_forward_length": 256,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": HEADS // 2,
        EPSILON: 5e-6,
    }
    return write_gguf(path, "llama", settings | changes, tensors)


def weights_of(path):
    tensors = gguf.GGUFReader(path).tensors
    return {one.name: gguf.quants.dequantize(one.data, one.tensor_type) for one in tensors}


@pytest.fixture
def old(tmp_path):
    return tmp_path / "model.bin"


@pytest.fixture
def write(old):
    def run(container="ggjt3", kind="F16", tokens=TOKENS, width=128, **options):
        return write_model(old, container, kind, source_tensors(width), HEADS, tokens, **options)

    return run


@pytest.fixture
def convert(puna, tmp_path):
    def run(model, kind="F32"):
        path = tmp_path / f"{kind}.gguf"
        puna("quantize", model, path, "--type", kind, "--fast", "-t", 1)
        return path

    return run


@pytest.mark.parametrize(
    ("container", "parts"), [*((one, 1) for one in CONTAINERS), ("ggml", 2), ("ggmf1", 4)]
)
def test_a_container_has_the_source_logits(write, old, convert, logits, tmp_path, container, parts):
    epsilon = 5e-6 if container in ("ggjt1", "ggjt3") else 1e-6
    weights = write(container, parts=parts)
    source = write_source(tmp_path / "source.gguf", weights, {EPSILON: epsilon})
    expected = logits(source, IDS, "-t", 1)
    last_part = f"{old}.{parts - 1}" if parts > 1 else old
    for model in {old, last_part, convert(old)}:
        assert np.array_equal(logits(model, IDS, "-t", 1), expected)


@pytest.mark.parametrize(
    ("container", "kind", "parts"),
    [
        ("ggml", "Q4_0", 2),
        ("ggml", "Q4_1", 1),
        ("ggmf1", "Q4_0", 4),
        ("ggjt1", "Q4_2", 1),
        ("ggjt1", "Q4_3", 1),
        *(
            (container, kind, 1)
            for container in CONTAINERS[2:]
            for kind in ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"]
        ),
        ("ggjt3", "Q4_K", 1),
        ("ggjt3", "Q6_K", 1),
    ],
)
def test_blocks_keep_their_weights(write, old, convert, logits, container, kind, parts):
    meant = write(container, kind, parts=parts, width=256 if "K" in kind else 128)
    copy = convert(old, "COPY")
    types = {tensor.tensor_type.name for tensor in gguf.GGUFReader(copy).tensors}
    assert types == {"F32", "F16" if kind in ("Q4_2", "Q4_3") else kind}
    converted = weights_of(copy)
    assert converted.keys() == meant.keys()
    assert all(np.array_equal(converted[name], meant[name]) for name in meant)
    assert np.array_equal(logits(old, IDS, "-t", 1), logits(copy, IDS, "-t", 1))


def test_what_is_rounded_or_assumed_is_told(puna, write, old):
    write("ggml", "Q4_0")
    done = puna("inspect", old, "--json")
    for told in ['"llama.context_length": 2048', "model.bin.json", "no token scores", "F32 to F16"]:
        assert told in done.stderr
    assert json.loads(done.stdout)["types"]["Q4_0"]["bytes"] == 363_520 // 32 * 18
    write("ggjt1", "Q4_2")
    assert "Q4_2 is retired" in puna("inspect", old).stderr


def test_settings_can_be_given(puna, refused, write, old, convert, logits, tmp_path):
    given = {
        "llama.context_length": 64,
        EPSILON: 0.01,
        "llama.rope.freq_base": 1e6,
        "llama.rope.scaling.factor": 4.0,
    }
    source = write_source(tmp_path / "source.gguf", write(), given)
    file = tmp_path / "model.bin.json"
    file.write_text(json.dumps(given, indent=1), encoding="utf-8-sig", newline="\r\n")
    done = puna("inspect", old, "--json")
    assert (done.stderr, json.loads(done.stdout)["context_length"]) == ("", 64)
    assert np.array_equal(logits(convert(old), IDS, "-t", 1), logits(source, IDS, "-t", 1))
    for key, value in [("n_ctx", 64), ("llama.context_length", 0.5), (EPSILON, "small")]:
        file.write_text(json.dumps({key: value}))
        message = refused("inspect", old)
        assert key in message
        assert file.name in message


def test_the_vocabulary_is_sentencepieces(puna, write, old, convert):
    write()
    fields = gguf.GGUFReader(convert(old)).fields
    tokens, types = (fields[f"tokenizer.ggml.{key}"].contents() for key in ["tokens", "token_type"])
    assert tokens[:4] == ["<unk>", "<s>", "</s>", "<0x00>"]
    assert tokens[258:] == ["<0xFF>", "▁▁", "ab", "▁a", "▁", "a", "b", "[PAD265]", "bb", "<a b>"]
    assert types == [2, 3, 3, *[6] * 256, *[1] * 6, 5, 1, 4]

    def ids():
        return json.loads(puna("tokenize", old, "abé  ab").stdout)

    assert ids() == [1, 261, 264, 3 + 0xC3, 3 + 0xA9, 262, 261, 264]
    # With no scores, the lower id merges first. The first converter spoiled the high bytes.
    write("ggml", tokens=[*TOKENS[:131], *[("\ufffd".encode(), 0)] * 128, *TOKENS[259:]])
    assert ids() == [1, 262, 260, 3 + 0xC3, 3 + 0xA9, 259, 260]


def test_gpt4all_does_not_spell_its_last_token(write, old, logits):
    write("ggml")
    expected = logits(old, IDS, "-t", 1)
    write("ggml", tokens=TOKENS[:-1])
    assert np.array_equal(logits(old, IDS, "-t", 1), expected)


def test_another_vocabulary_gives_no_tokenizer(puna, write, old):
    write(tokens=[(b"t%d" % i, -i) for i in range(len(TOKENS))])
    done = puna("tokenize", old, "t5", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "not SentencePiece's" in done.stderr


@pytest.mark.parametrize("container", ["ggml", "ggjt3"])
def test_a_cut_file_gives_both_sizes(refused, write, old, container):
    write(container, "Q4_0")
    full = old.read_bytes()
    between = full.rindex(b"layers.1.feed_forward.w3") - 20
    for kept in [20, 500, between, between + 25, len(full) - 1]:
        old.write_bytes(full[:kept])
        message = refused("inspect", old)
        assert str(old) in message
        assert "expected at least" in message
        assert f"it has {kept};" in message
    assert f"at least {len(full)} bytes" in message


def test_parts_are_checked(refused, write, old, tmp_path):
    second = tmp_path / "model.bin.1"
    write("ggmf1", "Q4_0", parts=2)
    other = second.read_bytes()
    write("ggmf1", parts=2)
    first, right = old.read_bytes(), second.read_bytes()
    second.write_bytes(other)
    assert f"{second} is not a part of the same model" in refused("inspect", old)
    second.write_bytes(right[:-1])
    assert f"{second}: tensor" in refused("inspect", old)
    second.unlink()
    assert f"part 2 of 2 is missing: {second}" in refused("inspect", old)
    old.write_bytes(first + right)
    assert "joined with cat" in refused("inspect", old)
    old.unlink()
    second.write_bytes(right)
    assert f"part 1 of 2 is missing: {old}" in refused("inspect", second)


def test_layouts_that_are_not_read_are_named(refused, write, old):
    def scales_first(weight, kind, container):
        blocks = encode(weight, kind, container)[0].reshape(len(weight), -1, 20)
        fields = [field.reshape(len(weight), -1) for field in np.split(blocks, [4], axis=2)]
        return np.hstack(fields), weight

    write("ggml", "Q4_0", encoder=scales_first)
    assert "first layout of Q4_0" in refused("inspect", old)
    write("ggjt3", "Q4_K", encoder=lambda weight, *_: (np.zeros((len(weight), 76), "u1"), weight))
    assert "LLAMA_QKK_64" in refused("inspect", old)
    write("ggjt3", "Q4_2", encoder=lambda weight, kind, _: encode(weight, kind, "ggjt1"))
    assert "Q4_2" in refused("inspect", old)


@pytest.mark.parametrize(
    "header",
    [
        pytest.param(start("ggml", 50257, 1024, 768, 12, 12, 1, 50257), id="GPT-2"),
        pytest.param(start("ggml", 50400, 2048, 4096, 16, 28, 64, 1, 50400), id="GPT-J"),
        pytest.param(start("ggml", 50432, 2048, 4096, 32, 32, 32, 1, 2002), id="GPT-NeoX"),
        pytest.param(start("ggml", 4096, 2048, 32, 32, 50432, 0x41000000, 0, 1), id="MPT"),
        pytest.param(start("ggml", 51865, 1500, 384, 6, 4, 448, 384, 6), id="Whisper"),
        pytest.param(start("ggmf", 101, 50277, 768, 12, 1), id="RWKV"),
        pytest.param(b"ccgg" + struct.pack("<I", 10), id="Falcon"),
    ],
)
def test_other_families_are_refused(refused, old, header):
    old.write_bytes(header + b"\x03\0\0\0the" * 60_000)
    assert "not of a Llama model" in refused("inspect", old)


def test_a_damaged_old_file_never_crashes(puna, write, old, tmp_path):
    write("ggjt1", "Q4_0")
    clean = old.read_bytes()
    names = [b"tok_embeddings", b"layers.0.attention.wk", b"layers.1.ffn_norm"]
    places = [*range(40), *(clean.index(name) + at for name in names for at in range(-20, 10))]
    random = np.random.RandomState(0)
    statuses = set()
    for place in random.choice(places, 60, replace=False):
        damaged = bytearray(clean)
        damaged[place] = random.choice([0, 1, 2, 0x40, 0xFF])
        old.write_bytes(damaged)
        done = puna("logits", old, "--ids", "1", "-o", tmp_path / "out.npy", "-t", 1, check=False)
        assert "a bug" not in done.stderr
        statuses.add(done.returncode)
    assert statuses == {0, 1}


RANK, ALPHA = 4, 12


def peft_pairs(tensors):
    """A and B for every matrix of the layers, with B's rows in PEFT's order."""
    return {
        name: (
            seeded_weight(f"{name}.a", (RANK, weight.shape[1])).astype(np.float16),
            seeded_weight(f"{name}.b", (len(weight), RANK)) / 20,
        )
        for name, weight in tensors.items()
        if name.startswith("blk.") and weight.ndim == 2
    }


def in_gguf_order(name, weight):
    heads = {"attn_q": HEADS, "attn_k": HEADS // 2}.get(name.split(".")[2])
    return interleave_halves(weight, heads) if heads else weight


@pytest.mark.parametrize("spell", [old_name, str])
def test_an_adapter_has_the_merged_logits(write, old, logits, tmp_path, spell):
    weights = write(kind="F32")
    pairs = peft_pairs(weights)
    adapter = tmp_path / "adapter.bin"
    write_adapter(adapter, RANK, ALPHA, {spell(name): pair for name, pair in pairs.items()})
    merged = weights | {
        name: weights[name] + in_gguf_order(name, ALPHA / RANK * b @ a.astype(np.float32))
        for name, (a, b) in pairs.items()
    }
    expected = logits(write_source(tmp_path / "merged.gguf", merged, {}), IDS, "-t", 1)
    assert np.abs(logits(old, IDS, "-t", 1, "--lora", adapter) - expected).max() < 0.02
    assert np.abs(logits(old, IDS, "-t", 1) - expected).max() > 1


def test_an_adapter_converts_alone(puna, refused, convert, tmp_path):
    pairs = peft_pairs(source_tensors(256))
    adapter = tmp_path / "adapter.bin"
    write_adapter(adapter, RANK, ALPHA, {old_name(name): pair for name, pair in pairs.items()})
    done = puna("quantize", adapter, tmp_path / "dry.gguf", "--type", "COPY", "--dry-run")
    assert '"llama.attention.key_length": 128' in done.stderr
    assert not (tmp_path / "dry.gguf").exists()
    assert "COPY" in refused("quantize", adapter, tmp_path / "no.gguf", "--type", "Q4_0", status=2)

    (tmp_path / "adapter.bin.json").write_text('{"llama.attention.key_length": 64}')
    path = convert(adapter, "COPY")
    fields = gguf.GGUFReader(path).fields
    keys = ["general.architecture", "general.type", "adapter.type", "adapter.lora.alpha"]
    assert [fields[key].contents() for key in keys] == ["llama", "adapter", "lora", ALPHA]
    converted = weights_of(path)
    assert len(converted) == 2 * len(pairs)
    for name, (a, b) in pairs.items():
        assert np.array_equal(converted[f"{name}.lora_a"], a)
        assert np.array_equal(converted[f"{name}.lora_b"], in_gguf_order(name, b))


def test_an_odd_adapter_is_refused(refused, tmp_path):
    adapter = tmp_path / "adapter.bin"

    def message():
        return refused("quantize", adapter, tmp_path / "out.gguf", "--type", "F32")

    pair = (np.ones((RANK, 8), np.float32), np.ones((8, RANK), np.float32))
    full = write_adapter(adapter, RANK, ALPHA, {"blk.0.attn_v.weight": pair}).read_bytes()
    for kept in [10, 16, full.rindex(b"blk.0") - 20, len(full) - 1]:
        adapter.write_bytes(full[:kept])
        assert f"it has {kept};" in message()
    write_adapter(adapter, RANK + 1, ALPHA, {"blk.0.attn_v.weight": pair})
    assert "rank is 5" in message()
    write_adapter(adapter, RANK, ALPHA, {"blk.0.attn_norm.weight": pair})
    assert "adapts norms" in message()
