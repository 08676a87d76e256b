"""Anthropic's and Ollama's APIs through their own clients, and llama-server's routes."""

import math

import anthropic
import ollama
import pytest
from serving import HI, scripted_model

SYSTEM = {"role": "system", "content": "Be brief."}
COUNT = [{"role": "user", "content": "Count from 1 to 9."}]


def openai_text(server, messages, **fields):
    reply = server.chat(messages, temperature=0, **{"max_tokens": 12} | fields)
    return reply["choices"][0]["message"]["content"], reply["usage"]["prompt_tokens"]


@pytest.fixture(scope="module")
def claude(smol_server):
    return anthropic.Anthropic(
        base_url=smol_server.url, api_key="none", max_retries=0, _strict_response_validation=True
    )


def test_anthropic_messages(claude, smol_server):
    text, size = openai_text(smol_server, [SYSTEM, *COUNT])
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    ask = {"model": "any", "system": system, "messages": COUNT}
    assert claude.messages.count_tokens(**ask).input_tokens == size
    ask |= {"max_tokens": 12, "extra_body": {"temperature": 0}, "metadata": {"user_id": "u"}}
    whole = claude.messages.create(**ask)
    with claude.messages.stream(**ask) as stream:
        assert "".join(stream.text_stream) == text
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        assert ([block.text for block in message.content], message.stop_reason) == (
            [text],
            "max_tokens",
        )
        usage = message.usage
        assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (
            1,
            size - 1,
            12,
        )
    assert [model.id for model in claude.models.list()] == ["smol"]


def test_anthropic_continues_a_last_assistant_message_up_to_a_stop(claude):
    begun = [*COUNT, {"role": "assistant", "content": "1, 2, 3,"}]
    message = claude.messages.create(
        model="any", messages=begun, max_tokens=20, stop_sequences=["6"], extra_body={"top_k": 1}
    )
    assert message.content[0].text == " 4, 5, "
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "6")


def test_anthropic_errors_have_its_shape(claude, smol_server):
    image = [{"role": "user", "content": [{"type": "image", "source": {}}]}]
    with pytest.raises(anthropic.BadRequestError, match=r"content\[0\].*image") as caught:
        claude.messages.create(model="any", messages=image, max_tokens=1)
    assert caught.value.body["type"] == "error"
    assert caught.value.body["error"]["type"] == "invalid_request_error"
    assert "max_tokens" in smol_server.refusal("/v1/messages", {"messages": HI})


def test_ollama_chat_and_generate(smol_server):
    client = ollama.Client(smol_server.url)
    text, size = openai_text(smol_server, [SYSTEM, *COUNT])
    options = {"temperature": 0, "num_predict": 12, "num_thread": 4, "num_ctx": 100000}
    whole = client.chat("any", [SYSTEM, *COUNT], options=options, logprobs=True, keep_alive="5m")
    assert (whole.message.content, whole.done_reason) == (text, "length")
    assert (whole.prompt_eval_count, whole.eval_count) == (size, 12)
    assert "".join(score.token for score in whole.logprobs) == text
    parts = list(client.chat("any", [SYSTEM, *COUNT], options=options, stream=True))
    assert "".join(part.message.content for part in parts) == text
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]

    generated = client.generate("any", COUNT[0]["content"], system="Be brief.", options=options)
    assert (generated.response, len(generated.context)) == (text, size + 12)
    again = client.generate("any", "Go on.", context=generated.context, options=options)
    assert again.context[: size + 12] == generated.context
    raw = client.generate("any", "1, 2,", raw=True, options=options | {"stop": ["5"]})
    assert (raw.response, raw.done_reason, raw.context) == (" 3, 4, ", "stop", None)


def test_ollama_context_size_is_per_request(tiny_server):
    client, options = ollama.Client(tiny_server.url), {"num_ctx": 32, "ignore_eos": True}
    reply = client.generate("any", "x" * 20, raw=True, options=options)
    assert (reply.eval_count, reply.done_reason) == (12, "length")
    with pytest.raises(ollama.ResponseError, match="40 tokens.* size .32 .*num_ctx") as caught:
        client.generate("any", "x" * 40, raw=True, options=options)
    assert caught.value.status_code == 400
    with pytest.raises(ollama.ResponseError, match="template"):
        client.generate("any", "x", template="{{ .Prompt }}")
    with pytest.raises(ollama.ResponseError, match="image"):
        client.chat("any", [HI[0] | {"images": [b"picture"]}])


def test_ollama_listings(smol_server):
    client = ollama.Client(smol_server.url)
    (listed,) = client.list().models
    assert (listed.model, listed.details.family, listed.details.parameter_size) == (
        "smol",
        "llama",
        "134.52M",
    )
    shown = client.show("smol:latest")
    assert shown.modelinfo["llama.context_length"] == 8192
    assert "<|im_start|>" in shown.template and "completion" in shown.capabilities
    assert client.ps().models[0].context_length == 8192
    assert smol_server.http.get("/api/version").json()["version"].count(".") == 2


def test_llama_completion(smol_server):
    ask = {"prompt": "1, 2,", "temperature": 0, "stop": ["5"], "n_probs": 2, "return_tokens": True}
    whole = smol_server.post("/completion", ask)
    assert (whole["content"], whole["stop_type"], whole["stopping_word"]) == (
        " 3, 4, ",
        "word",
        "5",
    )
    assert smol_server.post("/detokenize", {"tokens": whole["tokens"]})["content"] == " 3, 4, 5"
    assert whole["timings"]["predicted_n"] == whole["tokens_predicted"] == len(whole["tokens"])
    parts = smol_server.events("/completion", ask)
    assert "".join(part["content"] for part in parts) == whole["content"]
    assert [part["stop"] for part in parts] == [False] * (len(parts) - 1) + [True]
    scores = [score for part in parts for score in part["completion_probabilities"]]
    assert scores == whole["completion_probabilities"]

    ask = {
        "prompt": ["a", [33, "b"]],
        "n_predict": 1,
        "response_fields": ["generation_settings/top_k"],
    }
    assert (
        smol_server.post("/completion", ask | {"top_k": 7})
        == [{"generation_settings/top_k": 7}] * 2
    )


def test_llama_probabilities_after_sampling(tiny_server):
    ask = {"prompt": "a", "n_predict": 1, "n_probs": 5, "top_k": 2, "temperature": 0.5}
    ask |= {"top_p": 1, "min_p": 0}
    before = tiny_server.post("/completion", ask)["completion_probabilities"][0]["top_logprobs"]
    after = tiny_server.post("/completion", ask | {"post_sampling_probs": True})
    weights = [math.exp(2 * score["logprob"]) for score in before[:2]]
    assert [score["prob"] for score in after["completion_probabilities"][0]["top_probs"]] == [
        pytest.approx(weight / sum(weights), rel=1e-5) for weight in weights
    ]


def test_llama_tokenize_template_and_props(tiny_server):
    def tokens(content, **fields):
        return tiny_server.post("/tokenize", {"content": content} | fields)["tokens"]

    assert tokens("a<|im_end|>") == [97, 257]
    assert tokens("a<|im_end|>", parse_special=False) == list(b"a<|im_end|>")
    assert tokens("aá", with_pieces=True)[:2] == [
        {"id": 97, "piece": "a"},
        {"id": 195, "piece": [195]},
    ]
    prompt = tiny_server.post("/apply-template", {"messages": HI})["prompt"]
    assert prompt == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert tiny_server.http.get("/props").json()["default_generation_settings"]["n_ctx"] == 32768
    assert tiny_server.http.get("/health").json() == {"status": "ok"}
    assert tiny_server.post("/detokenize", {"tokens": [-1]}, 400)["error"]["code"] == 400


def test_llama_infill_as_editors_ask_for_it(serve, tmp_path, smol_server):
    server = serve(scripted_model(tmp_path, ["one\n", "    two\n  ", "three"]))
    ask = {"input_prefix": "a<|im_end|>", "prompt": "b", "input_suffix": "c", "n_indent": 4}
    ask |= {"input_extra": [{"filename": "f", "text": "x"}], "t_max_predict_ms": 0}
    reply = server.post("/infill", ask | {"samplers": ["top_k", "top_p", "infill"]})
    assert reply["prompt"] == "x\n\n<|fim_prefix|>a<|im_end|>b<|fim_suffix|>c<|fim_middle|>"
    assert reply["tokens_evaluated"] == len("x\n\na<|im_end|>bc") + 3
    assert (reply["content"], reply["stop_type"]) == ("one\n    two\n  ", "limit")
    assert "fill-in-the-middle" in smol_server.refusal("/infill", ask)
