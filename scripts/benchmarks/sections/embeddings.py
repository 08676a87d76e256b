"""Encoders, through the Python package. Each engine is timed from texts to vectors or scores."""

import random
import re
from collections.abc import Callable, Iterator
from itertools import islice, product

from ..processes import Worker
from ..rounds import Contender, one_by_one, race
from ..session import Session, short_name

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
# For each test: the number of texts, the fewest and most words in one, and the texts in a call.
TESTS = {
    "short texts": (256, 5, 20, 256),
    "long texts": (24, 100, 250, 24),
    "one at a time": (96, 5, 20, 1),
}
PEERS = {"ONNX Runtime": "onnx_runtime.Encoder", "CTranslate2": "ctranslate.Encoder"}
BATCH_TOKENS = (256, 2048)


def calls(session: Session, test: str) -> list[list[str]]:
    """The texts for each call of a test: plain words, so that a text fits 512 tokens."""
    count, fewest, most, at_once = TESTS[test]
    words = iter(re.findall(r"\b[A-Za-z]{1,12}\b", session.text()[:100_000]))
    lengths = random.Random(0).choices(range(fewest, most + 1), k=count)
    texts = [" ".join(islice(words, length)) for length in lengths]
    return [texts[start : start + at_once] for start in range(0, count, at_once)]


def encoder(
    session: Session, label: str, worker: Callable[[], Worker], query: str = ""
) -> Contender:
    def measure(test: str) -> float:
        return float(worker().call("texts_per_second", calls=calls(session, test), query=query))

    return one_by_one(label, measure)


def _peers(session: Session, name: str, kind: str, query: str) -> Iterator[Contender]:
    for engine, tokens in product(PEERS, BATCH_TOKENS):
        worker = session.worker(
            PEERS[engine],
            name=name,
            folder=session.folder,
            threads=session.threads,
            kind=kind,
            batch_tokens=tokens,
        )
        yield encoder(session, f"{engine} {kind}, batch {tokens}", worker, query)


def _race(session: Session, name: str, tests: list[str], query: str = "") -> None:
    for ours, theirs in [("F32", "float32"), ("Q8_0", "int8")]:
        label = f"{short_name(name)} {ours}"
        if wanted := session.wanted(label, tests):
            model = name if ours == "F32" else f"{name}:{ours}"
            worker = session.worker("puna_package.Encoder", name=model, threads=session.threads)
            peers = list(_peers(session, name, theirs, query))
            race(session, label, wanted, encoder(session, "Puna", worker, query), peers)


def embeddings(session: Session) -> None:
    """MiniLM against ONNX Runtime and CTranslate2, in texts/s"""
    _race(session, EMBEDDER, list(TESTS))


def reranking(session: Session) -> None:
    """a cross-encoder against the same peers, in documents/s"""
    _race(session, RERANKER, ["short texts", "long texts"], "How fast does the model read a text?")
