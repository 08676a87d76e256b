"""The rows of one step."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias

import numpy as np

from . import _structs as c
from ._errors import InvalidError
from ._values import Integers, c_integers, chosen

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Sequences: TypeAlias = SupportsIndex | Iterable[SupportsIndex | Integers]
Wanted: TypeAlias = Literal["last", "all", "none"] | Iterable[bool]


def _flags(wanted: Wanted, rows: int) -> array[int]:
    if isinstance(wanted, str):
        return array("B", [chosen("wanted", wanted, {"all": 1, "none": 0, "last": 0})]) * rows
    flags = list(wanted)
    if not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise TypeError("wanted must have True or False for each row")
    return array("B", map(bool, flags))


def make_batch(
    width: int,
    tokens: Integers | None,
    embeddings: ArrayLike | None,
    sequence: Sequences,
    positions: Integers | None,
    wanted: Wanted,
    types: Integers | None,
) -> c.Batch:
    columns: dict[str, Any] = {}
    if tokens is not None and embeddings is None:
        columns["tokens"] = given = c_integers(tokens, "tokens")
        rows = len(given)
    elif embeddings is not None and tokens is None:
        columns["embeddings"] = table = np.ascontiguousarray(embeddings, np.float32)
        if table.shape[1:] != (width,):
            raise InvalidError(f"embeddings has the shape {table.shape}, not (rows, {width})")
        rows = len(table)
    else:
        raise InvalidError("a batch needs either tokens or embeddings")

    for name, values in (("positions", positions), ("types", types)):
        if values is not None:
            columns[name] = c_integers(values, name)
    if not isinstance(wanted, str) or wanted != "last":
        columns["wanted"] = _flags(wanted, rows)
    if isinstance(sequence, Iterable):
        by_row = [list(one) if isinstance(one, Iterable) else [one] for one in sequence]
        columns["sequence_counts"] = array("i", map(len, by_row))
        sequences = c_integers((one for row in by_row for one in row), "sequence")
    else:
        sequences = c_integers([sequence], "sequence") * rows

    for name, column in columns.items():
        if len(column) != rows:
            shown = name.removesuffix("_counts")
            raise InvalidError(f"{shown} has {len(column)} entries, for a batch of {rows} rows")
    return c.Batch(rows=rows, sequences=sequences, **columns)
