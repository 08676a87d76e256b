"""The Python package's step level, against the program and the references' stored results."""

import copy
import json
import re
import subprocess

import numpy as np
import pytest
import tiny_adapters
import tiny_encoders
import tiny_models
from python_binding import ROOT
from python_binding import puna as p
from safetensors.numpy import load_file
from serving import CHATML, HI

STATE = ROOT / "tests" / "data" / "state"
IDS = np.random.RandomState(1).randint(101, size=150).tolist()


def load(path):
    return p.Model(path, threads=1)


def fresh(model, ids, **options):
    return p.Context(model, **options).decode(ids, wanted="all")


def same(a, b):
    return a.shape == b.shape and a.tobytes() == b.tobytes()


@pytest.fixture
def tiny(tmp_path):
    return lambda name: load(tiny_models.tiny_model(tmp_path, name))


@pytest.fixture(scope="module")
def chat(tiny_chat):
    return load(tiny_chat)


@pytest.mark.parametrize("name", ["llama3", "mistral-window", "rwkv6.gguf", "qwen35.gguf"])
def test_logits_are_the_programs_however_they_are_fed_copied_or_saved(logits, tiny, name):
    model = tiny(name)
    expected = logits(model.path, IDS, "-t", 1)
    context = p.Context(model, batch_size=32)
    parts = [context.decode(IDS[:70], wanted="all"), *(context.decode([id]) for id in IDS[70:140])]
    context.copy(0, 3)
    context.restore_state(context.save_state(0), 5)
    other = p.Context(model, threads=2)
    other.restore_state(bytes(context.save_state()))
    context.set_threads(2)
    for own in (context, other):
        assert own.info.sequences == [0, 3, 5]
        for sequence in (5, 0, 3):
            assert same(own.decode(IDS[140:], sequence=sequence, wanted="all"), expected[140:])
    assert own.sequence(3) == p.SequenceInfo(IDS, list(range(150)))
    info = context.info
    assert (info.prompt_tokens, info.decoded_tokens, info.threads) == (100, 70, 2)
    assert info.decode_seconds > 0 and 0 < info.cache_bytes <= info.cache_limit
    context.close()
    model.close()
    assert same(np.concatenate(parts), expected[:140])


def test_a_row_may_belong_to_several_sequences(tiny):
    model = tiny("llama3")
    context = p.Context(model)
    rows = context.decode([7, 8, 9, 10], sequence=[[0, 1], (0, 1), 0, 1], wanted=np.arange(4) > 1)
    assert same(rows, np.stack([fresh(model, [7, 8, 9])[-1], fresh(model, [7, 8, 10])[-1]]))
    assert context.decode([1], wanted="none").shape == (0, 101)
    context.keep(1)
    assert context.info.sequences == [1]
    context.clear()
    assert (context.info.sequences, context.sequence(1)) == ([], p.SequenceInfo([], []))


def test_embeddings_stand_for_their_tokens(tiny):
    model = tiny("llama3")
    table = load_file(model.path / "model.safetensors")["model.embed_tokens.weight"]
    rows = p.Context(model).decode(embeddings=np.asfortranarray(table[IDS[:9]]), wanted="all")
    assert same(rows, fresh(model, IDS[:9]))


def test_a_shift_gives_nearly_the_logits_of_the_new_positions(tiny):
    model = tiny("llama3")
    context = p.Context(model)
    context.decode(IDS[:20], positions=range(100, 120))
    context.shift(0, -100)
    assert context.sequence().positions == list(range(20))
    assert np.abs(context.decode(IDS[20:21]) - fresh(model, IDS[:21])[-1]).max() < 0.02
    context.remove(0, 2, 5)
    assert context.sequence().tokens == IDS[:2] + IDS[5:21]


def test_going_back_works_only_where_the_state_allows_it(tiny):
    windowed, recurrent = tiny("mistral-window"), tiny("rwkv6.gguf")
    assert (windowed.info.window, p.Traits.RECURRENT in recurrent.info.traits) == (9, True)
    for model in (windowed, recurrent):
        context = p.Context(model)
        context.decode(IDS[:149])
        with pytest.raises(p.UnsupportedError):
            context.remove(0, 10)
        assert same(context.decode(IDS[149:]), fresh(model, IDS)[-1:])
    context = p.Context(windowed, keeps_windows=True)
    context.decode(IDS)
    context.remove(None, 10)
    assert same(context.decode(IDS[10:12], wanted="all"), fresh(windowed, IDS[:12])[10:])


def test_longrope_follows_the_length_across_its_limit(logits, tiny):
    model, expected = tiny("phi3-long"), tiny_models.fixture("phi3-long")
    ids = expected["ids"]
    short, long = logits(model.path, ids[:32]), logits(model.path, ids)
    assert tiny_models.log_probability_error(long, expected) < 0.01
    assert not same(short, long[:32])
    context = p.Context(model)
    assert same(np.concatenate([context.decode([id]) for id in ids[:32]]), short)
    context.restore_state(context.save_state(0), 1)
    assert same(np.concatenate([context.decode([id]) for id in ids[32:50]]), long[32:50])
    assert same(context.decode(ids[32:], sequence=1, wanted="all"), long[32:])
    context.restore_state(context.save_state(0), 2)
    assert same(context.decode(ids[50:], sequence=2, wanted="all"), long[50:])
    context.remove(0, 20)
    assert same(context.decode(ids[20:32], wanted="all"), short[20:])


def test_t5_decodes_what_it_has_encoded(logits, tmp_path):
    expected = tiny_encoders.fixture("flan-t5")
    model = load(tiny_encoders.tiny_model(tmp_path, "flan-t5"))
    source, ids = expected["source_ids"], expected["ids"]
    values = logits(model.path, source, "--decoder-ids", ",".join(map(str, ids)))
    context = p.Context(model)
    context.encode([*source, 5, 6], sequence=[0] * len(source) + [1, 1])
    context.restore_state(context.save_state(0), 2)
    assert same(np.concatenate([context.decode([id]) for id in ids]), values)
    assert same(context.decode(ids, sequence=2, wanted="all"), values)
    assert tiny_models.log_probability_error(values, expected) < 0.01
    assert same(context.decode([model.info.decoder_start], sequence=1), logits(model.path, [5, 6]))
    with pytest.raises(p.InvalidError):
        context.decode([1], sequence=7)


@pytest.mark.parametrize("name", ["bert", "roberta.gguf", "qwen3-embedding.gguf", "t5encoder"])
def test_pooled_embeddings_are_the_programs(puna, tmp_path, name):
    model, texts = load(tiny_encoders.tiny_model(tmp_path, name)), tiny_encoders.TEXTS
    printed = puna("embed", model.path, "--no-normalize", input=tiny_encoders.lines_of(texts))
    expected = tiny_encoders.rows_of(printed.stdout).astype(np.float32)
    tokens = [model.tokenize(text) for text in texts]
    owners = [i for i, own in enumerate(tokens) for _ in own]
    context = p.Context(model, batch_size=64)
    hidden = context.decode(sum(tokens, []), sequence=owners)
    assert hidden.shape == (len(owners), model.info.embedding_width)
    assert same(np.stack([context.pooled(i) for i in range(3)]), expected)
    if context.info.pooling == "mean":
        assert np.allclose(hidden[: len(tokens[0])].mean(axis=0), expected[0], atol=1e-5)


def test_a_pair_gets_the_references_score(tmp_path):
    model = load(tiny_encoders.tiny_model(tmp_path, "bert-rank"))
    assert p.Traits.RANKS | p.Traits.BIDIRECTIONAL in model.info.traits
    context, scores = p.Context(model), []
    for query, document in tiny_encoders.PAIRS:
        first, second = model.tokenize(query), model.tokenize(document)[1:]
        context.decode(first + second, types=[0] * len(first) + [1] * len(second))
        scores.append(context.pooled())
    expected = tiny_encoders.fixture("bert-rank")["scores"]
    assert tiny_encoders.score_error(np.array(scores), expected) < 0.01


def test_a_state_file_of_version_1_still_opens():
    """Never write these files again: they stand for those that users have kept."""
    assert (STATE / "version-1.state").read_bytes()[:12] == b"PUNASTAT\1\0\0\0"
    model = load(STATE / "hybrid.gguf")
    assert p.Traits.ATTENDS | p.Traits.RECURRENT in model.info.traits
    context = p.Context(model)
    assert context.restore_state_file(STATE / "version-1.state") == b"a note"
    for sequence, ids in {0: IDS[:70], 4: IDS[:70] + IDS[:5]}.items():
        assert context.sequence(sequence).tokens == ids
        continued = context.decode([3, 1, 4], sequence=sequence, wanted="all")
        assert same(continued, fresh(model, [*ids, 3, 1, 4])[-3:])


def test_a_state_that_is_cut_or_foreign_changes_nothing(tiny, tmp_path):
    model = tiny("lfm2.gguf")
    context = p.Context(model)
    context.decode(IDS[:5])
    context.save_state_file(tmp_path / "state", 0, note=b"\0one")
    assert context.restore_state_file(tmp_path / "state", 2) == b"\0one"
    before = context.save_state()
    with pytest.raises(p.InvalidError):
        context.restore_state(before[:-1])
    with pytest.raises(p.InvalidError):
        context.restore_state_file(STATE / "version-1.state")
    assert context.save_state() == before


def test_adapters_are_those_of_the_program(logits, tiny, tmp_path):
    model = tiny(tiny_adapters.fixture("llama")["model"])
    path = tiny_adapters.tiny_adapter(tmp_path / "adapter", "llama")
    adapter, ids = p.Adapter(model, path), IDS[:10]
    assert same(fresh(model, ids, adapters=[adapter]), logits(model.path, ids, "--lora", path))
    context = p.Context(model)
    context.set_adapters({adapter: 0.5})
    adapter.close()
    assert same(context.decode(ids, wanted="all"), logits(model.path, ids, "--lora", f"{path}:0.5"))
    context.set_adapters([])
    assert same(context.decode(ids, sequence=1, wanted="all"), logits(model.path, ids))


def test_a_sampler_loop_writes_the_reply_of_the_program(puna, chat):
    steps = {"temperature": 1.5, "top_k": 20, "top_p": 0.9, "min_p": 0.01, "repeat_penalty": 1.3}
    options = ["--temp", 1.5, "--top-k", 20, "--top-p", 0.9, "--min-p", 0.01, "--seed", 5]
    options += ["--repeat-penalty", 1.3]
    expected = puna("run", chat.path, "Hi", *options, "--regex", "[a-z]{20}").stdout
    prompt = chat.render_chat(HI).tokens
    sampler = p.Sampler(seed=5).add_grammar(p.Grammar(chat, regex="[a-z]{20}")).add(**steps)
    for own in (sampler, sampler.add_custom(lambda candidates, history: None).copy()):
        own.start(prompt)
        context, reply = p.Context(chat), []
        logits = context.decode(prompt)
        while not chat.token(token := own.sample(logits)).ends_reply:
            reply.append(token)
            logits = context.decode([token])
        assert chat.detokenize(reply) + "\n" == expected


def test_a_custom_step_edits_or_replaces_the_candidates():
    logits, seen = np.arange(6.0), []

    def no_repeats(candidates, history):
        seen.append((candidates, history))
        candidates.logits[np.isin(candidates.tokens, history)] = -np.inf

    def even(candidates, history):
        return candidates[candidates.tokens % 2 == 0]

    sampler = p.Sampler().add_custom(no_repeats).add_custom(even).add(temperature=0).start([5])
    twin = copy.copy(sampler)
    assert [sampler.sample(logits) for _ in range(3)] == [4, 2, 0]
    assert [history.tolist() for _, history in seen] == [[5], [5, 4], [5, 4, 2]]
    assert seen[0][0].logits.tolist() == [0, 1, 2, 3, 4, -np.inf]
    del sampler
    twin.accept(4)
    assert twin.sample(logits) == 2

    left = p.Sampler().add_biases({5: -np.inf, 0: 9}).add(top_k=2).apply(logits)
    assert dict(zip(left.tokens, left.logits, strict=True)) == {0: 9, 4: 4}


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (lambda candidates, _: 1 / 0, ZeroDivisionError),
        (lambda candidates, _: candidates.logits, TypeError),
        (lambda candidates, _: candidates[[0, 1, 0]], p.InvalidError),
        (lambda candidates, _: candidates[:0], p.InvalidError),
        (lambda candidates, _: candidates.logits.fill(np.nan), p.InvalidError),
        (lambda candidates, _: p.Candidates(np.array([2**32]), np.zeros(1)), p.InvalidError),
    ],
)
def test_a_custom_step_that_goes_wrong_is_an_error(step, error):
    with pytest.raises(error):
        p.Sampler().add_custom(step).sample([1, 2])


def test_a_grammar_masks_tokens(chat):
    def allowed(grammar):
        return np.flatnonzero(grammar.mask()).tolist()

    grammar = p.Grammar(chat, 'root ::= "a" [bc]?')
    assert (allowed(grammar), len(grammar.mask())) == ([97], chat.info.vocabulary)
    grammar.accept(97)
    twin = grammar.copy()
    grammar.accept("b")
    assert (allowed(twin), allowed(grammar)) == ([98, 99, 257], [257])
    with pytest.raises(p.InvalidError, match="does not allow"):
        twin.accept("x")
    assert allowed(p.Grammar(chat, choices=["x", "yes"])) == [120, 121]
    assert allowed(p.Grammar(chat, schema=bool)) == [102, 116]
    lazy = p.Grammar(chat, regex="<a", triggers=["<"])
    lazy.accept("free <")
    assert allowed(lazy) == [97]


@pytest.mark.parametrize("threads", [1, 3])
def test_many_texts_are_tokenized_at_once(chat, threads):
    model = p.Model(chat.path, threads=threads, weights="none")
    texts = [f"é\0{i}" * (i % 50) for i in range(4000)] + ["a" * 4096, "語" * 4096]
    expected = [list(text.encode()) for text in texts]
    assert model.tokenize(texts) == [model.tokenize(text) for text in texts] == expected
    assert model.tokenize(iter(["<|im_end|>", b"\xff"]), special=True) == [[257], [255]]
    assert (model.tokenize([]), model.tokenize([""])) == ([], [[]])
    with pytest.raises(TypeError):
        model.tokenize(["a", 1])


def test_text_and_templates(puna, chat):
    text = "é <|im_end|>"
    for options, flags in [({}, []), ({"special": True}, ["--special"])]:
        expected = json.loads(puna("tokenize", chat.path, text, *flags).stdout)
        assert chat.tokenize(text, **options) == expected
        assert chat.detokenize(expected, special=True) == text
    assert (chat.tokenize(b"\xff"), chat.tokenize(""), chat.detokenize([])) == ([255], [], "")
    assert chat.token(0xC3) == p.TokenInfo(b"\xc3", False, False)
    prompt = chat.render_chat(text, add_generation_prompt=False)
    assert prompt.text == f"<|im_start|>user\n{text}<|im_end|>\n"
    assert prompt.tokens == [256, *f"user\n{text}".encode(), 257, 10]
    for template in ("chatml", CHATML):
        assert p.render_template(template, text, add_generation_prompt=False) == prompt.text


def test_a_model_describes_itself_without_its_weights(puna, tiny_chat):
    model = p.Model(tiny_chat, weights="none", overrides={"max_position_embeddings": 99})
    config = json.loads((tiny_chat / "config.json").read_text())
    weights = load_file(tiny_chat / "model.safetensors")
    info = model.info
    assert (info.architecture, info.context_length, info.eos, info.bos) == ("llama", 99, 257, None)
    assert info.parameters == sum(tensor.size for tensor in weights.values())
    assert (info.chat_template, info.layers) == (CHATML, config["num_hidden_layers"])
    assert dict(model.metadata)["hidden_size"] == config["hidden_size"] == info.embedding_width
    assert model.metadata.get("absent", 1) == 1
    small, large = (model.estimate(context_size=size) for size in (640, 1280))
    assert 0 < small.cache < large.cache and small.weights == large.weights > 0
    with pytest.raises(p.InvalidError, match="without its weights"):
        model.chat("Hi")
    system = p.system_info()
    assert system.version == p.__version__ in puna("--version").stdout
    assert system.isa in system.isas and system.threads >= 1


def test_quantize_writes_the_file_of_the_program(puna, tiny_chat, tmp_path):
    ours, theirs, stages = tmp_path / "ours.gguf", tmp_path / "theirs.gguf", []
    options = {"fast": True, "threads": 1, "tensor_types": {"token_embd": "F16"}}
    planned = p.quantize(tiny_chat, ours, "Q8_0", dry_run=True, **options)
    assert not ours.exists()
    report = p.quantize(tiny_chat, ours, "Q8_0", progress=lambda *at: stages.append(at), **options)
    flags = ["--type", "Q8_0", "--fast", "--tensor-type", "token_embd=F16", "-t", 1]
    puna("quantize", tiny_chat, theirs, *flags)
    assert ours.read_bytes() == theirs.read_bytes()
    assert report == planned
    assert (report.files, report.bytes) == ([ours], ours.stat().st_size)
    assert (report.tensor_types["token_embd.weight"], stages[-1][1]) == ("F16", 1)


def test_bad_arguments_are_refused_and_never_cut_or_wrapped(chat, tmp_path):
    context = p.Context(chat, context_size=4)
    refusals = {
        "NUL": [
            lambda: p.Model(f"{chat.path}\0x"),
            lambda: p.Model(chat.path, chat_template="chatml\0"),
            lambda: p.Context(chat, key_type="f16\0"),
            lambda: p.Grammar(chat, regex="a\0b"),
            lambda: p.Grammar(chat, regex="a", triggers=["a\0"]),
            lambda: p.render_template("chatml\0", HI),
            lambda: context.save_state_file(tmp_path / "a\0b"),
        ],
        "4294967297|32 bits": [
            lambda: context.decode([2**32 + 1]),
            lambda: context.decode(np.array([2**32 + 1])),
            lambda: context.keep(2**32 + 1),
            lambda: p.Context(chat, threads=2**32 + 1),
            lambda: chat.token(2**32 + 1),
        ],
        "is -1": [lambda: context.remove(-1), lambda: p.Model(chat.path, memory=-1)],
        "entries": [
            lambda: context.decode([1, 2], positions=[0]),
            lambda: context.decode([1, 2], sequence=[0]),
            lambda: context.decode([1, 2], wanted=[True]),
        ],
        "shape": [
            lambda: context.decode(embeddings=np.zeros((1, 3))),
            lambda: p.Sampler().sample(np.zeros((2, 3))),
        ],
        "0 rows|999": [lambda: context.decode([]), lambda: context.decode([999])],
        "packed, mapped": [lambda: p.Model(chat.path, weights="all")],
        "no encoder": [lambda: context.encode([1])],
    }
    for message, calls in refusals.items():
        for call in calls:
            with pytest.raises(p.InvalidError, match=message):
                call()
    for call in [
        lambda: context.decode([1.5]),
        lambda: context.decode("text"),
        lambda: context.decode([1, 2], wanted=[0, 1]),
        lambda: p.Context(chat, ctx=5),
        lambda: p.Context(context),
        lambda: p.Engine(chat, draft=context),
        lambda: p.Sampler().add_grammar(p.Sampler()),
        lambda: context.set_adapters([chat]),
        lambda: copy.copy(context),
    ]:
        with pytest.raises(TypeError):
            call()
    with pytest.raises(p.NoRoomError):
        context.decode(range(5))
    assert (context.info.sequences, list(tmp_path.iterdir())) == ([], [])


def test_the_declarations_agree_with_the_headers(tmp_path):
    claims = []
    for struct in p._structs.Struct.__subclasses__():
        name = "puna" + re.sub("[A-Z]", r"_\g<0>", struct.__name__).lower()
        for field, _ in struct._fields_:
            own = getattr(struct, field)
            claims += [f"offsetof({name}, {field}) == {own.offset}"]
            claims += [f"sizeof((({name}*)0)->{field}) == {own.size}"]
        claims += [f"sizeof({name}) == {struct().size}"]
    claims += [
        f"PUNA_MODEL_{name} == {trait.value}" for name, trait in p.Traits.__members__.items()
    ]
    lines = ["#include <puna_hub.h>", *(f'_Static_assert({one}, "{one}");' for one in claims)]
    (tmp_path / "claims.c").write_text("\n".join(lines))
    command = ["cc", "-fsyntax-only", "-I", ROOT / "include", tmp_path / "claims.c"]
    subprocess.run(command, check=True)
