from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

from . import _structs as c
from ._engine import Engine, Requests
from ._fields import TemplateFields
from ._handle import Pointer
from ._hub import resolve
from ._info import Memory, Metadata, ModelHandle, TokenInfo, read_model_info
from ._library import Buffer, fail_with, lib
from ._options import ContextOptions, context_options
from ._templates import Messages, Prompt, chat_body
from ._tokens import ROOM_TOKENS, SHORT_TEXT_BYTES, TokenLists, new_room
from ._tools import Tool
from ._values import Integers, StrPath, address, c_integers, c_json, c_path, chosen, whole
from ._worker import Progress, Worker, progress_callback

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_ENDS, _SPECIAL = 1, 2
_tokenize_into = lib.puna_tokenize_into


class Model(Requests, ModelHandle):
    """A GGUF file, a Hugging Face folder, or `owner/repo[:TYPE]` on the hub.

    `threads` and `context_size` are the defaults for its requests, engines and contexts.
    `progress` gets a stage and a fraction. Any number of threads may use a model at once.
    """

    def __init__(
        self,
        name: StrPath,
        *,
        threads: int | None = None,
        context_size: int | None = None,
        memory: int | None = None,
        weights: Literal["packed", "mapped", "none"] = "packed",
        devices: str | None = None,
        gpu_layers: int | None = None,
        cpu_expert_layers: int | None = None,
        gpu_memory: int | None = None,
        gpu_shares: str | None = None,
        chat_template: str | None = None,
        chat_template_file: StrPath | None = None,
        tokenizer_family: str | None = None,
        overrides: Mapping[str, bool | float | str] | None = None,
        progress: Progress | None = None,
    ) -> None:
        options = c.ModelOptions(
            weights=chosen("weights", weights, {"packed": 0, "mapped": 1, "none": 2}),
            threads=threads,
            memory=memory,
            devices="cpu" if gpu_layers == 0 else devices,
            gpu_layers=gpu_layers,
            cpu_expert_layers=cpu_expert_layers,
            gpu_memory=gpu_memory,
            gpu_shares=gpu_shares,
            chat_template=chat_template,
            chat_template_file=None if chat_template_file is None else c_path(chat_template_file),
            tokenizer_family=tokenizer_family,
            overrides=c_json(overrides or {}),
            progress=progress_callback(progress),
        )
        self._defaults = {
            "threads": threads,
            "context_size": whole(context_size or 0, "context_size"),
        }
        self.path = resolve(name, threads=threads, progress=progress)
        pointer = Pointer("model")
        Worker(lambda: lib.puna_model_load(c_path(self.path), options, pointer)).call()
        lib.puna_model_get_info(pointer, info := c.ModelInfo())
        self.info = read_model_info(info)
        self._own_engine: Engine | None = None
        self._lists = TokenLists()
        self._idle_rooms: list[tuple[Any, memoryview]] = []
        super().__init__(pointer)

    def __repr__(self) -> str:
        return f"puna.Model({str(self.path)!r})"

    def close(self) -> None:
        super().close()
        self._own_engine = None

    def _engine(self) -> Engine:
        with self._lock:
            engine = self._own_engine
            if engine is None or self._owned is None:
                engine = self._own_engine = Engine(self)
            if self._owned is None:  # it was closed meanwhile
                self._own_engine = None
            return engine

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The keys of the GGUF file, or of config.json."""
        return Metadata(self, lib.puna_model_metadata)

    def estimate(self, **options: Unpack[ContextOptions]) -> Memory:
        """The memory that a context would need. It works with `weights="none"`."""
        lib.puna_model_estimate(self._pointer, context_options(self, options), needs := c.Memory())
        return Memory(needs.weights, needs.working, needs.cache)

    def lock(self) -> None:
        """Keeps the weights out of swap."""
        lib.puna_model_lock(self._pointer)

    @overload
    def tokenize(  # type: ignore[overload-overlap]  # a str is an Iterable[str] too
        self, text: str | bytes, *, ends: bool = True, special: bool = False
    ) -> list[int]: ...
    @overload
    def tokenize(
        self, text: Iterable[str | bytes], *, ends: bool = True, special: bool = False
    ) -> list[list[int]]: ...
    def tokenize(
        self, text: str | bytes | Iterable[str | bytes], *, ends: bool = True, special: bool = False
    ) -> list[int] | list[list[int]]:
        """The ids of one text, or a list of them for each of several.

        `ends` adds BOS and the like, if the model uses them. `special` parses control tokens.
        """
        flags = (0 if ends else _NO_ENDS) | (_SPECIAL if special else 0)
        if isinstance(text, str):
            text = text.encode()
        elif not isinstance(text, bytes):
            return self._lists.of_batch(self._pointer, text, flags)
        size = len(text)
        if size <= SHORT_TEXT_BYTES:
            # A line takes less time than ctypes' `argtypes` or a Buffer would, so it has neither.
            try:
                room = self._idle_rooms.pop()
            except IndexError:
                room = new_room()
            count = _tokenize_into(
                self._owned or self._pointer, text, size, flags, room[0], ROOM_TOKENS
            )
            if count < 0:
                fail_with(count, lib.puna_last_error)
            ids = room[1][:count].tolist()
            self._idle_rooms.append(room)
            if count <= ROOM_TOKENS:
                return ids
        lib.puna_tokenize(self._pointer, text, size, flags, tokens := Buffer())
        return self._lists.read(tokens)

    def detokenize(self, tokens: Integers, *, special: bool = False) -> str:
        """`special` shows control tokens. A part of a character is U+FFFD; `token` has bytes."""
        ids = c_integers(tokens, "tokens")
        flags = _SPECIAL if special else 0
        lib.puna_detokenize(self._pointer, address(ids), len(ids), flags, text := Buffer())
        return text.read().decode(errors="replace")

    def token(self, token: SupportsIndex) -> TokenInfo:
        pointer = self._pointer  # which owns the piece
        lib.puna_token_get_info(pointer, whole(token, "token"), info := c.TokenInfo())
        piece = ctypes.string_at(info.piece, info.piece_size)
        return TokenInfo(piece, bool(info.is_control), bool(info.ends_reply))

    def render_chat(
        self, messages: Messages, *, tools: Iterable[Tool] = (), **fields: Unpack[TemplateFields]
    ) -> Prompt:
        """The prompt that `chat` would give the model."""
        body, _ = chat_body(messages, tools, fields)
        lib.puna_render_chat(self._pointer, c_json(body), text := Buffer(), tokens := Buffer())
        return Prompt(text.read().decode(errors="replace"), self._lists.read(tokens))
