"""Numbers and seeds mean what was written, and what llama.cpp's converter drops is made good."""

import json
from decimal import Decimal

import gguf
import numpy as np
import pytest
import tiny_encoders
import tiny_models
from serving import HI, scripted_model

LONG = '{"id": 41234567890123456789, "x": -0.12345678901234567890123}'
VALUES = json.loads(LONG, parse_float=Decimal)
TEMPLATE = """{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
"""
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}, "x": {"type": "number"}}}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
FROM_LLAMA_CPP = {"general.size_label": [["STRING"], "1M"]}


@pytest.fixture(scope="module")
def server(serve_for_all, tmp_path_factory):
    script = ["<tool_call>", '{"name": "f", "arguments": ', LONG, "}</tool_call>"]
    return serve_for_all(scripted_model(tmp_path_factory.mktemp("m"), script, template=TEMPLATE))


def post(server, path, body):
    """The response's text. The string "LONG" in the body stands for the object of long numbers."""
    response = server.http.post(path, content=json.dumps(body).replace('"LONG"', LONG))
    assert response.status_code == 200, response.text
    return response.text


def test_a_calls_numbers_reach_the_client_as_the_model_wrote_them(server):
    ask = {"messages": HI, "max_tokens": 9, "tools": [{"name": "f", "input_schema": SCHEMA}]}
    reply = json.loads(post(server, "/v1/messages", ask | {"temperature": 0}), parse_float=Decimal)
    assert reply["content"][0]["input"] == VALUES
    for stream in (False, True):
        ask = {"messages": HI, "tools": TOOLS, "stream": stream, "options": {"temperature": 0}}
        lines = post(server, "/api/chat", ask).splitlines()
        messages = [json.loads(line, parse_float=Decimal)["message"] for line in lines]
        calls = [call for message in messages for call in message.get("tool_calls", [])]
        assert [call["function"]["arguments"] for call in calls] == [VALUES]


@pytest.mark.parametrize("arguments", ["LONG", LONG])
def test_numbers_reach_the_prompt_as_the_client_wrote_them(server, tiny_server, arguments):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": arguments}}
    messages = [*HI, {"role": "assistant", "tool_calls": [call]}]
    messages += [{"role": "tool", "tool_call_id": "a", "content": "Done"}]
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"const": "LONG"}}}]
    for one in (server, tiny_server):
        text = post(one, "/apply-template", {"messages": messages, "tools": tools})
        assert json.loads(text)["prompt"].count(LONG) == 2


def test_a_schemas_numbers_are_exact(tiny_server):
    schema = {"type": "integer", "enum": [123456789012345678901]}
    reply = tiny_server.chat(json_schema=schema, max_tokens=40)
    assert reply["choices"][0]["message"]["content"] == "123456789012345678901"


def test_a_setting_may_have_more_digits_than_a_double(tiny_server):
    body = '{"prompt": "a", "n_predict": 1, "temperature": 0.69999999999999996}'
    reply = tiny_server.http.post("/completion", content=body).json()
    assert reply["generation_settings"]["temperature"] == pytest.approx(0.7)


def test_the_largest_32_bit_seed_is_random_only_in_llama_servers_api(tiny_server):
    ask = {"prompt": "a", "seed": 2**32 - 1, "temperature": 5, "max_tokens": 20, "ignore_eos": True}
    texts = {tiny_server.post("/v1/completions", ask)["choices"][0]["text"] for _ in range(3)}
    assert len(texts) == 1
    replies = [tiny_server.post("/completion", ask) for _ in range(3)]
    assert len({reply["generation_settings"]["seed"] for reply in replies}) == 3
    assert "seed" in tiny_server.refusal("/v1/completions", ask | {"seed": 2**64})


def test_jinas_code_variant_runs_from_llama_cpps_gguf(puna, tmp_path):
    stored = tiny_encoders.fixture("jina-bert-v2-code.gguf")
    tensors = {
        name: np.roll(tensor, len(tensor) // 2, axis=0) if "ffn_up" in name else tensor
        for name, tensor in tiny_models.tensors_of(stored).items()
    }
    stored["keys"] |= FROM_LLAMA_CPP
    model = tiny_models.write_stored_gguf(tmp_path / "m.gguf", stored, tensors)
    output = puna("embed", model, input=tiny_encoders.lines_of(tiny_encoders.TEXTS)).stdout
    assert tiny_encoders.relative_error(tiny_encoders.rows_of(output), stored["embeddings"]) < 0.005


def test_the_first_t5_runs_from_llama_cpps_gguf(puna, logits, tmp_path):
    folder = tiny_encoders.tiny_model(tmp_path, "t5", relative_attention_max_distance=128)
    ours = tmp_path / "ours.gguf"
    puna("quantize", folder, ours, "--type", "F32", "--fast")
    reader = gguf.GGUFReader(ours)
    keys = {
        key: [[kind.name for kind in field.types], field.contents()]
        for key, field in reader.fields.items()
        if not key.startswith("GGUF.")
    }
    tensors = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
    tensors["dec.output_norm.weight"] *= tiny_encoders.fixture("t5")["config"]["d_model"] ** 0.5
    theirs = tiny_models.write_stored_gguf(
        tmp_path / "theirs.gguf", {"keys": keys | FROM_LLAMA_CPP}, tensors
    )
    expected = logits(folder, range(20), "--decoder-ids", "1,2,3")
    for model in (ours, theirs):
        values = logits(model, range(20), "--decoder-ids", "1,2,3")
        assert np.linalg.norm(values - expected) < 0.002 * np.linalg.norm(expected)
