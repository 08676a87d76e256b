"""Token ids as Python's lists and back, which can take longer than the tokenizer does."""

from collections.abc import Iterable
from ctypes import byref, c_char, c_int32
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._handle import Pointer
from ._library import Buffer, lib
from ._values import address, utf8

SHORT_TEXT_BYTES = 4096
ROOM_TOKENS = SHORT_TEXT_BYTES + 16  # for a token to each byte, and those around the text
_ANY_SIZE: Any = c_char * 2**40  # to view a Buffer without a copy, or a new type for each size


def new_room() -> tuple[Any, memoryview]:
    """An array for `puna_tokenize_into`: a pointer to it, and a view of it."""
    ids = (c_int32 * ROOM_TOKENS)()
    return byref(ids), memoryview(ids).cast("B").cast("i")


class TokenLists:
    """Makes lists of ids. Long ones share an int object for each id, to save time and memory."""

    def __init__(self) -> None:
        self._numbers: NDArray[np.object_] = np.empty(0, object)

    def read(self, buffer: Buffer) -> list[int]:
        ids = np.frombuffer(_ANY_SIZE.from_address(buffer.data), np.int32, buffer.size // 4)
        numbers, highest = self._numbers, ids.max(initial=0)
        if len(numbers) <= highest < len(ids):
            numbers = self._numbers = np.arange(highest + 1).astype(object)
        result: list[int] = (numbers.take(ids) if highest < len(numbers) else ids).tolist()
        return result

    def of_batch(self, model: Pointer, texts: Iterable[str | bytes], flags: int) -> list[list[int]]:
        encoded = list(map(utf8, texts))
        sizes = np.fromiter(map(len, encoded), np.uintp, len(encoded))
        counts, tokens = np.empty_like(sizes), Buffer()
        lib.puna_tokenize_batch(
            model, b"".join(encoded), address(sizes), len(sizes), flags, address(counts), tokens
        )
        ids = self.read(tokens)
        return [ids[begin:end] for begin, end in pairwise(accumulate(counts.tolist(), initial=0))]
