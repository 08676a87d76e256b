"""The tokenizer, against Hugging Face's `tokenizers` 1.0."""

from collections.abc import Callable
from pathlib import Path
from statistics import median

from ..processes import run
from ..rounds import Contender, one_by_one, race
from ..session import SMALL_MODEL, Session, short_name

REPEATS = 5  # in each round, since one run takes only milliseconds


def tokenizing(session: Session) -> None:
    """one text with a newly loaded tokenizer, in MB/s; loading is not counted"""
    folder = Path(run([session.puna, "pull", SMALL_MODEL]).stdout.strip())
    label, text = short_name(SMALL_MODEL), session.text()
    file, letter = session.scratch_file(text), session.scratch_file("a")
    megabytes = file.stat().st_size / 1e6

    def contender(name: str, seconds: Callable[[], float]) -> Contender:
        return one_by_one(name, lambda _: megabytes / median(seconds() for _ in range(REPEATS)))

    def program() -> float:
        command = [session.puna, "tokenize", folder, "-t", session.threads, "-f"]
        return run([*command, file]).seconds - run([*command, letter]).seconds

    def package(name: str, worker_class: str, threads: int, python: str = "") -> Contender:
        worker = session.worker(worker_class, python=python, folder=folder, threads=threads)
        return contender(name, lambda: worker().call("seconds", file=file))

    def peers() -> list[Contender]:
        python = session.options.tokenizers_python
        return [
            package(f"tokenizers, {count} thread{'s' * (count > 1)}", "hf.Tokenizer", count, python)
            for count in {1, session.threads}
        ]

    ways = {
        "puna tokenize": contender("Puna", program),
        "a list in Python": package("Puna", "puna_package.Tokenizer", session.threads),
    }
    for test in session.wanted(label, list(ways)):
        race(session, label, [test], ways[test], peers())
