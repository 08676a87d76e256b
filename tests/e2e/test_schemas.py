"""JSON schemas, through grammar-probe, against the jsonschema package."""

import datetime
import decimal
import enum
import json
import math
import os
import random
import subprocess
import uuid
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

# How many random schemas to try.
ROUNDS = int(os.environ.get("PUNA_SCHEMA_ROUNDS", 400))


@pytest.fixture(scope="module")
def probe(puna_path):
    program = puna_path.with_name("grammar-probe")
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(schema, **request):
            process.stdin.write(json.dumps({"schema": schema, **request}).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield ask


def validator(schema):
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    return kind(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


def valid_walks(probe, schema, count=40, **options):
    reply = probe(schema, walks=count, **options)
    assert "error" not in reply, reply
    assert reply["dead_ends"] == []
    texts = [text for text in reply["walks"] if text is not None]
    assert len(texts) > count // 2
    check = validator(schema)
    for text in texts:
        assert check.is_valid(json.loads(text)), text
    return texts


def closed(properties, **more):
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def array(items, **more):
    return {"type": "array", "items": items, **more}


INTEGER, NUMBER, STRING = {"type": "integer"}, {"type": "number"}, {"type": "string"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
FORMATS = "date time date-time duration email hostname ipv4 ipv6 uri uri-reference uuid"
FORMATS += " json-pointer uri-template"

KEYWORDS = {
    "anything": True,
    "types": {"type": ["null", "boolean", "integer", "string"]},
    "enum": {"enum": [1, 2.5, 'a"\n\x01é', None, [1, {"b": False}], {"k": "v"}]},
    "enum and type": {"type": "string", "maxLength": 2, "enum": ["ab", "abc", "😀😀", 7]},
    "lengths": STRING | {"minLength": 2, "maxLength": 3},
    "pattern": STRING | {"pattern": "^[a-c]{2}-[0-9]+$", "maxLength": 5},
    "search": STRING | {"pattern": '[0-9]"', "minLength": 4, "maxLength": 6},
    "floats": NUMBER | {"exclusiveMinimum": -0.125, "maximum": 2.5},
    "tiny": NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1e-30},
    "huge": NUMBER | {"minimum": 1.5e300},
    "near one": NUMBER | {"exclusiveMinimum": 0.9999999999999998, "exclusiveMaximum": 1},
    "64 bits": INTEGER | {"minimum": 2**63 - 3, "maximum": 2**63 + 1},
    "multiples": INTEGER | {"multipleOf": 7, "minimum": -100, "exclusiveMaximum": 7000},
    "quarters": NUMBER | {"multipleOf": 0.25, "maximum": 1000, "minimum": -9},
    "fractions": NUMBER | {"not": INTEGER},
    "tuple": array(False, prefixItems=[INTEGER, STRING, {"const": 1}], minItems=2),
    "counts": array({"type": "boolean"}, minItems=3, maxItems=6),
    "contains": array(INTEGER, contains={"minimum": 5}, minContains=2, maxContains=3),
    "unique": array({"enum": ["a", "b", 1, 1.0, True]}, uniqueItems=True, minItems=2),
    "required": {"type": "object", "properties": {"a": INTEGER}, "required": ["b", "a"]},
    "other keys": {
        "type": "object",
        "properties": {"": INTEGER, "0": INTEGER, "\\": INTEGER},
        "propertyNames": {"maxLength": 1},
        "additionalProperties": {"type": "null"},
    },
    "key patterns": closed({"a0": {}}, patternProperties={"^a": INTEGER, "0$": {"maximum": 3}}),
    "sizes": {
        "type": "object",
        "propertyNames": {"pattern": "^[abc]$"},
        "properties": {"a": INTEGER},
        "minProperties": 2,
        "maxProperties": 3,
    },
    "dependent": closed(
        {"a": {}, "b": {}, "c": INTEGER},
        dependentRequired={"a": ["b"]},
        dependentSchemas={"b": {"properties": {"c": {"minimum": 0}}}},
    ),
    "if": INTEGER | {"if": {"minimum": 0}, "then": {"multipleOf": 2}, "else": {"minimum": -3}},
    "oneOf": {"oneOf": [INTEGER, {"minimum": 2}, {"type": "string", "format": "date"}]},
    "one key": closed({"a": {}, "b": {}}, oneOf=[{"required": ["a"]}, {"required": ["b"]}]),
    "open or closed": {"oneOf": [closed({"a": INTEGER}), {"type": "object"}]},
    "unevaluated": {
        "allOf": [{"type": "object", "properties": {"a": INTEGER}}],
        "properties": {"b": array(True, maxItems=0) | {"unevaluatedItems": False}},
        "unevaluatedProperties": False,
    },
    "recursion": closed({"next": {"$ref": "#"}, "n": {"$ref": "#n"}}, required=["n"])
    | {"$defs": {"n": INTEGER | {"$anchor": "n"}}},
    "draft 4": DRAFT_4
    | array([{"$ref": "#/definitions/a"}], additionalItems=STRING)
    | {"definitions": {"a": INTEGER | {"minimum": 0, "exclusiveMinimum": True, "maximum": 2}}},
    "draft 7": DRAFT_7 | closed({"a": {}, "b": {}}, dependencies={"a": ["b"]}),
} | {name: STRING | {"format": name} for name in FORMATS.split()}

SAFE = {"minimum": -9007199254740991, "maximum": 9007199254740991}
ZOD = {
    "zod 3": DRAFT_7
    | closed(
        {
            "name": STRING | {"minLength": 1, "description": "A name"},
            "same": {"$ref": "#/properties/name"},
            "maybe": {"anyOf": [{"not": {}}, NUMBER | {"exclusiveMinimum": 0}]},
            "nullable": {"type": ["string", "null"]},
            "pair": array([STRING, NUMBER], minItems=2, maxItems=2),
            "record": {
                "type": "object",
                "additionalProperties": NUMBER,
                "propertyNames": {"enum": ["x", "y"]},
            },
            "both": {"allOf": [STRING | {"pattern": "^a"}, {"pattern": "0$"}]},
        },
        required=["name", "same", "maybe", "pair"],
    ),
    "zod 4": closed(
        {
            "count": INTEGER | SAFE | {"multipleOf": 5},
            "email": STRING
            | {
                "format": "email",
                "pattern": r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]"
                r"@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$",
            },
            "result": {
                "oneOf": [
                    closed({"ok": {"const": True}, "data": STRING}, required=["ok", "data"]),
                    closed({"ok": {"const": False}}, required=["ok"]),
                ]
            },
            "record": {"type": "object", "propertyNames": STRING, "additionalProperties": {}},
        },
        required=["count", "email", "result"],
    ),
}


@pytest.mark.parametrize("any_order", [False, True])
@pytest.mark.parametrize("name", KEYWORDS | ZOD)
def test_walks_are_valid(probe, name, any_order):
    assert len(set(valid_walks(probe, (KEYWORDS | ZOD)[name], any_order=any_order))) > 1


def test_jsonschema_can_check_every_format():
    """Without its format-nongpl extra, it would pass any string."""
    assert set(FORMATS.split()) <= set(jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, ge=0, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    weight: float = Field(1, gt=0, lt=100.5)


class Home(BaseModel, extra="forbid"):
    id: uuid.UUID
    built: datetime.date
    seen: datetime.datetime | None = None
    code: str = Field(pattern=r"^\d{3}$")
    price: decimal.Decimal = decimal.Decimal(1)
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(max_length=3)
    colours: set[Colour]
    place: tuple[float, int]
    rooms: dict[Colour, int]
    annex: "Home | None" = None


def test_pydantic_reads_the_walks_and_its_own_output_is_admitted(probe):
    schema = Home.model_json_schema()
    # The pattern for a Decimal leaves pydantic more to refuse.
    homes = [json.loads(text) for text in valid_walks(probe, schema)]
    homes = [
        Home.model_validate(home | {"price": "1.5", "annex": None, "seen": "2020-02-29T01:02:03Z"})
        for home in homes
    ]
    texts = [home.model_dump_json(indent=indent) for home in homes for indent in (None, 4)]
    texts += [json.dumps(json.loads(text)) for text in texts]
    admitted = probe(schema, texts=texts)["admitted"]
    assert [text for text, ok in zip(texts, admitted, strict=True) if not ok] == []


def test_number_bounds_are_exact_for_doubles(probe):
    rng = random.Random(0)

    def number():
        value = round(rng.uniform(-10, 10), rng.choice([0, 1, 3, 17]))
        return value * 10.0 ** rng.choice([0, 0, 1, 2, -2, -7, 15, 21, 22, -23, 300, -320])

    for _ in range(ROUNDS // 4):
        low, high = sorted([number(), number()])
        schema = {
            "type": "number",
            rng.choice(["minimum", "exclusiveMinimum"]): low,
            rng.choice(["maximum", "exclusiveMaximum"]): high,
        }
        if low == high:
            continue
        values = [number() for _ in range(10)]
        for bound in (low, high):
            values += [bound, math.nextafter(bound, math.inf), math.nextafter(bound, -math.inf)]
            values += [int(bound) + step for step in (-1, 0, 1) if abs(bound) < 2**52]
        check = validator(schema)
        for value in values:
            shortest = json.dumps(value or 0)
            plain = f"{decimal.Decimal(shortest):f}"
            decimals = plain.partition(".")[2]
            admitted = probe(schema, texts=[plain, shortest])["admitted"]
            if not check.is_valid(value):
                assert not any(admitted), (schema, plain)
            elif len(decimals) <= 50:
                assert admitted[0], (schema, plain)
        valid_walks(probe, schema, 10)


SCALARS = [None, True, False, 0, 1, 2, 3, -2, 6, 0.5, 2.5, "", "a", "b", "ab", "ba", "abc"]


def random_value(rng, depth=2):
    """An object has one key at most, so that no order of keys can be wrong."""
    kind = rng.randrange(4) if depth else 0
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return (
            {rng.choice(["a", "b", "ab"]): random_value(rng, depth - 1)}
            if rng.random() < 0.8
            else {}
        )
    return rng.choice(SCALARS)


def random_schema(rng, depth=3, is_inside=False):
    if rng.random() < 0.08:
        return rng.choice([True, False, {"$ref": "#"} if is_inside else {}])

    def same():
        return random_schema(rng, depth - 1, is_inside)

    def inner():
        return random_schema(rng, depth - 1, True)

    def keys():
        return rng.sample(["a", "b", "ab"], rng.randint(1, 2))

    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    counts = "minLength maxLength minItems maxItems minProperties maxProperties minContains"
    counts += " maxContains minimum maximum exclusiveMinimum exclusiveMaximum"
    makers = [
        lambda: {"type": rng.sample(types, rng.randint(1, 3))},
        lambda: {rng.choice(counts.split()): rng.randrange(3)},
        lambda: {"enum": [random_value(rng, 1) for _ in range(3)]},
        lambda: {"multipleOf": rng.choice([2, 3, 0.5])},
        lambda: {"pattern": rng.choice(["^a", "b", "^(ab)*$"])},
        lambda: {"required": keys()},
        lambda: {"dependentRequired": {"a": keys()}},
        lambda: {"uniqueItems": True, "items": {"enum": rng.sample(SCALARS, 4)}},
    ]
    if depth:
        makers += [
            lambda: {rng.choice(["allOf", "anyOf", "oneOf"]): [same() for _ in keys() + [0]]},
            lambda: {"oneOf": [same(), same()]},
            lambda: {"not": same()},
            lambda: {"if": same(), "then": same(), "else": same()},
            lambda: {"dependentSchemas": {"a": same()}},
            lambda: {"properties": {key: inner() for key in keys()}},
            lambda: {"patternProperties": {rng.choice(["^a", "b$"]): inner()}},
            lambda: {rng.choice(["additionalProperties", "propertyNames"]): inner()},
            lambda: {rng.choice(["unevaluatedProperties", "unevaluatedItems"]): inner()},
            lambda: {rng.choice(["items", "contains"]): inner()},
            lambda: {"prefixItems": [inner() for _ in keys()]},
        ]
    return {k: v for make in rng.sample(makers, rng.randint(1, 3)) for k, v in make().items()}


def test_random_schemas_admit_just_the_valid_values_and_relaxed_ones_all_of_those(probe):
    compiled = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        schema = random_schema(rng)
        check = validator(schema)
        values = SCALARS + [random_value(rng) for _ in range(30)]
        valid = [check.is_valid(value) for value in values]
        texts = [json.dumps(value) for value in values]
        reply = probe(schema, texts=texts, walks=8, seed=seed, any_order=seed % 2 == 1)
        if "error" in reply:
            assert not ("admits no" in reply["error"] and any(valid)), schema
            reply = probe(schema, texts=texts, relaxes=True)
            assert reply.get("relaxed"), (schema, reply)
            rows = zip(texts, valid, reply["admitted"], strict=True)
            assert [text for text, ok, admitted in rows if ok and not admitted] == [], schema
            continue
        compiled += 1
        rows = zip(texts, valid, reply["admitted"], strict=True)
        assert [text for text, ok, admitted in rows if ok != admitted] == [], schema
        assert reply["dead_ends"] == [], schema
        for text in filter(None, reply["walks"]):
            assert check.is_valid(json.loads(text)), (schema, text)
    assert compiled > ROUNDS * 0.7
