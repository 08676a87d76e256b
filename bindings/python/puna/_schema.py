"""JSON schemas, from dicts or, through pydantic, from classes."""

import json
from collections.abc import Callable, Mapping
from typing import Any


def type_adapter(kind: Any) -> Any:
    try:
        from pydantic import TypeAdapter
    except ImportError:
        raise ImportError(f"the schema of {kind!r} needs pydantic: pip install pydantic") from None
    return TypeAdapter(kind)


def read_schema(schema: object) -> tuple[Mapping[str, Any], Callable[[str], Any]]:
    """The JSON schema, and what parses a text that matches it."""
    if isinstance(schema, Mapping):
        return schema, json.loads
    if isinstance(schema, str):
        raise TypeError("a schema is a class or a dict, not a text")
    adapter = type_adapter(schema)
    described = adapter.json_schema()
    # A model would go on inventing keys, which pydantic then drops.
    for part in (described, *described.get("$defs", {}).values()):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return described, adapter.validate_json
