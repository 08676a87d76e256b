"""`puna tokenize` against the `tokenizers` library, on folders and on GGUF files made from them."""

import base64
import functools
import json
import random

import gguf
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

WORDS = (
    "the plum tree grows near an old pear and THE Orchard's keeper I'LL we've don't "
    "camelCase snake_case HTTPServer x86 3.14159 1234567 2024 ½ x² ٣٤٥ Ⅻ "
    "café cafe\u0301 İstanbul ſ ΟΔΟΣ слива груша 梅の木 李子树 자두 \u1112\u1161\u11ab "
    "बेर برقوق ต้นพลัม ﬁ Ａ ㍿ q\u0323\u0307 q\u0307\u0323 🌱 👩\u200d🌾 ▁ ▁▁ "
    "\U00031350 \U0001fae8 \u1c89 \u32ff \u180e \u200b \ufeff \x00 \x04 \x7f "
    ". , ... !? -- // (a) [b] {c} $5 <br> a/b \\ ' \" “ ” 。 、 _ "
)
SPACES = [" ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n ", "\u00a0", "\u3000", "\x85"]
FRAGMENTS = WORDS.split() + SPACES
ADDED = [
    AddedToken("<|im_start|>", special=True),
    AddedToken("<|im_end|>", special=True),
    AddedToken("<think>", normalized=False),
]
ODD_ADDED = [
    AddedToken("<left>", lstrip=True, special=True),
    AddedToken("<right>", rstrip=True, special=True),
    AddedToken("<normal>", normalized=True, special=True),
    AddedToken("<im", normalized=False),
    AddedToken("im_end", normalized=False),
    AddedToken("pear", single_word=True),
    AddedToken("Café", normalized=True),
    AddedToken("    ", normalized=True),
]
SPELLINGS = ["<s>", "</s>", *(token.content for token in ADDED + ODD_ADDED)]

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2 = LLAMA3.replace("{1,3}", "")
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
ENDING = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
GPT4O = TEKKEN.replace("|[^", ENDING + "|[^").replace(r"|\p{N}|", ENDING + r"|\p{N}{1,3}|")
GPT2 = pre.ByteLevel(add_prefix_space=False)
BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
BEHAVIORS = ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]


def byte_level(*steps, **more):
    return {"bytes": True, "splitter": pre.Sequence(list(steps)), **more}


def pattern(regex, behavior="isolated", invert=False, **more):
    return byte_level(pre.Split(Regex(regex), behavior, invert), BYTES, **more)


def metaspace(scheme, split=False, **more):
    return {"splitter": pre.Metaspace(prepend_scheme=scheme, split=split), **more}


HUB_TOKENIZERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-multilingual-cased",
    "google/flan-t5-small",
    "FacebookAI/xlm-roberta-base",
]
# A key is also the value of tokenizer.ggml.pre, or the SentencePiece scheme.
FAMILIES = {
    "llama-bpe": pattern(LLAMA3, model={"ignore_merges": True}),
    "qwen2": pattern(QWEN2, normalizer=norm.NFC()),
    "tekken": pattern(TEKKEN, model={"ignore_merges": True}),
    "tiny_aya": byte_level(
        pre.Split(Regex(r"\d{1,3}(?=(?:\d{3})*\b)"), "isolated"),
        pre.Split(Regex(GPT4O), "isolated"),
        BYTES,
    ),
    "gpt-2": byte_level(GPT2),
    "smollm": byte_level(pre.Digits(individual_digits=True), GPT2),
    "falcon": byte_level(
        pre.Punctuation("contiguous"), GPT2, pre.Digits(), pre.Split(Regex("[0-9]{3}"), "isolated")
    ),
    "legacy": {"normalizer": norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])},
    "first": metaspace("first"),
    "always": metaspace("always"),
    "never": metaspace("never"),
}
SHAPES = {
    **FAMILIES,
    "prefix-space": byte_level(pre.ByteLevel(add_prefix_space=True)),
    "metaspace-split": metaspace("always", split=True),
    "strip-first": metaspace("first", normalizer=norm.Strip()),
    "unknown-fused": metaspace("first", model={"byte_fallback": False}),
    "unknown-apart": metaspace("first", model={"byte_fallback": False, "fuse_unk": False}),
    "unknown-dropped": metaspace("first", model={"byte_fallback": False, "unk_token": None}),
    "nfd": byte_level(GPT2, normalizer=norm.NFD()),
    "nfkc": byte_level(GPT2, normalizer=norm.NFKC()),
    "nfkd-lower": byte_level(GPT2, normalizer=norm.Sequence([norm.NFKD(), norm.Lowercase()])),
    "replace": metaspace("first", normalizer=norm.Replace(Regex(r"\s{2,}|\d"), " ")),
    "whitespace": byte_level(pre.Whitespace(), BYTES),
    "whitespace-split": byte_level(pre.WhitespaceSplit(), pre.Punctuation(), BYTES),
    "empty-matches": pattern(r"(?=(\d{3})+(?!\d))|e*"),
    "dialect": pattern(r"\p{N}{1,2}+|\p{Han}+|\w{,3}\b|[^(\s|[.,。])]{2}|\u00a0|^\s|\W$"),
    **{
        f"{behavior}-{invert}": pattern(r"[\s.]|e", behavior, invert)
        for behavior in BEHAVIORS
        for invert in (False, True)
    },
}


def make_text(seed, count, fragments):
    rng = random.Random(seed)
    return "".join(rng.choice(fragments) + rng.choice(["", " "]) for _ in range(count))


@functools.cache
def trained_model(is_bytes):
    """Byte-level merges cross every boundary, so that a wrong cut changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = BYTES if is_bytes else pre.Metaspace()
    fallback = [] if is_bytes else [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(
        vocab_size=2000,
        special_tokens=["<unk>", "<s>", "</s>", *fallback],
        initial_alphabet=pre.ByteLevel.alphabet() if is_bytes else [],
        show_progress=False,
    )
    seen = FRAGMENTS if is_bytes else [f for f in FRAGMENTS if max(f) < "\u3000"]
    tokenizer.train_from_iterator((make_text(i, 8, seen) for i in range(3000)), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def build(shape, added):
    vocab, merges = trained_model("bytes" in shape)
    options = shape.get("model", {})
    if "bytes" not in shape:
        options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True, **options}
    if options.get("ignore_merges"):
        merges = merges[:300]
    options = {key: value for key, value in options.items() if value is not None}
    tokenizer = Tokenizer(models.BPE(vocab, merges, **options))
    tokenizer.normalizer = shape.get("normalizer")
    tokenizer.pre_tokenizer = shape.get("splitter")
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.add_tokens(added)
    template = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def write_gguf(path, tokenizer, family, add_bos=True):
    """Writes the vocabulary as llama.cpp's converter does."""
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    types = [gguf.TokenType.NORMAL] * len(tokens)
    for i, token in tokenizer.get_added_tokens_decoder().items():
        types[i] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    model = json.loads(tokenizer.to_str())["model"]
    writer = gguf.GGUFWriter(path, "llama")
    if model["byte_fallback"]:
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(i) for i in range(len(tokens))])
        types[3:259] = [gguf.TokenType.BYTE] * 256
        if family != "legacy":
            writer.add_string("tokenizer.ggml.metaspace.prepend_scheme", family)
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_token_merges([" ".join(merge) for merge in model["merges"]])
        if family:
            writer.add_tokenizer_pre(family)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(add_bos)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.fixture
def tokenize(puna, tmp_path):
    def run(model, text, *options):
        file = tmp_path / "text.txt"
        file.write_bytes(text.encode())
        return json.loads(puna("tokenize", model, "-f", file, *options).stdout)

    return run


def assert_same_ids(tokenize, model, reference, *options):
    body = make_text(-1, 3000, FRAGMENTS + SPELLINGS)
    for start, special, ends in [("plum", True, True), (" ", False, True), ("</s>", True, False)]:
        reference.encode_special_tokens = not special
        expected = reference.encode(start + body, add_special_tokens=ends).ids
        flags = ["--special"] * special + ["--no-bos"] * (not ends)
        assert tokenize(model, start + body, *flags, *options) == expected


@pytest.mark.parametrize("name", SHAPES)
def test_folder_matches_the_library(tokenize, tmp_path, name):
    file = str(tmp_path / "tokenizer.json")
    # The library fails on a token that the normalizer strips to nothing.
    odd = [token for token in ODD_ADDED if name != "strip-first" or token.content.strip()]
    build(SHAPES[name], ADDED + odd).save(file)
    assert_same_ids(tokenize, tmp_path, Tokenizer.from_file(file))


@pytest.mark.parametrize("name", FAMILIES)
def test_gguf_matches_the_library(tokenize, tmp_path, name):
    reference = build(FAMILIES[name], ADDED)
    model = write_gguf(tmp_path / "vocab.gguf", reference, name)
    assert_same_ids(tokenize, model, reference)
    reference.encode_special_tokens = False
    for text in ["<|im_start|>plum", "plum<|im_end|> pear"]:
        assert tokenize(model, text, "--special") == reference.encode(text).ids


def test_smollm2_matches_as_a_folder_and_as_gguf(tokenize, tmp_path, smol_135m):
    reference = Tokenizer.from_file(str(smol_135m / "tokenizer.json"))
    assert_same_ids(tokenize, smol_135m, reference)
    for family in ["smollm", None, "default"]:
        model = write_gguf(tmp_path / f"{family}.gguf", reference, family, add_bos=False)
        assert_same_ids(tokenize, model, reference)


@pytest.mark.parametrize("name", HUB_TOKENIZERS)
def test_encoders_match_and_need_no_weights(puna, tmp_path, name):
    reference = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    reference.no_padding()
    reference.no_truncation()
    # Runs of one character have several best paths, and a long word is unknown to WordPiece.
    runs = [f" {character * count} " for character in "-._a" for count in (7, 10, 18, 100, 101)]
    text = "plum" + make_text(0, 3000, [*FRAGMENTS, *runs, "[SEP]", "</s>", "Ａ\u0301", "\u2e43"])
    cache = tmp_path / "cache"
    done = puna("tokenize", name, "--special", input=text, env={"HF_HUB_CACHE": str(cache)})
    assert json.loads(done.stdout) == reference.encode(text).ids
    assert list(cache.rglob("tokenizer.json")) and not list(cache.rglob("*.safetensors"))


def test_unigram_gguf_matches_the_library(tokenize, tmp_path):
    reference = Tokenizer.from_file(hf_hub_download("google/flan-t5-small", "tokenizer.json"))
    described = json.loads(reference.to_str())
    tokens, scores = zip(*described["model"]["vocab"], strict=True)
    rules = described["normalizer"]["normalizers"][0]["precompiled_charsmap"]
    writer = gguf.GGUFWriter(tmp_path / "vocab.gguf", "t5")
    writer.add_tokenizer_model("t5")
    writer.add_token_list(tokens)
    writer.add_token_scores(scores)
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    writer.add_precompiled_charsmap(base64.b64decode(rules))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    text = f"plum{make_text(0, 3000, FRAGMENTS)}pear"
    assert tokenize(tmp_path / "vocab.gguf", text) == reference.encode(text).ids


def test_unigram_falls_back_to_bytes(tokenize, tmp_path):
    vocab, _ = trained_model(False)
    rng = random.Random(0)
    reference = Tokenizer(models.Unigram([(t, -rng.randint(4, 40) / 4) for t in vocab], 0, True))
    reference.pre_tokenizer = pre.Metaspace()
    reference.save(str(tmp_path / "tokenizer.json"))
    text = make_text(0, 3000, FRAGMENTS)
    assert tokenize(tmp_path, text) == reference.encode(text).ids


def test_bytes_without_a_token_are_reported(puna, smol_135m):
    lossy = puna("tokenize", smol_135m, input=b"plum\x04 \xff\x04")
    assert lossy.stderr.endswith("left out: 04 FF\n") and lossy.stderr.count("\n") == 1
    assert puna("tokenize", smol_135m, "plum é 梅").stderr == ""


@pytest.mark.parametrize("family", [None, "unheard-of"])
def test_unknown_family_needs_the_override(puna, tokenize, tmp_path, family):
    reference = build(FAMILIES["qwen2"], ADDED)
    model = write_gguf(tmp_path / "vocab.gguf", reference, family)
    refused = puna("tokenize", model, "plum", check=False)
    assert refused.returncode == 1
    assert "--tokenizer-pre" in refused.stderr
    assert_same_ids(tokenize, model, reference, "--tokenizer-pre", "qwen2")


def test_padding_and_truncation_in_the_file_are_off(tokenize, tmp_path):
    reference = build(FAMILIES["gpt-2"], ADDED)
    text = make_text(0, 50, FRAGMENTS)
    expected = reference.encode(text).ids
    reference.enable_truncation(8)
    reference.enable_padding(length=4096)
    reference.save(str(tmp_path / "tokenizer.json"))
    assert tokenize(tmp_path, text) == expected


def test_a_prompt_keeps_its_line_ends_but_not_its_byte_order_mark(tokenize, tmp_path):
    reference = build(FAMILIES["gpt-2"], ADDED)
    reference.save(str(tmp_path / "tokenizer.json"))
    text = "plum\r\npear\r\n"
    assert tokenize(tmp_path, "\ufeff" + text) == reference.encode(text).ids


def test_a_long_list_of_ids_is_printed_whole(tokenize, smol_135m):
    reference = Tokenizer.from_file(str(smol_135m / "tokenizer.json"))
    for count in [16384, 20000]:  # the ids are printed in parts of 8,192
        text = ("0123456789" * 2000)[:count]
        assert tokenize(smol_135m, text) == reference.encode(text).ids
