"""Encoders and `puna embed`, against the results that make_encoder_fixtures.py recorded."""

import json
import subprocess

import numpy as np
import pytest
import tiny_models
from tiny_encoders import (
    FIXTURES,
    PAIRS,
    TEXTS,
    fixture,
    lines_of,
    relative_error,
    rows_of,
    score_error,
    text_of,
    tiny_model,
    write_files,
)

NAMES = sorted(path.stem for path in FIXTURES.glob("*.json") if path.stem != "real")
SEQUENCE_TO_SEQUENCE = [name for name in NAMES if "source_ids" in fixture(name)]
REAL = fixture("real")
OTHER_WAYS = [(["-b", 1, "-t", 3], {}), (["-b", 37, "-t", 1], {"PUNA_ISA": "scalar"})]


@pytest.fixture
def embed(puna):
    def run(model, inputs, *options, env=None):
        return puna("embed", model, *options, input=lines_of(inputs), env=env).stdout

    return run


@pytest.fixture
def bert(tmp_path):
    return tiny_model(tmp_path, "bert")


def decoder_ids(expected):
    return ["--decoder-ids", ",".join(map(str, expected["ids"]))]


@pytest.mark.parametrize("name", [name for name in NAMES if name != "flan-t5.gguf"])
def test_a_tiny_model_gives_the_reference_results(embed, tmp_path, name):
    expected, model = fixture(name), tiny_model(tmp_path, name)
    inputs = TEXTS if "embeddings" in expected else PAIRS
    output = embed(model, inputs)
    rows = rows_of(output)
    if "embeddings" in expected:
        assert relative_error(rows, expected["embeddings"]) < 0.005
    elif "scores" in expected:
        assert score_error(rows, expected["scores"]) < 0.01
    else:
        shares = np.exp(rows) / np.exp(rows).sum(axis=1, keepdims=True)
        assert score_error(shares, expected["probabilities"]) < 0.002
    for options, env in OTHER_WAYS:
        assert embed(model, inputs[::-1], *options, env=env).split()[::-1] == output.split()


@pytest.mark.parametrize("name", SEQUENCE_TO_SEQUENCE)
def test_a_decoder_reads_its_encoder(logits, tmp_path, name):
    expected, model = fixture(name), tiny_model(tmp_path, name)
    source = expected["source_ids"]
    values = logits(model, source, *decoder_ids(expected))
    assert tiny_models.log_probability_error(values, expected) < 0.01
    for options, env in OTHER_WAYS:
        assert (logits(model, source, *decoder_ids(expected), *options, env=env) == values).all()
    assert np.array_equal(logits(model, source), logits(model, source, "--decoder-ids", 1))


def test_a_gguf_applies_its_dense_layers_after_pooling(embed, tmp_path):
    stored = fixture("qwen3-embedding.gguf")
    pooled = rows_of(embed(tiny_model(tmp_path, "qwen3-embedding.gguf"), TEXTS, "--no-normalize"))
    stored["shapes"] |= {"dense_2.weight": [9, 48], "dense_2.bias": [9], "dense_3.weight": [5, 9]}
    weights = tiny_models.tensors_of(stored)
    hidden = pooled @ weights["dense_2.weight"].T + weights["dense_2.bias"]
    model = tiny_models.write_stored_gguf(tmp_path / "dense.gguf", stored)
    rows = rows_of(embed(model, TEXTS, "--no-normalize"))
    assert relative_error(rows, hidden @ weights["dense_3.weight"].T) < 1e-5


def test_early_names_of_norms_are_read(embed, bert):
    before = embed(bert, TEXTS)
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in tiny_models.tensors_of(fixture("bert")).items()
    }
    tiny_models.save_file(tensors, bert / "model.safetensors")
    assert embed(bert, TEXTS) == before


def test_options_override_the_recipe(embed, refused, tmp_path):
    model = tiny_model(tmp_path / "mean", "bert")
    parts = np.split(np.array(fixture("bert-every-pooling")["embeddings"]), 6, axis=1)
    for pooling, expected in [("cls", parts[0]), ("max", parts[1]), ("last", parts[5])]:
        rows = rows_of(embed(model, TEXTS, "--pooling", pooling, "--no-normalize"))
        assert relative_error(rows, expected) < 0.005
    rows = rows_of(embed(tiny_model(tmp_path / "cls", "roberta"), TEXTS, "--normalize"))
    assert np.allclose(np.linalg.norm(rows, axis=1), 1)
    assert embed(model, ["w2"], "--prefix", "w1 ") == embed(model, ["w1 w2"])
    assert "'median'" in refused("embed", model, "--pooling", "median", status=2)
    assert "no classifier" in refused("embed", model, "--pooling", "rank")
    assert "--query" in refused("embed", model, "--query", "w1")

    model = tiny_model(tmp_path / "prompts", "bert-dense")
    named = embed(model, TEXTS, "--prompt-name", "document")
    assert named == embed(model, TEXTS, "--prefix", "w9 ") != embed(model, TEXTS)
    assert "'query'" in refused("embed", model, "--prompt-name", "passage")


def test_pairs_come_from_tabs_or_from_a_query(embed, refused, tmp_path):
    model = tiny_model(tmp_path, "bert-rank")
    assert embed(model, ["w2\tw3", ""], "--query", "w1") == embed(model, ["w1\tw2 w3", "w1\t"])
    assert "line 1: this model scores pairs" in refused("embed", model, input="w1 w2\n")
    assert rows_of(embed(model, ["w1"], "--pooling", "cls")).shape == (1, 48)


def test_a_gguf_that_lost_its_pooler_runs_only_when_asked(embed, refused, tmp_path):
    stored = fixture("xlm-roberta-rank.gguf")
    del stored["shapes"]["cls.weight"], stored["shapes"]["cls.bias"]
    model = tiny_models.write_stored_gguf(tmp_path / "lost.gguf", stored)
    assert "pooler" in refused("embed", model, input="w1\tw2\n")
    assert rows_of(embed(model, PAIRS, "--pooling", "rank")).shape == (3, 1)


def test_a_file_saved_on_windows_changes_nothing(puna, refused, embed, bert, tmp_path):
    # This tokenizer keeps a byte-order mark, as an unknown word.
    file = tmp_path / "in.txt"
    file.write_bytes("\ufeffw1 w2\r\n\r\nw3".encode())
    assert puna("embed", bert, "-f", file).stdout == embed(bert, ["w1 w2", "", "w3"])
    assert puna("embed", bert, input="\ufeff").stdout == ""
    assert "UTF-16" in refused("embed", bert, input="w1\nw2\n".encode("utf-16"))
    assert "absent.txt" in refused("embed", bert, "-f", tmp_path / "absent.txt")


def test_many_lines_keep_their_order(embed, bert):
    texts = [text_of(i % 50, i) for i in range(800)]
    assert len(lines_of(texts)) > 1 << 16
    together = embed(bert, texts).split()
    assert together == embed(bert, texts[::-1], "-b", 1).split()[::-1]
    assert together[-1] == embed(bert, texts[-1:]).strip()


def test_a_line_is_answered_before_the_next_comes(puna_path, embed, bert):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([puna_path, "embed", bert], text=True, bufsize=1, **pipes) as process:
        for text in TEXTS:
            process.stdin.write(text + "\n")
            assert process.stdout.readline() == embed(bert, [text])


@pytest.mark.parametrize(
    ("name", "limit"), [("bert", 160), ("roberta", 158), ("roberta.gguf", 158), ("t5encoder", 512)]
)
def test_what_fits_works_and_one_token_more_is_refused(puna, embed, tmp_path, name, limit):
    model = tiny_model(tmp_path, name)
    write_files(tmp_path, {"sentence_bert_config.json": {"max_seq_length": 8}})
    longest = text_of(limit - 3)
    fitting = [longest + " w1", longest + " w2"]
    output = embed(model, fitting, "-b", 16)
    assert len(set(output.split())) == 2
    done = puna("embed", model, input=lines_of([*fitting, longest + " w1 w2", "w1"]), check=False)
    assert (done.returncode, done.stdout) == (1, output)
    assert f"line 3: {limit + 1} tokens are over the limit of {limit}" in done.stderr


def modules(*names, path=""):
    kinds = ["Transformer", "Pooling", *names]
    paths = ["", "1_Pooling", *[path] * len(names)]
    return [
        {"type": f"sentence_transformers.models.{kind}", "path": where}
        for kind, where in zip(kinds, paths, strict=True)
    ]


@pytest.mark.parametrize(
    ("file", "contents", "named"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "'median'"),
        ("1_Pooling/config.json", {"pooling_mode": []}, "pooling_mode"),
        ("1_Pooling/config.json", {"pooling_mode_median": True}, "pooling_mode_median"),
        ("modules.json", modules("LSTM"), "'LSTM'"),
        ("modules.json", modules("Dense", path="../other"), "outside the folder"),
        ("modules.json", modules("Dense", path="2_Dense"), "2_Dense"),
        ("modules.json", modules()[:1], "no Pooling"),
        ("modules.json", [7], "needs a type"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
        ("sentence_bert_config.json", {"query_length": 32}, "query_length"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "default_prompt_name"),
    ],
)
def test_an_unknown_recipe_is_refused(refused, bert, file, contents, named):
    write_files(bert, {file: contents})
    assert named in refused("embed", bert, input="w1\n")


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("bert", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("bert", {"is_decoder": True}, "is_decoder"),
        ("bert", {"num_attention_heads": 5}, "query.weight"),
        ("roberta", {"pad_token_id": 500}, "no row 501"),
        ("nomic-bert", {"prenorm": True}, "prenorm"),
        ("nomic-bert", {"rotary_emb_scale_base": 512}, "rotary_emb_scale_base"),
        ("jina-bert-v2", {"feed_forward_type": "swiglu"}, "feed_forward_type"),
        ("t5", {"relative_attention_max_distance": 2}, "distance of 2"),
        ("t5", {"feed_forward_proj": "mish"}, "mish"),
    ],
)
def test_an_unknown_setting_is_refused(refused, tmp_path, name, changes, named):
    assert named in refused("embed", tiny_model(tmp_path, name, **changes), input="w1\n")


def test_an_unknown_pooling_type_is_refused(refused, tmp_path):
    stored = fixture("bert.gguf")
    stored["keys"]["bert.pooling_type"][1] = 9
    model = tiny_models.write_stored_gguf(tmp_path / "odd.gguf", stored)
    assert "bert.pooling_type is 9" in refused("embed", model, input="w1\n")


@pytest.mark.parametrize("name", ["bert", "t5encoder", "t5encoder.gguf"])
def test_an_encoder_does_not_generate(refused, tmp_path, name):
    model = tiny_model(tmp_path, name)
    assert "puna embed" in refused("run", model, "w1")
    assert "puna embed" in refused("logits", model, "--ids", 1, "-o", tmp_path / "out.npy")


def test_t5_replies_from_a_prompt_that_fills_its_context(puna, refused, tmp_path):
    model = tiny_model(tmp_path, "flan-t5")
    options = ["--temp", 0, "--ignore-eos", "--special", "-c", 6]
    done = puna("run", model, "w1 w2 w3 w4", *options)
    assert "reply: 5 tokens" in done.stderr
    assert "7 tokens" in refused("run", model, "w1 w2 w3 w4 w5", *options)
    assert "--system" in refused("run", model, "w1", "--system", "w2")


@pytest.mark.parametrize(
    ("name", "architecture", "width", "tests"),
    [
        ("bert-dense", "bert", 17, 1),
        ("jina-bert-v2", "jina-bert-v2", 48, 1),
        ("qwen3-reranker.gguf", "qwen3", 2, 2),
        ("flan-t5", "t5", None, 2),
    ],
)
def test_every_kind_can_be_inspected_and_timed(puna, tmp_path, name, architecture, width, tests):
    model = tiny_model(tmp_path, name)
    about = json.loads(puna("inspect", model, "--json").stdout)
    assert (about["architecture"], about["vocabulary"]) == (architecture, 40)
    assert (about["embedding"] or {}).get("width") == width
    assert ("pooling" in puna("inspect", model).stdout) == bool(width)
    timed = puna("bench", model, "-p", 20, "-n", 20, "-r", 2, "--json")
    assert len(json.loads(timed.stdout)) == tests


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
def test_a_real_model_embeds_as_sentence_transformers_does(embed, name):
    assert relative_error(rows_of(embed(name, REAL["texts"])), REAL[name]) < 0.005


def test_a_real_cross_encoder_gives_its_scores(embed):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    assert score_error(rows_of(embed(name, REAL["pairs"])), REAL[name]) < 0.01


def test_flan_t5_answers_as_transformers_does(puna, logits):
    name = "google/flan-t5-small"
    expected = REAL[name]
    assert puna("run", name, REAL["question"], "--temp", 0).stdout == expected["answer"] + "\n"
    values = logits(name, expected["source_ids"], *decoder_ids(expected))
    assert tiny_models.log_probability_error(values, expected) < 0.01
