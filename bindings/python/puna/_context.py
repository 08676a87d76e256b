"""Steps: one batch at a time, with the sequences left to the caller."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

from . import _structs as c
from ._batch import Sequences, Wanted, make_batch
from ._errors import InvalidError
from ._handle import Handle, Pointer, pointer_of
from ._info import ModelHandle, Traits
from ._library import Buffer, lib
from ._options import Adapters, ContextOptions, adapter_options, context_options
from ._values import INT32_MAX, Floats, Integers, StrPath, address, c_path, copied, utf8, whole
from ._worker import Worker

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

# A batch of at most this many rows ends too soon to need a thread for Ctrl-C's sake.
_FEW_ROWS = 8
# The abort callback runs at every op, so it must not need the GIL. atoi reads a flag, "0" or "1".
_READ_FLAG = ctypes.CDLL(None).atoi


@dataclass(frozen=True)
class SequenceInfo:
    tokens: list[int]  # -1 for an embedding
    positions: list[int]


@dataclass(frozen=True)
class ContextInfo:
    """Counts and times are totals. A batch with one row for each sequence counts as decoding."""

    threads: int
    context_size: int
    batch_size: int
    pooling: str | None
    sequences: list[int]
    cache_bytes: int
    cache_limit: int
    prompt_tokens: int
    prompt_seconds: float
    decoded_tokens: int
    decode_seconds: float


def _one(sequence: SupportsIndex) -> int:
    return whole(sequence, "sequence")


def _one_or_all(sequence: SupportsIndex | None) -> int:
    return -1 if sequence is None else _one(sequence)


def _span(start: int, stop: int | None) -> tuple[int, int]:
    return whole(start, "start"), INT32_MAX if stop is None else whole(stop, "stop")


class Context(Handle):
    """A KV cache of sequences, which are numbered from 0. It shares the model's weights."""

    def __init__(self, model: ModelHandle, **options: Unpack[ContextOptions]) -> None:
        pointer = Pointer("context")
        lib.puna_context_create(
            pointer_of(model, "model"), context_options(model, options), pointer
        )
        self._model_info = model.info
        self._results = c.Results()
        self._aborts = ctypes.create_string_buffer(b"0")
        pointer.kept.append(self._aborts)
        lib.puna_context_set_abort(pointer, _READ_FLAG, self._aborts)
        super().__init__(pointer)

    def close(self) -> None:
        super().close()
        self.abort()

    def abort(self) -> None:
        """From another thread, makes the batch that is running raise CancelledError."""
        self._aborts.value = b"1"

    def decode(
        self,
        tokens: Integers | None = None,
        *,
        embeddings: ArrayLike | None = None,
        sequence: Sequences = 0,
        positions: Integers | None = None,
        wanted: Wanted = "last",
        types: Integers | None = None,
    ) -> Floats:
        """Adds the rows to their sequences. If it fails, the cache is as it was.

        `sequence` is one number, or has a number or a list of them for each row. The result is a
        new array with the wanted rows' logits or, for embeddings, every row's hidden state.
        """
        width = self._model_info.embedding_width
        batch = make_batch(width, tokens, embeddings, sequence, positions, wanted, types)
        with self._lock:
            self._compute(lib.puna_decode, batch)
            pointer = self._pointer  # which owns the results
            lib.puna_get_results(pointer, results := self._results)
            return copied(results.values, np.float32, results.rows, results.width)

    def encode(self, tokens: Integers, *, sequence: Sequences = 0) -> None:
        """For models like T5: starts each sequence anew, with the text that its decoder reads."""
        if Traits.ENCODER not in self._model_info.traits:
            raise InvalidError("this model has no encoder beside a decoder; use decode")
        batch = make_batch(0, tokens, None, sequence, None, "last", None)
        with self._lock:
            self._compute(lib.puna_encode, batch)

    def _compute(self, step: Callable[..., object], batch: c.Batch) -> None:
        self._aborts.value = b"0"
        if batch.rows <= _FEW_ROWS:
            step(self._pointer, batch)
        else:
            Worker(lambda: step(self._pointer, batch), self.abort).call(waits_for_end=True)

    def pooled(self, sequence: SupportsIndex = 0) -> Floats:
        """The sequence's embedding or raw scores, from the last batch. It is not normalised."""
        self._call(lib.puna_get_pooled, _one(sequence), values := Buffer())
        return copied(values.data, np.float32, values.size // 4)

    def remove(self, sequence: int | None, start: int = 0, stop: int | None = None) -> None:
        """Removes the positions from `start` up to `stop`, from one sequence or, with None, all."""
        self._call(lib.puna_sequence_remove, _one_or_all(sequence), *_span(start, stop))

    def copy(self, source: int, target: int, start: int = 0, stop: int | None = None) -> None:
        """Replaces `target` with that range of `source`. They share memory until they differ."""
        self._call(lib.puna_sequence_copy, _one(source), _one(target), *_span(start, stop))

    def shift(self, sequence: int, delta: int, start: int = 0, stop: int | None = None) -> None:
        """Adds `delta` to those positions, and reapplies RoPE to their keys."""
        delta = whole(delta, "delta", -INT32_MAX)
        self._call(lib.puna_sequence_shift, _one(sequence), *_span(start, stop), delta)

    def keep(self, sequence: int) -> None:
        """Removes all other sequences."""
        self._call(lib.puna_sequence_keep, _one(sequence))

    def clear(self) -> None:
        self._call(lib.puna_sequence_keep, _one_or_all(None))

    def set_threads(self, threads: int) -> None:
        self._call(lib.puna_context_set_threads, whole(threads, "threads"))

    def set_adapters(self, adapters: Adapters) -> None:
        """The adapters apply to all tokens from now on. The KV cache is kept."""
        own = adapter_options(adapters)
        self._call(
            lib.puna_context_set_adapters, own.adapters, own.adapter_scales, own.adapter_count
        )

    def sequence(self, sequence: int = 0) -> SequenceInfo:
        with self._lock:
            pointer = self._pointer  # which owns the lists
            lib.puna_sequence_get_info(pointer, _one(sequence), info := c.SequenceInfo())
            return SequenceInfo(info.tokens[: info.count], info.positions[: info.count])

    @property
    def info(self) -> ContextInfo:
        with self._lock:
            pointer = self._pointer  # which owns the list
            lib.puna_context_get_info(pointer, info := c.ContextInfo())
            values = {field.name: getattr(info, field.name) for field in fields(ContextInfo)}
            values["sequences"] = info.sequences[: info.sequence_count]
        values["pooling"] = info.pooling and info.pooling.decode()
        return ContextInfo(**values)

    def save_state(self, sequence: int | None = None) -> bytearray:
        """Saves one sequence or, with None, the whole KV cache, but not the last logits."""
        which, size = _one_or_all(sequence), ctypes.c_size_t()
        with self._lock:
            lib.puna_state_save(self._pointer, which, None, 0, size)
            state = bytearray(size.value)
            view = np.frombuffer(state, np.uint8)
            lib.puna_state_save(self._pointer, which, address(view), len(view), size)
        return state

    def restore_state(
        self, state: bytes | bytearray | memoryview, sequence: int | None = None
    ) -> None:
        """Restoring one sequence's state needs `sequence`, which may differ from the saved id."""
        view = np.frombuffer(state, np.uint8)
        self._call(lib.puna_state_restore, _one_or_all(sequence), address(view), len(view), None)

    def save_state_file(
        self, path: StrPath, sequence: int | None = None, *, note: bytes = b""
    ) -> None:
        """The file appears whole or not at all."""
        note = utf8(note)
        self._call(lib.puna_state_save_file, _one_or_all(sequence), c_path(path), note, len(note))

    def restore_state_file(self, path: StrPath, sequence: int | None = None) -> bytes:
        """Restores a saved file, and returns the note that was saved in it."""
        note = Buffer()
        self._call(lib.puna_state_restore_file, _one_or_all(sequence), c_path(path), note)
        return note.read()
