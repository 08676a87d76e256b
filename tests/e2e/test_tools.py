"""Tool calls and reasoning, through the official clients, from a scripted model."""

import json

import anthropic
import ollama
import openai
import pytest
from serving import CONTROLS, HI, scripted_model

TEMPLATE = """{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor -%}
<|im_end|>
{% endfor %}<|im_start|>assistant
"""
SCRIPT = ["<think>", "Hm", "m.", "</think>", "\n\nLet me", " look.\n<tool", '_call>\n{"name": "wea']
SCRIPT += [
    'ther", "arguments": {"city": "Par',
    'is"}}\n</tool_call>\n<tool_call>{"name":"weather",',
]
SCRIPT += ['"arguments":{"days":2,"city":"Z\u00fcrich"}}', "</tool_call>"]
CALLS = [("weather", {"city": "Paris"}), ("weather", {"days": 2, "city": "Zürich"})]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
ASK = {"model": "m", "messages": HI, "tools": TOOLS, "temperature": 0}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    controls = [*CONTROLS, "<think>", "</think>"]
    return scripted_model(
        tmp_path_factory.mktemp("m"), SCRIPT, template=TEMPLATE, controls=controls
    )


@pytest.fixture(scope="module")
def server(serve_for_all, model):
    return serve_for_all(model)


@pytest.fixture(scope="module")
def client(server):
    return openai.OpenAI(
        base_url=server.url + "/v1", api_key="none", _strict_response_validation=True
    )


def test_openai_chat(client, server):
    with client.chat.completions.stream(**ASK | {"tools": [strict(TOOLS[0])]}) as stream:
        streamed = stream.get_final_completion()
    for reply in (streamed, client.chat.completions.create(**ASK)):
        (choice,) = reply.choices
        message, calls = choice.message, choice.message.tool_calls
        assert (message.reasoning_content, message.content) == ("Hmm.", "Let me look.")
        assert [(c.function.name, json.loads(c.function.arguments)) for c in calls] == CALLS
        assert choice.finish_reason == "tool_calls" and calls[0].id != calls[1].id
    assert reply.usage.completion_tokens_details.reasoning_tokens == 3
    history = [
        *HI,
        message.model_dump(),
        {"role": "tool", "tool_call_id": calls[0].id, "content": "Sun"},
    ]
    prompt = server.post("/apply-template", {"messages": history})["prompt"]
    assert '<think>Hmm.</think>Let me look.<tool_call>{"arguments": {"city": "Paris"}' in prompt


def strict(tool):
    return tool | {"function": tool["function"] | {"strict": True}}


def test_a_call_that_is_cut_ends_with_length(server):
    for most in range(1, len(SCRIPT) + 2):
        ask = ASK | {"max_tokens": most}
        (whole,) = server.post("/v1/chat/completions", ask)["choices"]
        assert whole["finish_reason"] == ("length" if most <= len(SCRIPT) else "tool_calls")
        deltas = [
            event["choices"][0]["delta"] for event in server.events("/v1/chat/completions", ask)
        ]
        calls = whole["message"].get("tool_calls", [])
        parts = [part for delta in deltas for part in delta.get("tool_calls", [])]
        assert [call["function"]["arguments"] for call in calls] == [
            "".join(part["function"]["arguments"] for part in parts if part["index"] == index)
            for index in range(len(calls))
        ]
        assert "".join(d.get("content", "") for d in deltas) == (whole["message"]["content"] or "")


def test_openai_responses(client, server):
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}]
    ask = {"model": "m", "input": "Hi", "tools": tools, "temperature": 0}
    with client.responses.stream(**ask) as stream:
        streamed = stream.get_final_response()
    for reply in (streamed, client.responses.create(**ask)):
        thought, _, *calls = reply.output
        assert (thought.content[0].text, reply.output_text) == ("Hmm.", "Let me look.")
        assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    results = [
        {"type": "function_call_output", "call_id": c.call_id, "output": "Sun"} for c in calls
    ]
    counted = client.responses.input_tokens.count(input=[*HI, *reply.output, *results], tools=tools)
    assert counted.input_tokens == size_of_second_turn(server)


def size_of_second_turn(server, **function):
    calls = [{"function": {"name": name, "arguments": given}} for name, given in CALLS]
    said = {
        "role": "assistant",
        "reasoning_content": "Hmm.",
        "content": "Let me look.",
        "tool_calls": calls,
    }
    history = [*HI, said, *[{"role": "tool", "content": "Sun"}] * 2]
    tools = [TOOLS[0] | {"function": TOOLS[0]["function"] | (function or {"strict": False})}]
    return server.chat(history, tools=tools, max_tokens=1)["usage"]["prompt_tokens"]


def test_anthropic(server):
    client = anthropic.Anthropic(
        base_url=server.url, api_key="none", _strict_response_validation=True
    )
    ask = {"model": "m", "tools": [{"name": "weather", "input_schema": SCHEMA, "strict": False}]}
    with client.messages.stream(**ask, messages=HI, max_tokens=99) as stream:
        streamed = stream.get_final_message()
    for reply in (streamed, client.messages.create(**ask, messages=HI, max_tokens=99)):
        thought, text, *calls = reply.content
        assert (thought.thinking, text.text, reply.stop_reason) == (
            "Hmm.",
            "Let me look.",
            "tool_use",
        )
        assert [(call.name, call.input) for call in calls] == CALLS
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Sun"} for call in calls]
    history = [
        *HI,
        {"role": "assistant", "content": reply.content},
        {"role": "user", "content": results},
    ]
    assert client.messages.count_tokens(
        **ask, messages=history
    ).input_tokens == size_of_second_turn(server)


def test_ollama(server):
    client = ollama.Client(server.url)
    assert {"tools", "thinking"} <= set(client.show("m").capabilities)
    for parts in (
        [client.chat("m", HI, tools=TOOLS)],
        list(client.chat("m", HI, tools=TOOLS, stream=True)),
    ):
        messages = [part.message for part in parts]
        assert "".join(message.thinking or "" for message in messages) == "Hmm."
        assert "".join(message.content for message in messages) == "Let me look."
        calls = [call.function for message in messages for call in message.tool_calls or []]
        assert [(call.name, call.arguments) for call in calls] == CALLS


@pytest.mark.parametrize(
    ("fields", "reasoning"),
    [
        ({"reasoning_budget": 1}, "Hm"),
        ({"reasoning_effort": "none"}, None),
        ({"chat_template_kwargs": {"enable_thinking": False}}, None),
    ],
)
def test_reasoning_can_be_cut_short_or_off(server, fields, reasoning):
    message = server.post("/v1/chat/completions", ASK | fields)["choices"][0]["message"]
    assert (message.get("reasoning_content"), message["content"]) == (reasoning, "Let me look.")


def test_the_terminal_keeps_reasoning_out_of_the_result(puna, model):
    done = puna("run", model, "Hi", "--temp", 0, "--regex", r"\s*Let me")
    assert done.stdout == "\n\nLet me\n" and done.stderr.startswith("Hmm.\n")
    assert (
        puna("run", model, "Hi", "-n", 5, "--special").stdout == "<think>Hmm.</think>\n\nLet me\n"
    )
    assert "Hm" not in puna("run", model, "Hi", "-n", 5, "--reasoning", "off").stderr


def test_a_real_model_with_no_tools_in_its_template_makes_the_call_it_is_told_to(smol_server):
    other = {"type": "function", "function": {"name": "time"}}
    ask = {"tools": [other, *TOOLS], "temperature": 0, "max_tokens": 80}
    named = {"type": "function", "function": {"name": "weather"}}
    question = [{"role": "user", "content": "What is the weather in Paris?"}]
    (choice,) = smol_server.chat(question, **ask, tool_choice=named)["choices"]
    (call,) = choice["message"]["tool_calls"]
    assert (call["function"]["name"], choice["finish_reason"]) == ("weather", "tool_calls")
    assert json.loads(call["function"]["arguments"])["city"] == "Paris"
    assert "'clock'" in smol_server.refusal(
        "/v1/chat/completions",
        ASK | {"tool_choice": {"type": "function", "function": {"name": "clock"}}},
    )


def test_a_keyword_that_is_relaxed_is_told_in_the_reply(server):
    unique = {"properties": {"a": {"type": "array", "uniqueItems": True}}}
    tool = {"type": "function", "function": {"name": "f", "parameters": unique}}
    ask = ASK | {"tools": [tool], "max_tokens": 1}
    assert "uniqueItems" in server.post("/v1/chat/completions", ask)["warnings"][0]
    assert "uniqueItems" in server.events("/v1/chat/completions", ask)[0]["warnings"][0]
    assert "uniqueItems" in server.refusal("/v1/chat/completions", ask | {"tools": [strict(tool)]})
