"""Whatever drafts, a reply is what it would be with `--draft none`."""

import json
import re

import gguf
import numpy as np
import pytest
import tiny_models
from serving import LETTERS, chat_model, scripted_model, together, write_tokenizer

# So that no test depends on how long a step takes.
ALWAYS = ("--spec-draft-n-min", 3, "--spec-draft-n-max", 3)
SCHEMA = {
    "type": "object",
    "properties": {
        "first_name": {"type": "string", "maxLength": 4},
        "is_known": {"type": "boolean"},
    },
    "required": ["first_name", "is_known"],
    "additionalProperties": False,
}
FEW = {"logit_bias": {"97": 100, "98": 100, "99": 100}}
REQUESTS = [
    {"temperature": 0},
    FEW | {"temperature": 1.5, "n": 3},
    FEW | {"temperature": 3, "stop": ["cab"]},
    FEW | {"mirostat": 2, "repeat_penalty": 1.2, "dry_multiplier": 0.5},
    LETTERS | {"xtc_probability": 0.5, "top_k": 3, "max_tokens": 200},
    FEW | {"grammar": 'root ::= ("abc" [ab] "c")+'},
    {"json_schema": SCHEMA, "max_tokens": 300},
]


def with_head(folder, join, change=lambda tensors: None):
    """Qwen3.5 with one layer, of attention, and an MTP head that is a copy of it."""
    size = len(write_tokenizer(folder)[0])
    stored = tiny_models.fixture("qwen35")
    tensors = {"model.norm.weight": np.zeros(44, np.float32)}
    for name, weight in tiny_models.tensors_of(stored).items():
        if name.startswith("model.layers.1."):
            for prefix in ("model.layers.0.", "mtp.layers.0."):
                tensors[name.replace("model.layers.1.", prefix)] = weight.copy()
    for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        tensors[f"mtp.{name}.weight"] = np.zeros(44, np.float32)
    rows = tiny_models.seeded_weight("rows", (size, 44))
    tensors["model.embed_tokens.weight"] = rows / np.sqrt((rows**2).mean(axis=1, keepdims=True))
    tensors["lm_head.weight"] = 3 * tiny_models.seeded_weight("head", (size, 44))
    tensors["mtp.fc.weight"] = np.hstack(join).astype(np.float32)
    change(tensors)
    config = {
        "vocab_size": size,
        "num_hidden_layers": 1,
        "layer_types": ["full_attention"],
        "tie_word_embeddings": False,
    }
    return tiny_models.write_folder(folder, stored["config"] | config, tensors)


def with_added_head(folder, architecture, layers):
    """A fixture whose layers repeat, with an MTP head that is a copy of an attention layer."""
    size = len(write_tokenizer(folder)[0])
    stored = tiny_models.fixture(architecture)
    kinds = [
        "full_attention"
        if f"model.layers.{i}.self_attn.q_proj.weight" in stored["shapes"]
        else "linear_attention"
        for i in range(stored["config"]["num_hidden_layers"])
    ]
    tensors = {}
    for name, weight in tiny_models.tensors_of(stored).items():
        if match := re.fullmatch(r"model\.layers\.(\d+)\.(.*)", name):
            layer, rest = int(match[1]), match[2]
            tensors |= {
                f"model.layers.{i}.{rest}": weight for i in range(layer, layers, len(kinds))
            }
            if layer == kinds.index("full_attention"):
                tensors[f"mtp.layers.0.{rest}"] = weight
        elif weight.shape[0] == stored["config"]["vocab_size"]:
            tensors[name] = tiny_models.seeded_weight(name, (size, 44))
        else:
            tensors[name] = weight
    for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        tensors[f"mtp.{name}.weight"] = tiny_models.seeded_weight(name, (44,))
    tensors["mtp.fc.weight"] = tiny_models.seeded_weight("fc", (44, 88))
    config = {
        "vocab_size": size,
        "num_hidden_layers": layers,
        "layer_types": (kinds * layers)[:layers],
    }
    return tiny_models.write_folder(folder, stored["config"] | config, tensors)


def guesses(done):
    right, checked = re.search(r"(\d+) of (\d+) draft tokens accepted", done.stderr).groups()
    return int(right), int(checked)


def replies(server):
    def ask(fields):
        body = {"prompt": "abcab" * 9, "max_tokens": 60, "seed": 5, "logprobs": 3} | fields
        return server.post("/v1/completions", body)["choices"]

    return together(ask, REQUESTS) + [ask(fields) for fields in REQUESTS]


@pytest.mark.parametrize("architecture", ["llama3", "gemma3", "qwen35", "head"])
def test_each_drafter_gives_the_same_text_and_logprobs(serve, tmp_path, architecture):
    def blur(tensors):
        for name in tensors:
            tensors[name] = (
                tensors[name] + tiny_models.seeded_weight(f"{name}2", tensors[name].shape) / 9
            )

    if architecture == "head":
        model, drafters = with_head(tmp_path / "model", [np.eye(44), np.eye(44) / 3]), ["mtp"]
    else:
        model = chat_model(tmp_path / "model", architecture)
        drafters = ["ngram", chat_model(tmp_path / "small", architecture, blur)]
    plain = serve(model, "--draft", "none")
    expected = replies(plain)
    assert plain.metric("spec_decode_num_draft_tokens_total") == 0
    for drafter in drafters:
        server = serve(model, "--draft", drafter, *ALWAYS)
        assert replies(server) == expected
        right, checked = (
            server.metric(f"spec_decode_num_{x}_tokens_total") for x in ("accepted", "draft")
        )
        assert 0 < right < checked
    assert replies(serve(model, "--kv-tokens", 512)) == expected


@pytest.mark.parametrize("architecture", ["llama3", "gemma3", "qwen35"])
def test_a_model_that_drafts_for_itself_is_right_at_any_temperature(puna, tmp_path, architecture):
    model = chat_model(tmp_path / "model", architecture)
    command = (
        "run",
        model,
        "Hi",
        "-n",
        150,
        "--temp",
        2,
        "--top-k",
        0,
        "--top-p",
        1,
        "--seed",
        1,
        "--ignore-eos",
    )
    done = puna(*command, "--draft", model, *ALWAYS)
    right, checked = guesses(done)
    assert right > 0.9 * checked > 90
    assert done.stdout == puna(*command, "--draft", "none").stdout


def test_the_head_attends_to_the_prompt_and_to_its_own_guesses(puna, tmp_path):
    def forget(tensors):
        tensors["mtp.layers.0.self_attn.k_proj.weight"] *= -1

    def share_right(folder):
        options = ("-n", 150, "--temp", 1, "--seed", 1, "--ignore-eos", "--draft", "mtp", *ALWAYS)
        right, checked = guesses(puna("run", folder, "Hello there", *options))
        return right / checked

    join = [np.eye(44), np.zeros((44, 44))]
    assert share_right(with_head(tmp_path / "same", join)) > 0.9
    assert share_right(with_head(tmp_path / "other", join, forget)) < 0.6


def test_the_head_reads_the_hidden_state_of_the_token_before(puna, tmp_path):
    def count_up(tensors):
        for name in [name for name in tensors if "o_proj" in name or "down_proj" in name]:
            tensors[name] *= 0
        tensors["lm_head.weight"] *= 0
        tensors["model.embed_tokens.weight"][48:92] = np.eye(44)
        tensors["lm_head.weight"][49:93] = np.eye(44)

    model = with_head(tmp_path / "model", [np.zeros((44, 44)), np.eye(44, k=-1)], count_up)
    done = puna("run", model, "--raw", "0", "-n", 41, "--temp", 0, "--draft", "mtp", *ALWAYS)
    assert done.stdout == bytes(range(49, 90)).decode() + "\n"
    right, checked = guesses(done)
    assert right == checked >= 30


def first_draft(puna, model, *options):
    """How many tokens are drafted before any n-gram or table can, and the reply."""
    done = puna("run", model, "--raw", "a", "-n", 3, "--temp", 0, *ALWAYS, *options)
    return guesses(done)[1] if "accepted" in done.stderr else 0, done.stdout


def test_a_head_is_used_by_default_if_it_is_cheap_beside_the_model(puna, tmp_path):
    deep = with_added_head(tmp_path / "deep", "qwen35", 12)
    drafted, reply = first_draft(puna, deep)
    assert drafted == 1 and first_draft(puna, deep, "--draft", "ngram") == (0, reply)
    shallow = with_added_head(tmp_path / "shallow", "qwen35", 3)
    assert first_draft(puna, shallow)[0] == 0
    assert first_draft(puna, shallow, "--draft", "mtp")[0] == 1


def test_the_default_head_gives_way_to_the_kv_cache(serve, tmp_path):
    deep = with_added_head(tmp_path / "deep", "qwen35", 12)
    for tokens, is_used in [(24000, False), (2000, True)]:
        log = serve(deep, "--memory", "60M", "--kv-tokens", tokens).log()
        assert ("MTP head is not used" not in log) == is_used


def test_the_default_head_does_not_shorten_the_context(serve, tmp_path):
    command = (with_added_head(tmp_path / "deep", "qwen35", 12), "--memory", "60M", "-c", 50000)
    auto, ngram, mtp = (
        int(re.search(r"a context of (\d+) tokens", serve(*command, "--draft", draft).log())[1])
        for draft in ("auto", "ngram", "mtp")
    )
    assert auto == ngram > mtp


def test_a_head_that_is_not_whole_is_left_out_with_a_note(puna, refused, tmp_path):
    join = [np.eye(44), np.eye(44)]
    model = with_head(
        tmp_path / "model", join, lambda all: all.pop("mtp.layers.0.mlp.up_proj.weight")
    )
    assert "MTP head is not used" in puna("run", model, "Hi", "-n", 1).stderr
    assert "up_proj" in refused("run", model, "Hi", "--draft", "mtp")
    assert (
        "MTP head is left out"
        in puna("quantize", model, tmp_path / "a.gguf", "--type", "F32").stderr
    )


@pytest.mark.parametrize("architecture", ["qwen35", "qwen3next"])
def test_a_converted_head_has_the_names_and_keys_of_llama_cpp(puna, tmp_path, architecture):
    folder = with_added_head(tmp_path / "model", architecture, 3)
    puna("quantize", folder, tmp_path / "a.gguf", "--type", "F32")
    file = gguf.GGUFReader(tmp_path / "a.gguf")
    keys = ["block_count", "nextn_predict_layers", "attention.recurrent_layers"]
    count, extra, recurrent = (file.fields[f"{architecture}.{key}"].contents() for key in keys)
    assert (count, extra, len(recurrent), recurrent[3]) == (4, 1, 4, False)

    def layer(index):
        start = f"blk.{index}."
        return {
            x.name.removeprefix(start): x.data for x in file.tensors if x.name.startswith(start)
        }

    head = layer(3)
    assert head.pop("nextn.eh_proj.weight").shape == (44, 88)
    for name, in_folder in [
        ("enorm", "pre_fc_norm_embedding"),
        ("hnorm", "pre_fc_norm_hidden"),
        ("shared_head_norm", "norm"),
    ]:
        expected = tiny_models.seeded_weight(in_folder, (44,)) + 1
        assert (head.pop(f"nextn.{name}.weight") == expected).all()
    np.testing.assert_equal(head, layer(recurrent.index(False)))
    assert first_draft(puna, tmp_path / "a.gguf", "--draft", "mtp")[0] == 1


@pytest.mark.parametrize(
    "options", [("--type", "Q8_0", "--fast"), ("--type", "Q4_0", "--chunks", 1)]
)
def test_a_quantized_head_still_drafts(puna, tmp_path, options):
    folder = with_head(tmp_path / "model", [np.eye(44), np.zeros((44, 44))])
    puna("quantize", folder, tmp_path / "a.gguf", *options)
    sampling = ("-n", 100, "--temp", 1, "--seed", 1, "--ignore-eos", "--draft", "mtp", *ALWAYS)
    right, checked = guesses(puna("run", tmp_path / "a.gguf", "Hello there", *sampling))
    assert right > 0.8 * checked


def test_what_replies_teach_is_kept_for_each_key_and_only_in_a_cache_folder(puna, serve, tmp_path):
    model = scripted_model(tmp_path / "model", [f"piece{i}" for i in range(20)])
    command = (model, "--cache-dir", tmp_path / "cache", *ALWAYS)

    def accepted(server, key):
        server.http.headers["x-api-key"] = key
        return server.chat(temperature=0)["timings"].get("draft_n_accepted", 0)

    server = serve(*command, "--api-key", "one,two")
    assert accepted(server, "one") == 0 and accepted(server, "one") >= 12
    assert server.stop() == 0
    server = serve(*command, "--api-key", "one,two")
    assert accepted(server, "two") == 0 and accepted(server, "one") >= 12
    assert server.stop() == 0
    assert guesses(puna("run", *command, "-p", "Hi"))[0] == 0
    assert guesses(puna("run", *command, "-p", "Ho"))[0] >= 12
    assert guesses(puna("run", model, "Ho", *ALWAYS))[0] == 0


def test_timings_count_the_guesses_that_a_grammar_forces(serve, tiny_chat):
    server = serve(tiny_chat, *ALWAYS)
    reply = server.post("/completion", {"prompt": "x", "grammar": 'root ::= "abcdefghi"'})
    assert reply["content"] == "abcdefghi"
    assert (reply["timings"]["draft_n"], reply["timings"]["draft_n_accepted"]) == (6, 6)
    assert server.metric("spec_decode_num_drafts_total") == 2
    asked = {"messages": [{"role": "user", "content": "x"}], "grammar": 'root ::= "abcdefghi"'}
    timings = server.post("/v1/chat/completions", asked)["timings"]
    assert (timings["draft_n"], timings["draft_n_accepted"]) == (6, 6)


def test_a_batch_gets_the_same_results(puna, tiny_chat, tmp_path):
    (tmp_path / "in").write_text(
        "".join(
            json.dumps({"prompt": "abab", "seed": 1, "max_tokens": 40} | fields) + "\n"
            for fields in REQUESTS
        )
    )

    def results(*options):
        out = tmp_path / f"out{len(options)}"
        puna("batch", tiny_chat, "-f", tmp_path / "in", "-o", out, *options)
        lines = sorted(map(json.loads, out.read_text().splitlines()), key=lambda line: line["id"])
        return [line["response"]["body"]["choices"] for line in lines]

    assert results("--draft", tiny_chat, *ALWAYS) == results("--draft", "none")


def test_a_drafter_that_cannot_serve_is_refused_by_name(refused, tiny_chat, tmp_path):
    other = scripted_model(tmp_path / "other", [f"piece{i}" for i in range(20)])
    for command in (["run", tiny_chat, "Hi"], ["serve", tiny_chat, "--port", 0]):
        assert re.search(
            f"--draft {other}.*another vocabulary", refused(*command, "--draft", other)
        )
        assert "no MTP head" in refused(*command, "--draft", "mtp")
    assert "cannot find ngrams" in refused("run", tiny_chat, "Hi", "--draft", "ngrams")
    assert "--memory" in refused("run", tiny_chat, "Hi", "--draft", tiny_chat, "--memory", "40M")
    assert "none" in refused("run", tiny_chat, "Hi", "--draft", "none", *ALWAYS, status=2)
