"""Writes tests/data/cache and tests/data/continuations from docs/dev/prefix-cache.md, with xxhash.

The pages are those that the cache tests' fake back end computes for the tokens 0 to 69. The
table has seen each context of 5, 6, 7, 8 twice, with 9 at three quarters and 3 at one quarter.
"""

import struct
from pathlib import Path

import xxhash

DATA = Path(__file__).resolve().parents[1] / "data"
GOLDEN = 0x9E3779B97F4A7C15
NOTHING = bytes(16)


def digest(data: bytes, before: bytes = NOTHING) -> bytes:
    own: bytes = xxhash.xxh3_128_intdigest(data).to_bytes(16, "little")
    chained: bytes = xxhash.xxh3_128_intdigest(before + own).to_bytes(16, "little")
    return chained


def words(values: list[int]) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def write_page(folder: str, before: bytes, stream: int, tokens: list[int], page: bytes) -> None:
    header = b"PUNAPAGE" + struct.pack("<4IQ", 1, stream, 0, len(tokens), len(page))
    header += before + digest(page) + words(tokens).ljust(256, b"\0")
    name = struct.unpack("<2Q", digest(words(tokens), digest(words([stream, 0]), before)))
    path = DATA / folder / "prefixes-1" / "{:016x}{:016x}.page".format(*name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + page)


def context_key(context: list[int], mask: int) -> int:
    state = mask
    for back, token in enumerate(reversed(context)):
        if mask >> back & 1:
            state = (state * GOLDEN + token + 1) % 2**64
    return max(1, (state ^ state >> 32) * GOLDEN % 2**64 >> 32)


def main() -> None:
    before, cell = NOTHING, 0
    for tokens in (list(range(64)), list(range(64, 70))):
        cells = [cell := (cell * 2654435761 + token + 1) % 2**32 for token in tokens]
        write_page("cache", before, 0, tokens, words(cells).ljust(256, b"\0"))
        before = digest(words(tokens), before)

    table = b"PUNANEXT" + words([1, 6])
    for mask in (0, 2, 1, 3, 7, 15):
        table += struct.pack("<If", context_key([5, 6, 7, 8], mask), 2)
        table += words([9, 3, 0, 0, 0, 0, 0]) + struct.pack("<7f", 1.5, 0.5, 0, 0, 0, 0, 0)
    write_page("continuations", NOTHING, 2**32 - 1, [0], table)


if __name__ == "__main__":
    main()
