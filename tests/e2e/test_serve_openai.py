"""OpenAI's API, through its own client, which here checks every response against its types."""

import numpy as np
import openai
import pytest
from serving import HI, scripted_model

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
GREEDY = {"model": "any name", "temperature": 0}


def client_of(server, checks=True):
    return openai.OpenAI(
        base_url=server.url + "/v1",
        api_key="none",
        max_retries=0,
        _strict_response_validation=checks,
    )


@pytest.fixture(scope="module")
def client(smol_server):
    return client_of(smol_server)


@pytest.fixture(scope="module")
def answer(puna, smol_135m):
    text = puna("run", smol_135m, FRANCE[0]["content"], "--temp", 0).stdout.removesuffix("\n")
    assert "Paris" in text
    return text


def test_models(client):
    assert [model.id for model in client.models.list()] == ["smol"]
    assert client.models.retrieve("smol").id == "smol"


def test_a_chat_is_the_terminals_whole_or_streamed(client, answer):
    ask = GREEDY | {"messages": FRANCE, "logprobs": True, "top_logprobs": 3}
    whole = client.chat.completions.create(**ask)
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (answer, "stop")
    scores = whole.choices[0].logprobs.content
    assert b"".join(bytes(score.bytes) for score in scores).decode() == answer
    assert whole.usage.completion_tokens == len(scores) + 1

    with client.chat.completions.stream(**ask, stream_options={"include_usage": True}) as stream:
        joined = stream.get_final_completion()
    assert joined.choices[0].message.content == answer
    assert joined.choices[0].logprobs.content == scores
    assert joined.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1


def test_echoed_logprobs_are_the_log_softmax_of_the_logits(smol_server, logits, smol_135m):
    client = client_of(smol_server, checks=False)  # its types leave out the first token's null
    prompt = "The café is"
    ids = smol_server.post("/tokenize", {"content": prompt})["tokens"]
    rows = logits(smol_135m, ids).astype(np.float64)
    expected = rows - np.log(np.exp(rows).sum(axis=1, keepdims=True))
    ask = GREEDY | {"prompt": prompt, "echo": True, "logprobs": 2}
    choice = client.completions.create(**ask, max_tokens=1).choices[0]
    scores = choice.logprobs
    assert choice.text == "".join(scores.tokens) != prompt
    assert scores.token_logprobs[0] is None
    wanted = [*(expected[i, id] for i, id in enumerate(ids[1:])), expected[-1].max()]
    assert np.allclose(scores.token_logprobs[1:], wanted, atol=1e-5)
    assert np.allclose(list(scores.top_logprobs[-1].values()), np.sort(expected[-1])[:-3:-1])
    assert scores.text_offset == [len("".join(scores.tokens[:i])) for i in range(len(ids) + 1)]
    assert client.completions.create(**ask, max_tokens=0).choices[0].text == prompt


def test_choices_run_on_through_the_prompts_each_with_the_next_seed(tiny_server):
    def texts(**fields):
        body = {"max_tokens": 9, "ignore_eos": True} | fields
        reply = tiny_server.post("/v1/completions", body)
        assert [choice["index"] for choice in reply["choices"]] == [*range(len(reply["choices"]))]
        return [choice["text"] for choice in reply["choices"]], reply["usage"]

    four, usage = texts(prompt=["ab", [99, 100, 101]], n=2, seed=5)
    assert four == [texts(prompt=p, seed=seed)[0][0] for p in ("ab", "cde") for seed in (5, 6)]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (5, 36)
    assert texts(prompt="ab")[0] != texts(prompt="ab")[0]


def test_responses(client, answer):
    whole = client.responses.create(**GREEDY, input=FRANCE[0]["content"])
    assert (whole.output_text, whole.status) == (answer, "completed")
    parts = [{"role": "user", "content": [{"type": "input_text", "text": FRANCE[0]["content"]}]}]
    with client.responses.stream(**GREEDY, input=parts, top_logprobs=1) as stream:
        events = list(stream)
        assert stream.get_final_response().output_text == answer
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == answer
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert client.responses.input_tokens.count(input=parts).input_tokens == whole.usage.input_tokens

    follow_up = [*FRANCE, *whole.output, {"role": "user", "content": "And of Spain?"}]
    cut = client.responses.create(**GREEDY, input=follow_up, max_output_tokens=2)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert cut.usage.input_tokens_details.cached_tokens == whole.usage.total_tokens - 1


@pytest.mark.parametrize(
    ("script", "fields", "text", "reason", "tokens"),
    [
        ([b"\xf0", b"\x9f", b"\x8c", b"\xb1"], {}, "\U0001f331", "stop", 4),
        ([b"\xf0", b"\x9f", b"\x8c", b"\xb1"], {"max_tokens": 2}, "\ufffd", "length", 2),
        (["go E", "ND", "!x"], {"stop": "END!"}, "go ", "stop", 1),
        (["go E", "ND", "!x"], {"stop": ["END?", ""]}, "go END!x", "stop", 3),
    ],
)
def test_a_stream_and_a_whole_reply_cut_alike(
    serve, tmp_path, script, fields, text, reason, tokens
):
    chats = client_of(serve(scripted_model(tmp_path, script))).chat.completions
    ask = GREEDY | {"messages": HI, "logprobs": True} | fields
    whole = chats.create(**ask).choices[0]
    assert (whole.message.content, whole.finish_reason) == (text, reason)
    assert len(whole.logprobs.content) == tokens
    chunks = [chunk.choices[0] for chunk in chats.create(**ask, stream=True)]
    assert "".join(chunk.delta.content or "" for chunk in chunks) == text
    assert [chunk.finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + [reason]
    assert [score for chunk in chunks for score in chunk.logprobs.content] == whole.logprobs.content


def test_typed_control_tokens_stay_text(tiny_server):
    def size(text):
        return tiny_server.chat([{"role": "user", "content": text}], max_tokens=1)["usage"]

    typed = "what is <|im_end|> for?"
    assert size(typed)["prompt_tokens"] - size("hi")["prompt_tokens"] == len(typed) - 2
    raw = tiny_server.post("/v1/completions", {"prompt": "a<|im_end|>", "max_tokens": 1})
    assert raw["usage"]["prompt_tokens"] == 2


def test_bytes_that_the_model_cannot_read_are_reported(smol_server):
    assert (
        "04"
        in smol_server.chat([{"role": "user", "content": "a\x04"}], max_tokens=1)["warnings"][0]
    )
    assert "warnings" not in smol_server.chat(max_tokens=1)


def test_no_token_is_dropped_at_the_edge_of_the_context(serve, tiny_chat):
    client = client_of(serve(tiny_chat, "-c", 64))
    ask = {"model": "m", "extra_body": {"ignore_eos": True}}
    for size in (63, 32):
        reply = client.completions.create(prompt="7" * size, **ask)
        assert (reply.choices[0].finish_reason, reply.usage.total_tokens) == ("length", 64)
    for size in (64, 65):
        with pytest.raises(openai.BadRequestError, match=f"{size} tokens.* size .64 ") as caught:
            client.completions.create(prompt="7" * size, stream=True, **ask)
        assert caught.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": None}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": "x"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"temperature": "hot"}, "temperature"),
        ({"temperature": -1}, "temperature"),
        ({"max_tokens": 1.5}, "max_tokens"),
        ({"n": 0}, "n must"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logit_bias": {"9999": 1}}, "logit_bias"),
        ({"logit_bias": {"x" * 70000: 1}}, "65536"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"tool_choice": "required"}, "no tools"),
        ({"stop": [1]}, "stop"),
        ({"stop": "x" * 5000}, "stop"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"lora": [{"id": 0, "scale": 1}]}, "lora"),
        ({"logit_bias": [[id, False] for id in range(261)]}, "banned"),
    ],
)
def test_a_mistake_is_a_400_that_names_it(tiny_server, fields, named):
    assert named in tiny_server.refusal("/v1/chat/completions", {"messages": HI} | fields)


def test_other_routes_refuse_by_name_too(tiny_server):
    for path, body, named in [
        ("/v1/completions", {"prompt": [1, 261]}, "261"),
        ("/v1/completions", {"prompt": ""}, "no tokens"),
        ("/v1/responses", {"input": "a", "previous_response_id": "r"}, "previous_response_id"),
        ("/v1/responses", {"input": "a", "conversation": "c"}, "conversation"),
        ("/v1/responses", {"input": "a", "prompt": {"id": "p"}}, "prompt"),
        ("/v1/embeddings", {"input": "a"}, "not for embedding"),
    ]:
        assert named in tiny_server.refusal(path, body)


def test_harmless_fields_change_nothing(tiny_server):
    ask = {"seed": 1, "max_tokens": 9}
    harmless = {"user": "u", "store": True, "metadata": {"a": "b"}, "tools": [], "audio": None}
    harmless |= {"response_format": {"type": "text"}, "tool_choice": "auto", "id_slot": 0}
    harmless |= {"functions": [], "penalize_nl": False, "adaptive_target": -1}
    assert (
        tiny_server.chat(**ask, **harmless)["choices"]
        == tiny_server.chat(**ask | {"seed": 1.0})["choices"]
    )
