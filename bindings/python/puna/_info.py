"""A model's info and metadata."""

import enum
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from . import _structs as c
from ._handle import Handle
from ._library import Buffer
from ._values import c_text


class Traits(enum.IntFlag):
    GENERATES = 1
    EMBEDS = 2
    RANKS = 4
    ENCODER = 8  # its decoder reads an encoder's output
    BIDIRECTIONAL = 16
    ATTENDS = 32
    RECURRENT = 64
    SHIFTS = 128
    ADDS_BOS = 256
    ADDS_END = 512
    ADDS_SPACE = 1024


@dataclass(frozen=True)
class ModelInfo:
    architecture: str
    chat_template: str | None
    parameters: int
    file_bytes: int
    traits: Traits
    vocabulary: int
    embedding_width: int
    layers: int
    context_length: int
    window: int
    bos: int | None
    eos: int | None
    decoder_start: int | None
    infill_prefix: int | None
    infill_suffix: int | None
    infill_middle: int | None
    infill_pad: int | None
    infill_repo: int | None
    infill_separator: int | None


class ModelHandle(Handle):
    """The base of `Model`: what the engines, contexts and samplers made from one need of it."""

    info: ModelInfo
    _defaults: Mapping[str, int | None]  # for the options of contexts


def read_model_info(info: c.ModelInfo) -> ModelInfo:
    def plain(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return None if value == -1 else value

    values = {field.name: plain(getattr(info, field.name)) for field in fields(ModelInfo)}
    values["traits"] = Traits(info.traits)
    return ModelInfo(**values)


@dataclass(frozen=True)
class TokenInfo:
    piece: bytes
    is_control: bool
    ends_reply: bool


@dataclass(frozen=True)
class Memory:
    """In bytes. `cache` is the KV cache of one full sequence, allocated only as it fills."""

    weights: int
    working: int
    cache: int


class Metadata(Mapping[str, Any]):
    """A value is read when it is asked for, since some hold a whole vocabulary."""

    def __init__(self, owner: Handle, read: Callable[..., object]) -> None:
        self._owner = owner
        self._read = read
        self._keys = dict.fromkeys(self._json(None))

    def _json(self, key: bytes | None) -> Any:
        self._read(self._owner._pointer, key, text := Buffer())
        return text.json()

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        return self._json(c_text(key, "the key"))

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
