"""Requests: whole replies, batched across all threads and tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _structs as c
from ._errors import InvalidError
from ._fields import ChatFields, GenerateFields
from ._handle import Handle, Pointer, pointer_of
from ._info import ModelHandle
from ._library import lib
from ._options import ContextOptions, context_options
from ._reply import Parsed, Reply, ReplyBuilder
from ._request import CHAT, EMBED, GENERATE, RERANK, Event, Request
from ._schema import read_schema
from ._stream import Stream
from ._templates import Messages, chat_body
from ._tools import Runner, Tool
from ._values import Floats, Integers, c_integers
from ._worker import Worker

if TYPE_CHECKING:
    from typing_extensions import Unpack

Schema: TypeAlias = type[Parsed] | Mapping[str, Any] | None


def _values(event: Event | None) -> Floats:
    assert event is not None and event.values is not None
    return event.values


class Requests(Handle):
    """The methods that a model and an engine share."""

    def _engine(self) -> Handle:
        return self

    def generate(
        self,
        prompt: str | Integers,
        *,
        schema: Schema[Parsed] = None,
        **fields: Unpack[GenerateFields],
    ) -> Reply[Parsed]:
        """Continues a text, which may spell control tokens, or a list of tokens."""
        return self._generate(prompt, schema, fields, streams=False).reply()

    async def agenerate(
        self,
        prompt: str | Integers,
        *,
        schema: Schema[Parsed] = None,
        **fields: Unpack[GenerateFields],
    ) -> Reply[Parsed]:
        return await self._generate(prompt, schema, fields, streams=False).areply()

    def stream_generate(
        self,
        prompt: str | Integers,
        *,
        schema: Schema[Parsed] = None,
        **fields: Unpack[GenerateFields],
    ) -> Stream[Parsed]:
        return self._generate(prompt, schema, fields, streams=True)

    def chat(
        self,
        messages: Messages,
        *,
        schema: Schema[Parsed] = None,
        tools: Iterable[Tool] = (),
        **fields: Unpack[ChatFields],
    ) -> Reply[Parsed]:
        """Answers messages in OpenAI's form, or one text from the user."""
        return self._reply(CHAT, *chat_body(messages, tools, fields), schema, False).reply()

    async def achat(
        self,
        messages: Messages,
        *,
        schema: Schema[Parsed] = None,
        tools: Iterable[Tool] = (),
        **fields: Unpack[ChatFields],
    ) -> Reply[Parsed]:
        return await self._reply(CHAT, *chat_body(messages, tools, fields), schema, False).areply()

    def stream_chat(
        self,
        messages: Messages,
        *,
        schema: Schema[Parsed] = None,
        tools: Iterable[Tool] = (),
        **fields: Unpack[ChatFields],
    ) -> Stream[Parsed]:
        return self._reply(CHAT, *chat_body(messages, tools, fields), schema, True)

    def embed(
        self, texts: str | Iterable[str], *, dimensions: int | None = None, normalize: bool = True
    ) -> Floats:
        """A vector for one text, or a row for each of several."""
        with self._embed(texts, dimensions, normalize) as request:
            rows = _values(request.next())
        return rows.ravel() if isinstance(texts, str) else rows

    async def aembed(
        self, texts: str | Iterable[str], *, dimensions: int | None = None, normalize: bool = True
    ) -> Floats:
        with self._embed(texts, dimensions, normalize) as request:
            rows = _values(await request.anext())
        return rows.ravel() if isinstance(texts, str) else rows

    def rerank(self, query: str, documents: Iterable[str]) -> Floats:
        """For each document in its order, the probability that it answers the query."""
        with self._rerank(query, documents) as request:
            return _values(request.next()).ravel()

    async def arerank(self, query: str, documents: Iterable[str]) -> Floats:
        with self._rerank(query, documents) as request:
            return _values(await request.anext()).ravel()

    def _embed(self, texts: Iterable[str], dimensions: int | None, normalize: bool) -> Request:
        body = {
            "input": [texts] if isinstance(texts, str) else list(texts),
            "dimensions": dimensions,
            "embd_normalize": 2 if normalize else -1,
            "encoding_format": "base64",  # the JSON goes unread, and this is the quickest to write
        }
        return Request(self._engine(), EMBED, body)

    def _rerank(self, query: str, documents: Iterable[str]) -> Request:
        texts = [documents] if isinstance(documents, str) else list(documents)
        return Request(self._engine(), RERANK, {"query": query, "documents": texts})

    def _generate(
        self, prompt: str | Integers, schema: Schema[Parsed], fields: GenerateFields, streams: bool
    ) -> Stream[Parsed]:
        given = prompt if isinstance(prompt, str) else c_integers(prompt, "prompt").tolist()
        return self._reply(GENERATE, {**fields, "prompt": given}, {}, schema, streams)

    def _reply(
        self,
        kind: int,
        body: dict[str, Any],
        runners: Mapping[str, Runner],
        schema: Schema[Parsed],
        streams: bool,
    ) -> Stream[Parsed]:
        if body.get("n") not in (None, 1):
            raise InvalidError("a reply has one choice; in place of n, start several streams")
        if body.keys() & {"stream", "stream_options"}:
            raise InvalidError("in place of stream, call stream_chat or stream_generate")
        parse = None
        if schema is not None:
            if "json_schema" in body:
                raise InvalidError("give schema or json_schema, not both")
            body["json_schema"], parse = read_schema(schema)
        if streams:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return Stream(Request(self._engine(), kind, body), ReplyBuilder(parse, runners))


class Engine(Requests):
    """Answers requests, as a model does, but with these settings. It shares the model's weights."""

    def __init__(
        self,
        model: ModelHandle,
        *,
        parallel: int | None = None,
        kv_tokens: int | None = None,
        draft: Literal["auto", "ngram", "mtp", "none"] | ModelHandle = "auto",
        **options: Unpack[ContextOptions],
    ) -> None:
        context = context_options(model, options)
        drafts = (
            {"draft": draft}
            if isinstance(draft, str)
            else {"draft_model": pointer_of(draft, "model")}
        )
        own = c.EngineOptions(parallel=parallel, kv_tokens=kv_tokens, **drafts)
        pointer = Pointer("engine")
        Worker(
            lambda: lib.puna_engine_create(pointer_of(model, "model"), context, own, pointer)
        ).call()
        super().__init__(pointer)
