"""Replies, and how the events of a request add up to one."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple

from ._errors import InvalidError
from ._tools import Runner, ToolCall

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Parsed = TypeVar("Parsed", default=Any)
else:
    from typing import TypeVar

    Parsed = TypeVar("Parsed")


class Chunk(NamedTuple):
    """What is new in a stream. `event` is the chunk as the server would send it."""

    text: str
    reasoning: str
    event: dict[str, Any]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Reply(Generic[Parsed]):
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: Literal["stop", "length", "tool_calls"]
    logprobs: dict[str, list[Any]]
    usage: dict[str, Any]
    timings: dict[str, float]
    warnings: list[str]
    _parse: Callable[[str], Parsed] | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def value(self) -> Parsed:
        """The text, parsed by the request's schema."""
        if self._parse is None:
            raise InvalidError("the request had no schema")
        if self.finish_reason == "length":
            raise InvalidError("the reply was cut short; raise max_tokens or context_size")
        if self.tool_calls:
            raise InvalidError("the reply has tool calls in place of a value")
        return self._parse(self.text)

    @property
    def message(self) -> dict[str, Any]:
        """The reply as the chat's next message."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        for call in self.tool_calls:
            function = {"name": call.name, "arguments": call.arguments_json}
            described = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(described)
        return message


class ReplyBuilder(Generic[Parsed]):
    """It takes a whole response, or the chunks of one."""

    def __init__(self, parse: Callable[[str], Parsed] | None, runners: Mapping[str, Runner]):
        self._parse = parse
        self._runners = runners
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[tuple[str, str, list[str]]] = []
        self._logprobs: dict[str, list[Any]] = {}
        self._facts: dict[str, Any] = {"warnings": []}

    def add(self, line: bytes) -> Chunk | None:
        """Returns None for an event that has only usage figures."""
        event = json.loads(line)
        for key in ("usage", "timings", "warnings"):
            if event.get(key):
                self._facts[key] = event[key]
        if not event["choices"]:
            return None
        (choice,) = event["choices"]
        self._facts["finish_reason"] = choice["finish_reason"]
        for key, values in (choice["logprobs"] or {}).items():
            if values:
                self._logprobs.setdefault(key, []).extend(values)
        message = choice.get("delta") or choice.get("message") or {}
        for call in message.get("tool_calls", ()):
            if "id" in call:
                self._calls.append((call["id"], call["function"]["name"], []))
            self._calls[-1][2].append(call["function"]["arguments"])
        text = choice.get("text") or message.get("content") or ""
        reasoning = message.get("reasoning_content", "")
        self._text.append(text)
        self._reasoning.append(reasoning)
        return Chunk(text, reasoning, event)

    def reply(self) -> Reply[Parsed]:
        calls = [
            ToolCall(call_id, name, "".join(parts), self._runners.get(name))
            for call_id, name, parts in self._calls
        ]
        return Reply(
            "".join(self._text),
            "".join(self._reasoning),
            calls,
            logprobs=self._logprobs,
            _parse=self._parse,
            **self._facts,
        )
