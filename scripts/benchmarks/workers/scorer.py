"""Compares an engine's log-probabilities with a reference's.

As in llama-perplexity, the positions that count are the second half of each chunk, less its last.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..processes import Failure, run
from ..session import made_once

Floats = NDArray[np.float32]
LIKELIEST = 5  # the tokens at each position whose error counts
KEPT = 1024  # the tokens at each position over which the KL divergence is summed
GAP = 14  # no token counts that is further below the first: llama-perplexity cuts off at 16


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def read_llama_cpp(path: Path, chunks: list[list[int]]) -> Iterator[Floats]:
    """Reads llama-perplexity's file: in each row a float scale and offset, then 16-bit steps."""
    size, vocabulary, count = map(int, np.fromfile(path, np.int32, 3, offset=len("_logits_")))
    if np.fromfile(path, np.int32, size * count, offset=20).tolist() != sum(chunks, []):
        raise Failure("llama.cpp cut the text into other tokens")
    shape = (count, size - 1 - size // 2, 4 + vocabulary + vocabulary % 2)
    for rows in np.memmap(path, np.uint16, "r", 20 + 4 * size * count, shape):
        scale, offset = np.hsplit(rows[:, :4].copy().view(np.float32), 2)
        yield rows[:, 4 : 4 + vocabulary] * scale + offset


class Scorer:
    def __init__(self, chunks: list[list[int]], scratch: str) -> None:
        self.chunks, self.scratch = chunks, Path(scratch)
        self.half = len(chunks[0]) // 2

    def use(self, reference: Iterable[Floats]) -> None:
        """Keeps each position's likeliest tokens, in order, and their log-probabilities."""
        tokens, values = [], []
        for rows in reference:
            top = np.argpartition(-rows, min(KEPT, rows.shape[1] - 1))[:, :KEPT]
            top = np.take_along_axis(top, np.argsort(-np.take_along_axis(rows, top, 1)), 1)
            tokens.append(top)
            values.append(np.take_along_axis(rows, top, 1))
        self.tokens, self.values = np.stack(tokens), np.stack(values)

    def use_puna(self, command: list[str]) -> None:
        self.use(self.puna(command))

    def use_transformers(self, name: str, kept: str) -> None:
        def make(path: Path) -> None:
            import torch
            from transformers import AutoModelForCausalLM

            model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
            with torch.no_grad():
                logits = (model(torch.tensor([chunk])).logits[0] for chunk in self.chunks)
                self.use(log_softmax(rows[self.half : -1].numpy()) for rows in logits)
            np.savez(path, tokens=self.tokens, values=self.values)

        saved = np.load(made_once(Path(kept), make))
        self.tokens, self.values = saved["tokens"], saved["values"]

    def puna(self, command: list[str]) -> Iterator[Floats]:
        for chunk in self.chunks:
            ids = ",".join(map(str, chunk))
            run([*command, "--ids", ids, "--rows", self.half, "-o", self.scratch])
            yield log_softmax(np.load(self.scratch)[:-1])

    def score(self, engine: Iterable[Floats]) -> tuple[float, float]:
        """The mean error in log-probability, and the mean KL divergence."""
        pairs = zip(engine, self.tokens, strict=True)
        errors = np.stack([np.take_along_axis(rows, top, 1) for rows, top in pairs]) - self.values
        errors = errors.astype(np.float64)
        # Over all tokens, p·(q/p − 1) sums to zero. Adding it makes every term positive, so the
        # tokens that are left out take away only their own small share.
        terms = np.exp(self.values) * (np.expm1(errors) - errors)
        counts = self.values > self.values[..., :1] - GAP
        error = np.abs(errors[..., :LIKELIEST]).mean(where=counts[..., :LIKELIEST])
        return float(error), float(terms.sum(axis=-1, where=counts).mean())

    def score_puna(self, command: list[str]) -> tuple[float, float]:
        return self.score(self.puna(command))

    def score_llama_cpp(self, command: list[str]) -> tuple[float, float]:
        work = ["-c", 2 * self.half, "--chunks", len(self.chunks)]
        run([*command, *work, "--kl-divergence-base", self.scratch])
        return self.score(read_llama_cpp(self.scratch, self.chunks))
