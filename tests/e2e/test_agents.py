"""The Responses and Messages APIs as agents such as Codex and Claude Code use them."""

import json
import re

import openai
import pytest
from serving import HI, scripted_model

# With no tools or calls of its own, so that the model gets them in the generic syntax.
SCRIPT = ["On it.", '<tool_call>[{"name": "notes__find", "arguments": {"word": "plum"}}, ']
SCRIPT += ['{"name": "patch", "arguments": {"input": "BEGIN\\', 'n\\"é\\" E', 'ND"}}, ']
SCRIPT += ['{"name": "tool_search", "arguments": {"word": "fig"}}]', "</tool_call>"]
WORD = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
FIND = {"type": "function", "name": "find", "parameters": WORD, "strict": False}
NOTES = {"type": "namespace", "name": "notes", "description": "A notebook.", "tools": [FIND]}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": WORD}
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"


def custom(definition, syntax="lark"):
    grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
    return {"type": "custom", "name": "patch", "format": grammar}


TOOLS = [NOTES, custom('start: "BEGIN" /(.|\\n)+/ "END"'), SEARCH]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("m"), SCRIPT)


@pytest.fixture(scope="module")
def server(serve_for_all, model, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys"
    keys.write_text("one\ntwo\n")
    started = serve_for_all(model, "--api-key-file", keys)
    started.http.headers["x-api-key"] = "one"
    return started


@pytest.fixture(scope="module")
def client(server):
    return openai.OpenAI(base_url=server.url + "/v1", api_key="one")


def same_prompt(server, path, body, messages, **fields):
    """Holds that `body` makes the prompt that these chat messages make, and returns its warnings.
    The prefix cache is the witness: it has all of the second prompt but the last token."""
    salt = {"cache_salt": json.dumps(messages)[-200:]}
    expected = server.chat(messages, max_tokens=1, **fields, **salt)["usage"]["prompt_tokens"]
    limit = {"max_output_tokens" if path == RESPONSES else "max_tokens": 1}
    reply = server.post(path, body | limit | salt)
    usage = reply["usage"]
    if path == MESSAGES:
        cached = usage["cache_read_input_tokens"]
        total = cached + usage["input_tokens"]
    elif path == RESPONSES:
        cached, total = usage["input_tokens_details"]["cached_tokens"], usage["input_tokens"]
    else:
        cached, total = usage["prompt_tokens_details"]["cached_tokens"], usage["prompt_tokens"]
    assert (cached, total) == (expected - 1, expected)
    return " ".join(reply.get("warnings", []))


def call_and_result(name, arguments, result):
    call = {"id": "c", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


def test_each_kind_of_tool_is_called_in_its_own_shape(client):
    ask = {"model": "m", "input": "Hi", "tools": TOOLS, "temperature": 0}
    events = list(client.responses.create(**ask, stream=True))
    deltas = [e.delta for e in events if e.type == "response.custom_tool_call_input.delta"]
    assert deltas == ["BEGIN", '\n"é" E', "ND"]
    done = [e.item for e in events if e.type == "response.output_item.done"]
    for output in (done, events[-1].response.output, client.responses.create(**ask).output):
        _, find, patch, search = output
        assert (find.type, find.namespace, find.name) == ("function_call", "notes", "find")
        assert json.loads(find.arguments) == {"word": "plum"}
        assert (patch.type, patch.name) == ("custom_tool_call", "patch")
        assert patch.input == 'BEGIN\n"é" END'
        assert (search.type, search.arguments) == ("tool_search_call", {"word": "fig"})


@pytest.mark.parametrize(
    "tool", [custom('start: "A" N~3\nN: "0".."9"'), custom("A[0-9]{3}", "regex")]
)
def test_a_custom_tool_is_held_to_its_grammar(tiny_server, tool):
    ask = {"input": "Hi", "tools": [tool], "tool_choice": {"type": "custom", "name": "patch"}}
    reply = tiny_server.post(RESPONSES, ask | {"seed": 1, "max_output_tokens": 400})
    assert re.fullmatch("A[0-9]{3}", reply["output"][-1]["input"]) and "warnings" not in reply


def test_what_cannot_be_done_is_reported_unless_it_is_demanded(server):
    tools = [{"type": "web_search"}, custom('start: "(" start? ")"')]
    ask = {"input": "Hi", "tools": tools, "max_output_tokens": 1}
    hosted, recursive = server.post(RESPONSES, ask)["warnings"]
    assert "web_search" in hosted and "refers to itself" in recursive
    for tool in (tools[1], custom("(a)\\1", "regex"), custom("a)|(b", "regex")):
        for choice in ({"type": "custom", "name": "patch"}, "required"):
            demand = ask | {"tools": [tool], "tool_choice": choice}
            assert "cannot be enforced" in server.refusal(RESPONSES, demand)
    picture = [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]
    assert "image" in server.refusal(RESPONSES, {"input": picture})
    allowed = {"type": "allowed_tools", "mode": "required", "tools": tools[:1]}
    for choice in (tools[0], allowed, "required"):
        demand = ask | {"tools": tools[:1], "tool_choice": choice}
        assert "demands 'web_search'" in server.refusal(RESPONSES, demand)

    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    ask = {"messages": HI, "tools": tools, "max_tokens": 1}
    assert "web_search" in server.post(MESSAGES, ask)["warnings"][0]
    for choice in ({"type": "tool", "name": "web_search"}, {"type": "any"}):
        assert "demands 'web_search" in server.refusal(MESSAGES, ask | {"tool_choice": choice})


@pytest.mark.parametrize(
    ("call", "output", "expected"),
    [
        (
            {"type": "function_call", "namespace": "notes", "name": "find", "arguments": "{}"},
            {"type": "function_call_output", "output": [{"type": "input_text", "text": "Plum"}]},
            ("notes__find", {}, "Plum"),
        ),
        (
            {"type": "custom_tool_call", "name": "patch", "input": "a\nb"},
            {"type": "custom_tool_call_output", "output": "Done"},
            ("patch", {"input": "a\nb"}, "Done"),
        ),
        (
            {"type": "shell_call", "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "output": [{"stdout": "a.txt"}]},
            ("shell", {"commands": ["ls"]}, '[{"stdout":"a.txt"}]'),
        ),
        (
            {"type": "mcp_call", "name": "roll", "arguments": '{"sides":6}', "output": "4"},
            None,
            ("roll", {"sides": 6}, "4"),
        ),
    ],
)
def test_earlier_calls_reach_the_model(server, call, output, expected):
    items = [call | {"call_id": "c"}, output | {"call_id": "c"}] if output else [call]
    same_prompt(server, RESPONSES, {"input": HI + items}, HI + call_and_result(*expected))


def test_a_tool_that_a_search_found_can_be_called_in_later_responses(tiny_server):
    found = [
        {"type": "tool_search_call", "call_id": "c", "arguments": {"word": "notes"}},
        {"type": "tool_search_output", "call_id": "c", "tools": [NOTES]},
    ]
    first = tiny_server.post(RESPONSES, {"input": HI + found, "max_output_tokens": 1})
    ask = {"previous_response_id": first["id"], "input": "Go", "tool_choice": "required"}
    call = tiny_server.post(RESPONSES, ask | {"seed": 1, "max_output_tokens": 150})["output"][-1]
    assert (call["namespace"], call["name"]) == ("notes", "find")


def test_a_stored_response_is_continued_by_its_id_or_its_items(server):
    first = server.post(RESPONSES, {"input": "Hi", "instructions": "Old", "max_output_tokens": 1})
    more = [{"role": "user", "content": "More"}]
    history = [*HI, {"role": "assistant", "content": "On it."}, *more]
    reference = {"type": "item_reference", "id": first["output"][0]["id"]}
    for body in (
        {"previous_response_id": first["id"], "input": "More"},
        {"input": [*HI, reference, *more]},
    ):
        assert same_prompt(server, RESPONSES, body, history) == ""


def test_a_stored_response_is_only_for_its_key_and_until_it_is_deleted(server, client):
    first = client.responses.create(model="m", input="Hi", max_output_tokens=1)
    unstored = client.responses.create(model="m", input="Hi", max_output_tokens=1, store=False)
    assert client.responses.retrieve(first.id) == first

    def assert_unknown(asker, response):
        with pytest.raises(openai.BadRequestError, match="previous_response_id") as refusal:
            asker.responses.create(model="m", input="More", previous_response_id=response.id)
        assert refusal.value.code == "previous_response_not_found"
        for action in (asker.responses.retrieve, asker.responses.delete):
            with pytest.raises(openai.NotFoundError):
                action(response.id)
        items = [*HI, {"type": "item_reference", "id": response.output[0].id}, *HI]
        reply = asker.responses.create(model="m", input=items, max_output_tokens=1)
        assert "item_reference" in reply.warnings[0]

    assert_unknown(client, unstored)
    assert_unknown(client.with_options(api_key="two"), first)
    client.responses.delete(first.id)
    assert_unknown(client, first)


def test_references_cannot_multiply_a_request_past_its_memory(serve, tmp_path):
    server = serve(scripted_model(tmp_path, ["x" * 5000]), "--request-memory", "64M")
    (item,) = server.post(RESPONSES, {"input": "Hi", "temperature": 0})["output"]
    references = [{"id": item["id"]}] * 4000
    assert "the stored conversation" in server.refusal(RESPONSES, {"input": HI + references})


def test_an_overflow_fails_a_stream_with_the_code_that_codex_knows(server):
    ask = {"input": "a" * 9000}
    assert server.post(RESPONSES, ask, 400)["error"]["code"] == "context_length_exceeded"
    *_, failed, error = server.events(RESPONSES, ask)
    assert failed["type"] == "response.failed"
    assert failed["response"]["error"]["code"] == error["code"] == "context_length_exceeded"


def test_the_billing_header_never_reaches_the_prompt(server):
    header = "x-anthropic-billing-header: cc_version=2.1.200.a1b; cc_entrypoint=cli; cch=0a1b2;"
    rule = "Be brief; a=b."
    plain = [{"role": "system", "content": rule}, *HI]
    blocks = [{"type": "text", "text": text} for text in (header, rule)]
    for path, body in [
        (MESSAGES, {"system": blocks, "messages": HI}),
        (MESSAGES, {"system": header + rule, "messages": HI}),
        (RESPONSES, {"instructions": f"{header}\r\n\r\n{rule}", "input": HI}),
        ("/v1/chat/completions", {"messages": [{"role": "system", "content": blocks}, *HI]}),
        ("/v1/chat/completions", {"messages": [{"role": "system", "content": header}, *plain]}),
    ]:
        same_prompt(server, path, body, plain)
    quoted = {"messages": [{"role": "user", "content": header}]}
    assert header in server.post("/apply-template", quoted)["prompt"]


def test_anthropic_blocks_reach_the_model_or_are_reported(server):
    source = {"type": "text", "media_type": "text/plain", "data": "Plums"}
    page = {"url": "u", "encrypted_content": "AAAA"}
    messages = [
        {"role": "user", "content": [{"type": "document", "title": "Fruit", "source": source}]},
        {
            "role": "assistant",
            "content": [
                {"type": "redacted_thinking", "data": "AAAA"},
                {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": "s", "content": [page]},
                {"type": "tool_use", "id": "t", "name": "load", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": "t",
                    "content": [{"type": "tool_reference", "tool_name": "find"}],
                }
            ],
        },
    ]
    tool = {"name": "find", "description": "Finds.", "input_schema": WORD}
    tool |= {"input_examples": [{"word": "fig"}], "defer_loading": True}
    function = {"name": "find", "description": 'Finds.\nExample input: {"word":"fig"}'}
    warnings = same_prompt(
        server,
        MESSAGES,
        {"messages": messages, "tools": [tool]},
        [
            {"role": "user", "content": "Fruit\nPlums"},
            *call_and_result("web_search", {}, '[{"url":"u"}]'),
            *call_and_result("load", {}, "The tool find can now be called."),
        ],
        tools=[{"type": "function", "function": function | {"parameters": WORD}}],
    )
    assert "redacted_thinking" in warnings


def test_strict_refuses_hints(serve, model):
    strict = serve(model, "--strict")
    for body, name in [
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [custom('start: "(" start? ")"')]}, "refers to itself"),
        ({"tools": [custom(r"(a)\1", "regex")]}, "back-reference"),
        ({"truncation": "auto"}, "truncation"),
        ({"input": [*HI, {"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
    ]:
        assert name in strict.refusal(RESPONSES, {"input": "Hi"} | body)
