"""Writes tests/data/cache from the layout in docs/dev/prefix-cache.md, with PyPI's xxhash.

The pages are those that the cache tests' fake back end computes for the tokens 0 to 69.
"""

import struct
from pathlib import Path

import xxhash

FOLDER = Path(__file__).resolve().parents[1] / "data" / "cache" / "prefixes-1"
NOTHING = bytes(16)


def digest(data: bytes, before: bytes = NOTHING) -> bytes:
    own: bytes = xxhash.xxh3_128_intdigest(data).to_bytes(16, "little")
    chained: bytes = xxhash.xxh3_128_intdigest(before + own).to_bytes(16, "little")
    return chained


def words(values: list[int]) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    before, cell = NOTHING, 0
    for tokens in (list(range(64)), list(range(64, 70))):
        cells = [cell := (cell * 2654435761 + token + 1) % 2**32 for token in tokens]
        page = words(cells).ljust(256, b"\0")
        header = b"PUNAPAGE" + struct.pack("<4IQ", 1, 0, 0, len(tokens), len(page))
        header += before + digest(page) + words(tokens).ljust(256, b"\0")
        name = struct.unpack("<2Q", digest(words(tokens), digest(words([0, 0]), before)))
        (FOLDER / "{:016x}{:016x}.page".format(*name)).write_bytes(header + page)
        before = digest(words(tokens), before)


if __name__ == "__main__":
    main()
