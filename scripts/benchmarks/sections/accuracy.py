"""Errors in log-probability. Nothing here is timed."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from ..peers import LLAMA_CPP, installed
from ..processes import Command, Failure, Worker, run
from ..session import SMALL_MODEL, Session

CACHE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE_TYPES = ["bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0"]


def _excerpt(session: Session) -> Path:
    """Sixteen passages, spread over the text."""
    text = session.text()
    starts = (len(text) * index // 16 for index in range(16))
    return session.scratch_file("\n".join(text[start : start + 1500] for start in starts).strip())


def _scorer(session: Session, text: Path, count: int, size: int) -> Callable[[], Worker]:
    ids = json.loads(run([session.puna, "tokenize", SMALL_MODEL, "-f", text]).stdout)
    if len(ids) < count * size:
        raise Failure(f"the text must have {count * size} tokens")
    chunks = [ids[index * size :][:size] for index in range(count)]
    return session.worker("scorer.Scorer", chunks=chunks, scratch=session.scratch_file("", ".npy"))


def _logits(session: Session, model: Path | str, *options: str) -> Command:
    return [session.puna, "logits", model, "-t", session.threads, *options]


def accuracy(session: Session) -> None:
    """SmolLM2-135M against transformers in float32, on the second halves of 8 chunks of 512"""
    text = _excerpt(session)
    digest = hashlib.sha256(text.read_bytes()).hexdigest()[:16]
    scorer = _scorer(session, text, 8, 512)()
    scorer.call("use_transformers", name=SMALL_MODEL, kept=session.folder / f"float32-{digest}.npz")

    def llama_cpp(file: Path) -> list[float] | None:
        key = f"accuracy on {digest}, {file.name} of {file.stat().st_mtime:.0f}, llama.cpp"
        if key not in session.recall():
            for _, program in installed(session, [LLAMA_CPP], "llama-perplexity"):
                command = [program, "-m", file, "-f", text, "--no-escape", "-t", session.threads]
                session.remember({key: scorer.call("score_llama_cpp", command=command)})
        return session.recall().get(key)

    given = session.options.file
    kinds = session.wanted("SmolLM2-135M", ["F16", "BF16", "Q8_0", "Q4_K_M", "Q4_0"])
    for kind in [given.name] if given else kinds:
        file = given or session.real_model(SMALL_MODEL, kind)
        ours, theirs = scorer.call("score_puna", command=_logits(session, file)), llama_cpp(file)
        row = {"weights": kind}
        for index, measure in enumerate(["error", "KL divergence"]):
            row[f"Puna's {measure}"] = f"{ours[index]:.3g}"
            row[f"llama.cpp's {measure}"] = f"{theirs[index]:.3g}" if theirs else ""
        session.report.row(row)


def cache_types(session: Session) -> None:
    """SmolLM2-360M's KL divergence from an F16 KV cache, on the second half of 1,024 tokens"""
    scorer = _scorer(session, _excerpt(session), 1, 1024)()
    scorer.call("use_puna", command=_logits(session, CACHE_MODEL))
    for option in ["-ctk", "-ctv"]:
        row = {"option": f"`{option}`"}
        for kind in session.wanted(option, CACHE_TYPES):
            command = _logits(session, CACHE_MODEL, option, kind)
            row[f"`{kind}`"] = f"{scorer.call('score_puna', command=command)[1]:.2g}"
        session.report.row(row)
