"""Python functions as tools, and the model's calls of them."""

import inspect
import json
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ._errors import InvalidError
from ._schema import type_adapter
from ._values import c_json

Message: TypeAlias = Mapping[str, Any]
Tool: TypeAlias = Callable[..., object] | Mapping[str, Any]
Runner: TypeAlias = Callable[[str], object]  # it takes the arguments as JSON

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments_json: str
    _runner: Runner | None = field(default=None, repr=False, compare=False)

    @property
    def arguments(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.arguments_json))
        except ValueError:
            raise InvalidError(f"the call of {self.name} was cut short; raise max_tokens") from None

    def answer(self, result: object) -> dict[str, Any]:
        """The message that tells the model this result: a text as it is, and all else as JSON."""
        if not isinstance(result, str):
            try:
                result = c_json(result).decode()
            except TypeError:
                result = type_adapter(Any).dump_json(result).decode()
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": result}

    def run(self) -> dict[str, Any]:
        """Calls the function, and gives the message with its result."""
        if inspect.iscoroutine(result := self._call()):
            result.close()
            raise TypeError(f"{self.name} is async; use `await call.arun()`")
        return self.answer(result)

    async def arun(self) -> dict[str, Any]:
        result = self._call()
        return self.answer(await result if inspect.isawaitable(result) else result)

    def _call(self) -> object:
        if self._runner is None:
            raise InvalidError(f"{self.name} was given as a dict; use call.answer(result)")
        return self._runner(json.dumps(self.arguments))


def _plain_schema(kind: Any) -> dict[str, Any]:
    """Raises KeyError for a type whose values JSON does not give as they are."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return {}
    if origin is typing.Literal and all(type(part) in _TYPES for part in parts):
        return {"enum": list(parts)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_plain_schema(part) for part in parts]}
    if origin is list and parts:
        return {"type": "array", "items": _plain_schema(parts[0])}
    if origin is not None:
        raise KeyError(kind)
    return {"type": _TYPES[kind]}


def _read_function(function: Callable[..., object]) -> tuple[dict[str, Any], Runner]:
    """The schema of its arguments, and what calls it."""
    parameters = inspect.signature(function).parameters.values()
    for one in parameters:
        if one.kind not in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
            raise InvalidError(f"a model cannot give {one} of {function.__name__} by its name")
    hints = typing.get_type_hints(function, include_extras=True)
    try:
        properties = {one.name: _plain_schema(hints.get(one.name, Any)) for one in parameters}
    except KeyError:
        adapter = type_adapter(function)
        return adapter.json_schema(), adapter.validate_json
    required = [one.name for one in parameters if one.default is one.empty]
    schema = {"type": "object", "properties": properties, "required": required}
    return schema, lambda arguments: function(**json.loads(arguments))


def read_tools(tools: Iterable[Tool]) -> tuple[list[Mapping[str, Any]], dict[str, Runner]]:
    """The tools in OpenAI's form, and what runs those that are functions."""
    described: list[Mapping[str, Any]] = []
    runners: dict[str, Runner] = {}
    for tool in tools:
        if not isinstance(tool, Mapping):
            if not inspect.isroutine(tool):
                raise TypeError(f"a tool is a function or a dict, not {tool!r}")
            schema, runners[tool.__name__] = _read_function(tool)
            description = inspect.getdoc(tool) or ""
            tool = {"name": tool.__name__, "description": description, "parameters": schema}
        described.append(tool if "type" in tool else {"type": "function", "function": tool})
    return described, runners
