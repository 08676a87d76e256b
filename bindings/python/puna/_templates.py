"""Chats as the library reads them, and as prompts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._fields import TemplateFields
from ._library import Buffer, lib
from ._tools import Message, Runner, Tool, read_tools
from ._values import c_json, c_text

if TYPE_CHECKING:
    from typing_extensions import Unpack

Messages: TypeAlias = str | Iterable[Message]


@dataclass(frozen=True)
class Prompt:
    """Give the model `tokens`: in them, a control token that a message spells stays plain text."""

    text: str
    tokens: list[int]


def chat_body(
    messages: Messages, tools: Iterable[Tool], fields: Mapping[str, object]
) -> tuple[dict[str, Any], dict[str, Runner]]:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    described, runners = read_tools(tools)
    return {**fields, "messages": list(messages), "tools": described}, runners


def render_template(
    template: str,
    messages: Messages,
    *,
    tools: Iterable[Tool] = (),
    **fields: Unpack[TemplateFields],
) -> str:
    """Renders a chat with no model, by the name of a built-in template or the source of any."""
    body, _ = chat_body(messages, tools, fields)
    lib.puna_render_template(c_text(template, "the template"), c_json(body), text := Buffer())
    return text.read().decode()
