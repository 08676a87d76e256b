"""Embedding, ranking, and several models in one server."""

import json

import numpy as np
import ollama
import openai
import pytest
import tiny_encoders
from serving import HI, chat_model, together, wait_until

REAL = tiny_encoders.fixture("real")
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def server(serve_for_all, tiny_chat):
    return serve_for_all(tiny_chat, EMBEDDER, RANKER)


def unit(rows):
    return np.array(rows) / np.linalg.norm(rows, axis=-1, keepdims=True)


def loaded(server):
    return sorted(model.model for model in ollama.Client(server.url).ps().models)


def test_every_api_gives_the_references_embeddings(server):
    client = openai.OpenAI(base_url=server.url + "/v1", api_key="none")
    texts = REAL["texts"]
    rows = [item.embedding for item in client.embeddings.create(model=EMBEDDER, input=texts).data]
    assert ((unit(rows) * unit(REAL[EMBEDDER])).sum(axis=1) > 0.9999).all()
    assert ollama.Client(server.url).embed(EMBEDDER, texts).embeddings == rows
    assert ollama.Client(server.url).embeddings(EMBEDDER, texts[0]).embedding == rows[0]
    assert server.post("/embedding", {"content": texts[1]}) == [{"index": 0, "embedding": rows[1:]}]
    ids = server.post("/tokenize", {"model": EMBEDDER, "content": texts[0], "add_special": True})
    by_ids = server.post("/v1/embeddings", {"input": ids["tokens"], "own_token_ids": True})
    assert (by_ids["data"][0]["embedding"], by_ids["usage"]["prompt_tokens"]) == (rows[0], 4)

    short = client.embeddings.create(model=EMBEDDER, input=texts[0], dimensions=32)
    assert np.allclose(short.data[0].embedding, unit(rows[0][:32]), atol=1e-6)
    assert "384" in server.refusal("/v1/embeddings", {"input": "a", "dimensions": 385})


@pytest.mark.parametrize("name", ["bert", "bert-dense", "bert-every-pooling", "qwen3-embedding"])
def test_the_whole_recipe_comes_from_the_model_in_a_crowd_too(serve, tmp_path, name):
    server = serve(tiny_encoders.tiny_model(tmp_path, name))
    texts = [text for text in tiny_encoders.TEXTS if text]

    def embed(inputs):
        return [
            item["embedding"] for item in server.post("/v1/embeddings", {"input": inputs})["data"]
        ]

    expected = dict(
        zip(tiny_encoders.TEXTS, tiny_encoders.fixture(name)["embeddings"], strict=True)
    )
    rows = embed(texts)
    assert ((np.array(rows) * unit([expected[text] for text in texts])).sum(axis=1) > 0.9999).all()
    assert together(embed, texts * 5) == [[row] for row in rows] * 5


def test_an_input_that_is_too_long_is_named_with_the_limit(server):
    limit = server.http.get("/props", params={"model": EMBEDDER}).json()
    limit = limit["default_generation_settings"]["n_ctx"]
    fits, over = "a " * (limit - 2), "a " * (limit - 1)
    for path in ("/v1/embeddings", "/api/embed"):
        message = server.refusal(path, {"input": ["a", fits, over], "truncate": False})
        assert f"input[2]: {limit + 1} tokens are over the limit of {limit}" in message
    asked = server.post("/api/embed", {"input": [fits, over + "end"], "truncate": True})
    assert asked["embeddings"][0] == asked["embeddings"][1]
    own = {"input": fits, "options": {"num_ctx": 16}}
    assert "limit of 16" in server.refusal("/api/embed", own | {"truncate": False})
    assert server.post("/api/embed", own | {"truncate": True})["prompt_eval_count"] == 16


def test_rerank(server):
    query, documents = REAL["pairs"][0][0], [pair[1] for pair in REAL["pairs"]][::-1]
    results = server.post("/v1/rerank", {"query": query, "documents": documents})["results"]
    assert [result["index"] for result in results] == [1, 0]
    scores = np.array([result["relevance_score"] for result in results])
    assert np.allclose(np.log(scores / (1 - scores)), np.ravel(REAL[RANKER]), atol=0.01)
    tei = {"query": query, "texts": documents, "top_n": 1, "return_text": True}
    assert server.post("/rerank", tei) == [{"index": 1, "score": scores[0], "text": documents[1]}]


def test_among_several_a_name_must_be_known_and_fit(server):
    assert server.chat(max_tokens=1)["model"] == "tiny"
    assert "'tiny'" in server.refusal("/v1/chat/completions", {"messages": HI, "model": "x"}, 404)
    assert "not for completion" in server.refusal("/api/chat", {"messages": HI, "model": EMBEDDER})
    assert server.metric("model_loaded") == len(loaded(server))


def test_models_load_on_demand_and_make_room_for_each_other(puna, serve, tmp_path):
    models = [chat_model(tmp_path / name) for name in "abc"]
    need = json.loads(puna("inspect", models[0], "-c", 2048, "--json").stdout)["memory"]["total"]
    server = serve(*models, "-c", 2048, "--memory", int(2.5 * need))
    assert loaded(server) == []
    assert "model is missing" in server.refusal("/v1/chat/completions", {"messages": HI})

    def ask(name):
        return server.chat(model=name, seed=1, max_tokens=50, ignore_eos=True)["choices"]

    for name, expected in [("a", "a"), ("b", "ab"), ("a", "ab"), ("c", "ac")]:
        reply = ask(name)
        assert loaded(server) == list(expected)
    assert together(ask, "abc" * 10) == [reply] * 30
    client = ollama.Client(server.url)
    assert client.generate("b").done_reason == "load" and "b" in loaded(server)
    assert client.generate("b", keep_alive=0).done_reason == "unload" and "b" not in loaded(server)


def test_a_wish_to_unload_holds_up_nobody(serve, smol_135m):
    server, short = (
        serve(smol_135m),
        {"prompt": "a", "options": {"num_predict": 1}, "stream": False},
    )
    with server.begin("/completion", {"prompt": "a", "ignore_eos": True}):
        wait_until(lambda: server.metric("requests_processing") == 1)
        server.post("/api/generate", short | {"keep_alive": 0})
        server.post("/api/generate", short)
        server.post("/api/generate", short | {"keep_alive": "0s"})
        assert server.metric("requests_processing") == server.metric("model_loaded") == 1
    wait_until(lambda: server.metric("model_loaded") == 0)


def test_an_encoder_and_decoder_completes_in_a_crowd(puna, serve):
    server, name = serve("google/flan-t5-small"), "google/flan-t5-small"
    prompts = [REAL["question"], "What colour is the sky?"]
    ask = {"prompt": prompts, "temperature": 0, "n": 2}
    texts = [choice["text"] + "\n" for choice in server.post("/v1/completions", ask)["choices"]]
    assert texts[::2] == texts[1::2] == [puna("run", name, p, "--temp", 0).stdout for p in prompts]
