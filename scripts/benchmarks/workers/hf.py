"""Hugging Face's `tokenizers` 1.0."""

from pathlib import Path
from typing import Any

import tokenizers

from .clock import seconds

library: Any = tokenizers  # the tests' older release has other types


class Tokenizer:
    def __init__(self, folder: str, threads: int) -> None:
        library.set_max_threads(threads)
        self.tokenizer = library.Tokenizer.from_file(f"{folder}/tokenizer.json")

    def seconds(self, file: str) -> float:
        text = Path(file).read_text(encoding="utf-8")
        compiled = self.tokenizer.compile()  # anew, since it keeps the words that it has seen
        return seconds(lambda: compiled.encode(text, padding=None, truncation=None).ids)
