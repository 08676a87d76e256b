"""Python's values as C's and back. ctypes alone would cut a text, or wrap a number, in silence."""

import ctypes
import json
import operator
import os
import struct
from array import array
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError

INT32_MAX = 2**31 - 1

StrPath: TypeAlias = str | os.PathLike[str]
Integers: TypeAlias = Iterable[SupportsIndex]
Floats: TypeAlias = NDArray[np.float32]
Scalar = TypeVar("Scalar", bound=np.generic)
Value = TypeVar("Value")


def whole(value: SupportsIndex, name: str, lowest: int = 0, highest: int = INT32_MAX) -> int:
    number = operator.index(value)
    if not lowest <= number <= highest:
        raise InvalidError(f"{name} is {number}, not from {lowest} to {highest}")
    return number


def chosen(name: str, key: str, choices: Mapping[str, Value]) -> Value:
    if key not in choices:
        raise InvalidError(f"{name} is {key!r}, not one of {', '.join(choices)}")
    return choices[key]


def utf8(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else str.encode(text)


def c_text(text: str | bytes, name: str) -> bytes:
    encoded = utf8(text)
    if b"\0" in encoded:
        raise InvalidError(f"{name} has a NUL character")
    return encoded


def c_path(path: StrPath, name: str = "the path") -> bytes:
    return c_text(os.fsencode(path), name)


def c_texts(texts: Iterable[str], name: str) -> "ctypes.Array[ctypes.c_char_p]":
    encoded = [c_text(text, name) for text in ([texts] if isinstance(texts, str) else texts)]
    return (ctypes.c_char_p * len(encoded))(*encoded)


def c_integers(values: Integers, name: str) -> "array[int]":
    if isinstance(values, str | bytes):
        raise TypeError(f"{name} must be whole numbers, not a text")
    numbers: list[Any] = values if isinstance(values, list) else list(values)
    try:
        return array("i", struct.Struct(f"{len(numbers)}i").pack(*numbers))  # faster than `array`
    except struct.error:
        pass  # `array` tells a wrong type from a number that is too large
    try:
        return array("i", numbers)
    except OverflowError:
        raise InvalidError(f"{name} has a number that does not fit 32 bits") from None


def address(values: "array[Any] | NDArray[Any]") -> int:
    """The address of the array's data, valid for as long as the caller keeps the array."""
    return values.buffer_info()[0] if isinstance(values, array) else values.ctypes.data


def _plain(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def c_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain).encode()


def copied(source: int | None, kind: type[Scalar], *shape: int) -> NDArray[Scalar]:
    values = np.empty(shape, kind)
    if source:
        ctypes.memmove(address(values), source, values.nbytes)
    return values
