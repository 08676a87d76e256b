"""What the Python package and the server cost, beside the program."""

import re

from ..bench_programs import puna_bench
from ..processes import Failure, run, serving
from ..rounds import compare_with_first, one_by_one
from ..session import Session, short_name
from .serving import puna_serve, token_times

PROMPT, TOKENS = "Once upon a time", 32


def interfaces(session: Session) -> None:
    """decode through the Python package and the server, against the program"""
    file = session.real_model(session.options.model, "Q4_K_M")
    worker = session.worker("puna_package.Decoder", name=file, threads=session.threads)
    server = session.on_demand(lambda: serving(puna_serve(session, file)))
    bench = puna_bench(session, file)
    stream, steps = "a stream", "a loop over decode"

    def program(test: str) -> float:
        if test == steps:
            return bench.measure([f"tg{TOKENS}"])[f"tg{TOKENS}"]
        options = ["--raw", "--temp", 0, "--ignore-eos", "--draft", "none", "-t", session.threads]
        log = run([session.puna, "run", file, PROMPT, "-n", TOKENS, *options]).stderr
        if not (found := re.search(rf"reply: {TOKENS} tokens at ([0-9.]+)/s", log)):
            raise Failure(f"puna run gave no rate for {TOKENS} tokens: {log}")
        return float(found[1])

    def python(test: str) -> float:
        method = "steps" if test == steps else "stream"
        return float(worker().call(method, prompt=PROMPT, tokens=TOKENS))

    def http(_: str) -> float:
        times = list(token_times(server(), 4, TOKENS, temperature=0))
        return (len(times) - 1) / (times[-1] - times[0])

    label = f"{short_name(session.options.model)} Q4_K_M"
    ways = [one_by_one("the program", program), one_by_one("Python", python)]
    compare_with_first(
        session, label, [stream], [*ways, one_by_one("the server", http)], "tokens/s"
    )
    compare_with_first(session, label, [steps], ways, "tokens/s")
