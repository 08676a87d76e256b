"""Sampler chains, whose steps may be Python functions."""

from __future__ import annotations

import copy
import ctypes
import os
from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError
from ._fields import SamplerFields
from ._grammar import Grammar
from ._handle import Handle, Pointer, pointer_of
from ._info import ModelHandle
from ._library import lib
from ._structs import CANDIDATE, SamplerCallback
from ._values import Floats, Integers, address, c_integers, c_json, copied, whole
from ._worker import Worker

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self, Unpack


@dataclass
class Candidates:
    """The tokens that are still in the draw. An index, such as a mask, gives some of them."""

    tokens: NDArray[np.int32]
    logits: Floats

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: Any) -> Candidates:
        return Candidates(np.atleast_1d(self.tokens[index]), np.atleast_1d(self.logits[index]))


CustomStep: TypeAlias = Callable[[Candidates, NDArray[np.int32]], Candidates | None]


def _unpacked(rows: NDArray[Any]) -> Candidates:
    return Candidates(rows["token"].copy(), rows["logit"].copy())


def _packed(candidates: Candidates) -> NDArray[Any]:
    if not isinstance(candidates, Candidates):
        raise TypeError(f"a custom step gives Candidates or None, not {type(candidates).__name__}")
    rows = np.zeros(len(candidates), CANDIDATE)
    rows["token"], rows["logit"] = candidates.tokens, candidates.logits
    if np.shape(candidates.logits) != rows.shape or (rows["token"] != candidates.tokens).any():
        raise InvalidError("candidates need a logit for each token, and ids that fit 32 bits")
    return rows


def _row(logits: ArrayLike) -> Floats:
    row = np.ascontiguousarray(logits, np.float32)
    if row.size != row.shape[-1]:
        raise InvalidError(f"the logits have the shape {row.shape}; give one row")
    return row.ravel()


def _callback(step: CustomStep) -> object:
    def run(_: object, place: int | None, count: Any, history: int | None, size: int) -> bool:
        def job() -> None:
            rows = copied(place, np.uint8, count[0] * CANDIDATE.itemsize).view(CANDIDATE)
            given = _unpacked(rows)
            result = step(given, copied(history, np.int32, size))
            left = _packed(given if result is None else result)
            if len(left) > len(rows):
                raise InvalidError(f"a custom step made {len(left)} candidates of {len(rows)}")
            results.append(left)

        results: list[NDArray[Any]] = []
        if Worker.hand_back(job):
            return True
        count[0] = len(results[0])
        ctypes.memmove(place or 0, address(results[0]), results[0].nbytes)
        return False

    return SamplerCallback(run)


class Sampler(Handle):
    """A chain of steps, then a draw from the softmax. Only DRY and "infill" need a model."""

    def __init__(self, model: ModelHandle | None = None, *, seed: int | None = None) -> None:
        if seed is None:
            seed = int.from_bytes(os.urandom(8), "little")
        seed = whole(seed, "seed", 0, 2**64 - 1)
        pointer = Pointer("sampler")
        lib.puna_sampler_create(
            None if model is None else pointer_of(model, "model"), seed, pointer
        )
        super().__init__(pointer)

    def copy(self) -> Sampler:
        """An independent copy, with the same steps and history."""
        pointer = Pointer("sampler")
        with self._lock:
            pointer.kept += self._pointer.kept
            lib.puna_sampler_clone(self._pointer, pointer)
        return self._clone_with(pointer)

    __copy__ = copy

    def add(self, **fields: Unpack[SamplerFields]) -> Self:
        """Appends the steps that these switch on, in their usual order or in that of `samplers`."""
        return self._call(lib.puna_sampler_add, c_json(fields))

    def add_biases(self, biases: Mapping[int, float]) -> Self:
        """A bias of minus infinity bans its token."""
        tokens, values = c_integers(biases, "biases"), array("f", biases.values())
        return self._call(
            lib.puna_sampler_add_biases, address(tokens), address(values), len(tokens)
        )

    def add_grammar(self, grammar: Grammar) -> Self:
        """Adds a copy of the grammar. Add it first, or earlier steps may leave it no token."""
        return self._call(lib.puna_sampler_add_grammar, pointer_of(copy.copy(grammar), "grammar"))

    def add_custom(self, step: CustomStep) -> Self:
        """`step(candidates, history)` edits the candidates in place, or returns others."""
        callback = _callback(step)
        with self._lock:
            self._pointer.kept.append(callback)
            return self._call(lib.puna_sampler_add_custom, callback, None)

    def start(self, prompt: Integers = ()) -> Self:
        """Begins a reply to this prompt. Grammars and Mirostat start again."""
        tokens = c_integers(prompt, "prompt")
        return self._call(lib.puna_sampler_start, address(tokens), len(tokens))

    def _run_steps(self, run: Callable[[], object]) -> None:
        with self._lock:
            if self._pointer.kept:
                Worker(run).call(waits_for_end=True)
            else:
                run()

    def sample(self, logits: ArrayLike) -> int:
        """Runs the steps on one row, draws a token, and accepts it."""
        row, token = _row(logits), ctypes.c_int32()
        self._run_steps(lambda: lib.puna_sample(self._pointer, address(row), len(row), token))
        return token.value

    def apply(self, logits: ArrayLike | Candidates) -> Candidates:
        """Runs the steps with no draw, and returns the remaining candidates in any order."""
        if not isinstance(logits, Candidates):
            row = _row(logits)
            logits = Candidates(np.arange(len(row), dtype=np.int32), row)
        rows = _packed(logits)
        count = ctypes.c_size_t(len(rows))
        self._run_steps(lambda: lib.puna_sampler_apply(self._pointer, address(rows), count, None))
        return _unpacked(rows[: count.value])

    def accept(self, token: SupportsIndex) -> None:
        """Adds a token that was chosen in another way."""
        self._call(lib.puna_sampler_accept, whole(token, "token"))
