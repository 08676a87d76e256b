"""Hints are reported, constraints hold or are refused, and each API keeps its own defaults."""

import json
import random
import re

import numpy as np
import pytest
import tiny_encoders
from serving import HI, LETTERS
from tokenizers import Tokenizer

CHAT = "/v1/chat/completions"
ASK = {"messages": HI, "seed": 1, "max_tokens": 9} | LETTERS
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
LLAMA_ORDER = "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature"
HINTS = [
    ({"temprature": 0}, "'temprature' is not supported, so it was ignored (is temperature meant?)"),
    ({"promptCacheKey": "k"}, "is prompt_cache_key meant?"),
    ({"verbosity": "low"}, "verbosity"),
    ({"web_search_options": {}}, "web_search_options"),
    ({"tfs_z": 0.5}, "tfs_z"),
    ({"min_tokens": 0}, "min_tokens"),
    ({"guided_decoding_backend": "xgrammar"}, "guided_decoding_backend"),
    ({"extra_body": {"tag": "x"}}, "extra_body"),
    ({"tools": [{"type": "web_search"}]}, "web_search"),
    ({"stream_options": {"chunky": True}}, "stream_options.chunky"),
]


@pytest.fixture(scope="module")
def small(serve_for_all, tiny_chat):
    return serve_for_all(tiny_chat, "-c", 128, "-t", 1)


@pytest.fixture(scope="module")
def strict(serve_for_all, tiny_chat):
    return serve_for_all(tiny_chat, EMBEDDER, "--strict", "-c", 128, "-t", 1)


@pytest.fixture(scope="module")
def pooling(serve_for_all):
    return serve_for_all(EMBEDDER, RANKER, "-c", 64, "-t", 1)


def text_of(reply):
    return reply["choices"][0]["message"]["content"]


def test_a_hint_changes_nothing_and_is_named_unless_strict_refuses_it(small, strict):
    plain = small.post(CHAT, ASK)
    assert "warnings" not in plain
    for hint, words in HINTS:
        reply = small.post(CHAT, ASK | hint)
        assert reply["choices"] == plain["choices"]
        assert len(reply["warnings"]) == 1 and words in reply["warnings"][0]
        assert next(iter(hint)) in strict.refusal(CHAT, ASK | hint)
    assert "temprature" in small.events(CHAT, ASK | {"temprature": 0})[0]["warnings"][0]
    samplers = small.post(CHAT, ASK | {"samplers": ["adaptive_p", "top_k"]})
    assert samplers["choices"] == small.post(CHAT, ASK | {"samplers": ["top_k"]})["choices"]
    assert "adaptive_p" in samplers["warnings"][0]
    assert "4096 bytes" in small.refusal(CHAT, ASK | {"samplers": ["x"] * 3000})


def test_warnings_are_bounded_and_the_log_has_each_name_once(serve, tiny_chat):
    server = serve(tiny_chat, "-t", 1)
    for _ in range(2):
        server.post(CHAT, ASK | {"odd\nname": "private"})
    padded = "max_new_tokens".ljust(100, "_") + "\nprivate"
    server.refusal(CHAT, ASK | {padded: 1, "max_new_token": 1})
    for start in range(0, 1200, 200):
        many = {f"{i}" + "x" * 1000: 1 for i in range(start, start + 200)}
        warnings = server.post(CHAT, ASK | many)["warnings"]
        assert len(warnings) == 128 and max(map(len, warnings)) < 410
        assert "left out" in warnings[-1]
    log = server.log()
    assert log.count(r"'odd\x0aname'") == 1 and "private" not in log
    assert log.count("was ignored") == 512


def test_a_constraint_that_puna_lacks_is_refused_in_any_spelling(small):
    schema = {"type": "boolean"}
    for fields, named in [
        ({"stop_token_ids": [0]}, "stop_token_ids"),
        ({"eos_token_id": 0}, "eos_token_id"),
        ({"extra_body": {"thinking_budget": 0}}, "extra_body.thinking_budget"),
        ({"min_tokens": 3}, "min_tokens"),
        ({"allowed_token_ids": [97]}, "allowed_token_ids"),
        ({"bad_words": ["a"]}, "bad_words"),
        ({"banned_strings": ["a"]}, "banned_strings"),
        ({"banned_strings": "text"}, "banned_strings"),
        ({"extra_body": {"tool_choice": "none"}}, "extra_body.tool_choice"),
        ({"sampling": {"max_tokens": 1}}, "sampling.max_tokens"),
        ({"documents": [{"text": "Figs are red."}]}, "documents"),
        ({"ebnf": "root ::= 'a'"}, "ebnf"),
        ({"stop_regex": "none"}, "stop_regex"),
        ({"guidedJson": schema}, "or use guided_json"),
        ({"responseFormat": {"type": "json_object"}}, "or use response_format"),
        ({"toolChoice": "required"}, "toolChoice"),
        ({"parallelToolCalls": False}, "parallelToolCalls"),
        ({"format": "json"}, "format"),
        ({"extra_body": {"guided_choice": ["a"]}}, "extra_body.guided_choice"),
        ({"generationConfig": {"maxOutputTokens": 1}}, "generationConfig.maxOutputTokens"),
        ({"response_format": {"type": "json_object", "value": schema}}, "response_format.value"),
        ({"structured_outputs": {"json": schema, "whitespace_pattern": ""}}, "whitespace_pattern"),
        ({"image_data": ["AAAA"]}, "image_data"),
    ]:
        assert named in small.refusal(CHAT, ASK | fields)
    assert "options.format" in small.refusal("/api/chat", ASK | {"options": {"format": "json"}})


def test_limits_stops_bans_and_grammars_hold_in_other_spellings(small):
    whole = text_of(small.post(CHAT, ASK))
    assert len(whole) == 9
    for key in ("maxTokens", "max_new_tokens", "num_predict"):
        assert text_of(small.post(CHAT, ASK | {key: 4})) == whole[:4]
        assert text_of(small.post(CHAT, ASK | {key: 20})) == whole
    for key in ("stopSequences", "stopping_strings"):
        assert (
            text_of(small.post(CHAT, ASK | {key: [whole[5:]]})) == whole[: whole.index(whole[5:])]
        )
    bans = ",".join(map(str, set(whole.encode())))
    assert not set(text_of(small.post(CHAT, ASK | {"custom_token_bans": bans}))) & set(whole)
    twice = dict.fromkeys(["grammar", "grammar_string"], 'root ::= "Aye"')
    for fields in (twice, twice | {"grammar": ""}):
        assert small.post("/completion", {"prompt": "a"} | fields)["content"] == "Aye"
    beside = {"messages": HI, "stream": False, "num_predict": 2, "options": LETTERS}
    assert small.post("/api/chat", beside)["eval_count"] == 2


def test_a_tool_choice_of_none_holds_in_other_spellings(small):
    ask = {"messages": HI, "tools": [{"type": "function", "function": {"name": "f"}}]}
    barred = small.post("/apply-template", ask | {"tool_choice": "none"})
    assert barred["prompt"] != small.post("/apply-template", ask)["prompt"]
    for key in ("toolChoice", "function_call"):
        assert small.post("/apply-template", ask | {key: "none"}) == barred


def test_a_lone_surrogate_becomes_a_replacement_character(small, strict):
    pieces = ["\ud83d", "\ude00", "\U0001f600", "\\", "ud83d", "a", '"', "\u00e9"]
    for seed in range(20):
        given = "".join(random.Random(seed).choices(pieces, k=50)) + "\ud83d"
        body = json.dumps({"messages": [{"role": "user", "content": given}]})
        expected = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(json.dumps(given)))
        reply = small.http.post("/apply-template", content=body).json()
        assert f"user\n{expected}<|im_end|>" in reply["prompt"]
        assert "surrogate" in reply["warnings"][0]
    assert strict.http.post("/apply-template", content=body).status_code == 400


def test_ollamas_pictures_and_tool_results_and_old_function_calls_are_history(serve, tiny_chat):
    server = serve(tiny_chat, "-t", 1)

    def seen(*messages):
        options = {"num_predict": 1, "temperature": 0}
        ask = {"messages": messages, "stream": False, "logprobs": True, "options": options}
        return server.post("/api/chat", ask)

    picture = {"role": "user", "content": "Look.", "images": ["AAAA"]}
    assert "image" in seen(picture, *HI)["warnings"][0]
    assert "image" in server.refusal("/api/chat", {"messages": [*HI, picture]})

    calls = [{"function": {"name": name, "arguments": {}}} for name in "fg"]
    start = [*HI, {"role": "assistant", "tool_calls": calls}]
    f, g = ({"role": "tool", "tool_name": name, "content": name * 3} for name in "fg")
    swapped = [f | {"content": "ggg"}, g | {"content": "fff"}]
    in_order = seen(*start, f, g)["logprobs"]
    assert seen(*start, g, f)["logprobs"] == in_order != seen(*start, *swapped)["logprobs"]

    call = {"role": "assistant", "function_call": {"name": "clock", "arguments": "{}"}}
    messages = [*HI, call, {"role": "function", "name": "clock", "content": "Noon."}]
    prompt = server.post("/apply-template", {"messages": messages})["prompt"]
    assert re.search("clock.*Noon", prompt, re.DOTALL)


def test_batch_takes_hints_unless_it_is_strict(puna, tiny_chat, tmp_path):
    requests = tmp_path / "in.jsonl"
    line = {"custom_id": "a", "prompt": "a\ud83d", "max_tokens": 1}
    requests.write_text(json.dumps(line) + "\n" + json.dumps(ASK | {"top_a": 1}))

    def results(*options):
        done = puna("batch", tiny_chat, "-f", requests, "-o", "-", *options, check=False)
        rows = map(json.loads, done.stdout.splitlines())
        return {row["custom_id"]: row for row in rows}

    taken, refused = results(), results("--strict")
    assert "surrogate" in taken["a"]["response"]["body"]["warnings"][0]
    assert "top_a" in taken[None]["response"]["body"]["warnings"][0]
    assert "surrogate" in refused["a"]["error"]["message"]
    assert "top_a" in refused[None]["error"]["message"]


def test_llama_and_ollama_have_llama_cpps_sampler_defaults(small, serve, tiny_chat):
    prompt = "abcdefghijklm" + "z" * 64
    sampling = {"seed": 1, "temperature": 3, "top_p": 0.5, "repeat_penalty": 50} | LETTERS
    spelled_out = {"samplers": LLAMA_ORDER, "repeat_last_n": 64}

    def as_openai(**fields):
        body = sampling | {"prompt": prompt, "max_tokens": 30} | fields
        return small.post("/v1/completions", body)["choices"][0]["text"]

    def as_ollama(**fields):
        body = {"prompt": prompt, "raw": True, "stream": False}
        options = sampling | {"num_predict": 30} | fields
        return small.post("/api/generate", body | {"options": options})["response"]

    expected = as_openai(**spelled_out)
    assert expected not in (as_openai(samplers=LLAMA_ORDER), as_openai(repeat_last_n=64))
    native = small.post("/completion", sampling | {"prompt": prompt, "n_predict": 30})
    assert native["content"] == as_ollama() == expected
    assert as_ollama(repeat_penalty=0) == as_ollama(repeat_penalty=1) != expected
    own = serve(tiny_chat, "--repeat-last-n", -1, "--samplers", "top_k", "-t", 1)
    settings = own.post("/completion", {"prompt": "a", "n_predict": 1})["generation_settings"]
    assert (settings["repeat_last_n"], settings["samplers"]) == (-1, ["top_k"])


def test_an_overflow_has_the_words_that_agents_look_for(small):
    error = small.post("/v1/completions", {"prompt": "a" * 128}, 400)["error"]
    assert error["code"] == "context_length_exceeded"
    assert (error["n_prompt_tokens"], error["n_ctx"]) == (128, 128)
    assert "exceeds the available context size (128 tokens)" in error["message"]
    long = {"messages": [{"role": "user", "content": "a" * 200}], "max_tokens": 1}
    for path in ("/v1/messages", "/api/chat"):
        assert re.match("prompt is too long: 219 tokens > 127 maximum", small.refusal(path, long))


def test_infill_keeps_what_is_nearest_to_the_cursor(small, strict):
    def prompt(prefix, suffix, *files):
        ask = {"input_prefix": prefix, "input_suffix": suffix, "n_predict": 5}
        ask["input_extra"] = [{"text": text} for text in files]
        reply = small.post("/infill", ask)
        assert "too long" in strict.refusal("/infill", ask)
        assert reply["truncated"] and "to fit the context" in reply["warnings"][0]
        return re.split(r"<\|fim_\w+\|>", reply["prompt"])[:3]

    # Of the 128 tokens, the reply has 5 and the marks have 3.
    files = [letter * 48 for letter in "xyz"]
    assert prompt("a", "b", *files) == [f"{files[1]}\n\n{files[2]}\n\n", "a", "b"]
    assert prompt("a", "b", "x" * 200 + "y") == ["x" * 115 + "y\n\n", "a", "b"]
    assert prompt("x" * 200 + "a", "b" + "y" * 200, "z") == ["", "x" * 89 + "a", "b" + "y" * 29]
    assert prompt("a", "b" + "y" * 200) == ["", "a", "b" + "y" * 118]
    assert ".Suffix" in small.post("/api/show", {"name": "tiny"})["template"]


def test_embeddings_are_truncated_when_asked_or_by_ollamas_default(pooling, strict):
    words = ["one"] * 62 + ["two"] * 62
    long = {"input": " ".join(words)}

    def vector(text, **fields):
        return pooling.post("/v1/embeddings", {"input": text} | fields)["data"][0]["embedding"]

    by_default = pooling.post("/api/embed", long)
    assert by_default["embeddings"] == [vector("one " * 62)]
    assert by_default["warnings"] == ["input[0] was truncated from 126 to 64 tokens, at its end"]
    assert vector(long["input"], truncate="START") == vector("two " * 62)
    assert vector(long["input"], truncate_prompt_tokens=5) == vector("one one one")
    assert "limit" in pooling.refusal("/api/embed", long | {"truncate": False})
    assert "limit" in pooling.refusal("/v1/embeddings", long)
    assert "limit" in strict.refusal("/api/embed", {"input": "one " * 200})


def test_a_pair_is_truncated_as_the_tokenizers_library_does(puna, pooling):
    folder = puna("inspect", RANKER).stdout.splitlines()[0].removeprefix("path").strip()
    reference = Tokenizer.from_file(folder + "/tokenizer.json")
    reference.enable_truncation(64, strategy="longest_first")
    numbers = [str(number) for number in range(100)]
    for sizes in [(3, 90), (90, 3), (40, 50), (50, 40), (40, 40), (100, 70)]:
        query, document = (" ".join(numbers[:size]) for size in sizes)
        parts = reference.encode(query, document).sequence_ids
        cut = [" ".join(numbers[: parts.count(part)]) for part in (0, 1)]
        [got] = pooling.post("/rerank", {"query": query, "texts": [document], "truncate": True})
        [expected] = pooling.post("/rerank", {"query": cut[0], "texts": cut[1:]})
        assert got["score"] == expected["score"] and "truncated" in got["warnings"][0]
    ask = {"query": "tea", "documents": ["green tea is good"], "max_tokens_per_doc": 2}
    whole = {"query": "tea", "documents": ["green tea"]}
    assert pooling.post("/v2/rerank", ask)["results"] == pooling.post("/rerank", whole)["results"]


def test_token_ids_are_embedded_only_if_they_are_said_to_be_the_models(pooling):
    for ids in ([[15339, 1917]], [99999]):
        assert "check_embedding_ctx_length=False" in pooling.refusal(
            "/v1/embeddings", {"input": ids}
        )
    real = tiny_encoders.fixture("real")
    text = {"model": EMBEDDER, "content": real["texts"][0], "add_special": True}
    ids = pooling.post("/tokenize", text)["tokens"]
    [item] = pooling.post("/v1/embeddings", {"input": ids, "own_token_ids": True})["data"]
    expected = np.array(real[EMBEDDER][0])
    assert np.dot(item["embedding"], expected) / np.linalg.norm(expected) > 0.9999


def test_apps_and_containers_pass_the_gate_and_pages_do_not(small, serve, tiny_chat):
    def status(server, **headers):
        return server.http.get("/api/tags", headers=headers).status_code

    for host in (
        "host.docker.internal:11434",
        "host.containers.internal",
        "a.localhost",
        "a.local",
    ):
        assert status(small, Host=host) == 200
    for host in ("host.docker.internal.example.com", "notlocalhost", "a.localhost.example"):
        assert status(small, Host=host) == 403
    assert status(small, Host="a.local:80", Origin="http://a.local:80") == 403
    browser = {"Host": "a.local", "User-Agent": "Mozilla/5.0"}
    assert status(small, **browser) == 403
    assert status(small, **browser, Origin="app://obsidian.md") == 200
    for origin in ("app://obsidian.md", "vscode-webview://abc", "tauri://localhost", "file://"):
        allowed = small.http.get("/api/tags", headers={"Origin": origin})
        assert allowed.is_success and allowed.headers["access-control-allow-origin"] == origin
    assert status(small, Origin="chrome-extension://abc") == 403
    patterns = "chrome-extension://*,https://*.site.example,http://192.168.*,http://localhost:*"
    server = serve(tiny_chat, "--allow-origin", patterns, "--allow-host", "*.lan", "-t", 1)
    for origin, expected in [
        ("chrome-extension://abc", 200),
        ("https://a.b.site.example", 200),
        ("http://192.168.1.2:3000", 200),
        ("http://localhost:3000", 200),
        ("https://a.site.example.org", 403),
        ("https://othersite.example", 403),
        ("http://192.168.example.org", 403),
        ("http://localhost.example.org:3000", 403),
        ("null", 403),
    ]:
        assert status(server, Origin=origin) == expected, origin
    assert (status(server, Host="box.lan:80"), status(server, Host="box.plan")) == (200, 403)
