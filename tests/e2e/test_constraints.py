"""Grammars, patterns, choices and schemas, in the terminal and in every API."""

import json
import re
from typing import Literal

import anthropic
import ollama
import openai
import pydantic
import pytest
from serving import HI, together

DIGITS = {"type": "string", "pattern": "^\\d{3}$"}
GRAMMAR = '# a list\nroot ::= root ",é" | word\nword ::= [a-c]{2}\n'


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]
    name: str = pydantic.Field(max_length=12)
    age: int = pydantic.Field(ge=0, le=30)


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"json_schema": DIGITS}, r'"\d{3}"'),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": DIGITS}}},
            r'"\d{3}"',
        ),
        ({"grammar": GRAMMAR}, r"[a-c]{2}(,é)*"),
        ({"grammar": 'root ::= (" "* | "_")* "ok"'}, r"[ _]*ok"),
        ({"regex": "[🌱東]{2}"}, "[🌱東]{2}"),
        ({"structured_outputs": {"choice": ["yes", "yes!", "no"]}}, "yes!?|no"),
        ({"regex": "ab", "ignore_eos": True}, "ab"),
    ],
)
def test_a_random_model_can_only_match(tiny_server, fields, pattern):
    replies = tiny_server.chat(**fields, n=8, seed=1, temperature=3)["choices"]
    assert [choice["finish_reason"] for choice in replies] == ["stop"] * 8
    texts = [choice["message"]["content"] for choice in replies]
    texts.append(tiny_server.post("/completion", {"prompt": "a"} | fields)["content"])
    texts.append(
        tiny_server.post("/v1/completions", {"prompt": "a"} | fields)["choices"][0]["text"]
    )
    assert [text for text in texts if not re.fullmatch(pattern, text)] == []

    def one(seed):
        return tiny_server.chat(**fields, seed=seed, temperature=3)["choices"][0]["message"][
            "content"
        ]

    assert together(one, range(1, 9)) == texts[:8]


def test_a_bound_holds_against_the_models_wish(tiny_server):
    schema = {"type": "number", "minimum": 0, "maximum": 2.5}
    replies = tiny_server.chat(json_schema=schema, logit_bias={ord("3"): 8}, n=16)["choices"]
    assert all(0 <= json.loads(choice["message"]["content"]) <= 2.5 for choice in replies)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"grammar": "root ::= absent"}, "absent"),
        ({"regex": "^(a$"}, "regex"),
        ({"json_schema": {"type": "string", "pattern": "^(a$"}}, "pattern"),
        ({"json_schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"choice": []}, "choices"),
        ({"grammar": 'root ::= "a"', "regex": "a"}, "only one"),
        ({"response_format": {"type": "xml"}}, "xml"),
    ],
)
def test_what_cannot_be_enforced_is_refused_before_generation(tiny_server, fields, named):
    assert named in tiny_server.refusal(
        "/v1/chat/completions", {"messages": HI, "stream": True} | fields
    )


def test_pydantic_parsing_in_each_client(smol_server):
    ask = [{"role": "user", "content": "Tom is a cat of 3 years. Describe him in JSON."}]
    client = openai.OpenAI(base_url=smol_server.url + "/v1", api_key="none")
    chat = client.chat.completions.parse(
        model="m", messages=ask, response_format=Pet, temperature=0
    )
    pet = chat.choices[0].message.parsed
    assert (pet.kind, pet.name) == ("cat", "Tom")
    assert (
        client.responses.parse(model="m", input=ask, text_format=Pet, temperature=0).output_parsed
        == pet
    )
    reply = ollama.Client(smol_server.url).chat(
        "m", ask, format=Pet.model_json_schema(), options={"temperature": 0, "num_predict": 99}
    )
    assert Pet.model_validate_json(reply.message.content) == pet
    claude = anthropic.Anthropic(base_url=smol_server.url, api_key="none")
    parsed = claude.messages.parse(
        model="m", messages=ask, max_tokens=99, output_format=Pet, extra_body={"temperature": 0}
    )
    assert parsed.parsed_output == pet


@pytest.mark.parametrize(
    ("option", "text", "pattern"),
    [
        ("--grammar-file", GRAMMAR, r"[a-c]{2}(,é)*\n"),
        ("--json-schema-file", json.dumps(DIGITS, indent=1), r'"\d{3}"\n'),
    ],
)
def test_a_file_may_be_saved_on_windows(puna, refused, tiny_chat, tmp_path, option, text, pattern):
    file = tmp_path / "rules"
    command = ["run", tiny_chat, "Hi", "--seed", 1, option, file]
    file.write_text(text)
    expected = puna(*command).stdout
    assert re.fullmatch(pattern, expected)
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert puna(*command).stdout == expected
    for encoding in ("utf-16", "utf-16-le"):
        file.write_bytes(text.encode(encoding))
        assert "UTF-16" in refused(*command)


def test_the_terminals_other_constraints_and_samplers(puna, refused, tiny_chat, tiny_server):
    assert re.fullmatch(
        r"\d{3}\n", puna("run", tiny_chat, "a", "--raw", "--regex", r"^\d{3}$").stdout
    )
    assert puna("run", tiny_chat, "a", "--choice", "x,y", "--choice", "z").stdout in (
        "x,y\n",
        "z\n",
    )
    assert "only one" in refused("run", tiny_chat, "a", "--regex", "a", "--choice", "b", status=2)
    options = ["--typical", 0.9, "--dry-multiplier", 2, "--xtc-probability", 0.5, "--mirostat", 2]
    options += ["-l", "97+2", "--samplers", "xtc;typ_p;dry", "--seed", 4, "--regex", "[a-z]{40}"]
    fields = {
        "typical_p": 0.9,
        "dry_multiplier": 2,
        "xtc_probability": 0.5,
        "mirostat": 2,
        "seed": 4,
    }
    fields |= {"logit_bias": [[97, 2]], "samplers": ["xtc", "typ_p", "dry"], "regex": "[a-z]{40}"}
    served = tiny_server.chat(**fields)["choices"][0]["message"]["content"]
    assert puna("run", tiny_chat, "Hi", *options).stdout == served + "\n"
