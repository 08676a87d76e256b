"""Times Puna beside its peers, and prints Markdown tables, then every ratio from the worst up.

Each peer has one trial with each of its settings. The fastest then takes turns with Puna. A figure
is the median over the rounds, and a ratio has its lowest and highest in brackets. Trials are
remembered in peers.json in the folder of models: delete that file when a peer changes.
"""

import argparse
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from .chart import chart
from .machine import machine
from .processes import ROOT, Failure
from .sections import (
    accuracy,
    embeddings,
    interfaces,
    memory,
    serving,
    speculation,
    speed,
    tokenizing,
)
from .session import Session, progress

SECTIONS: dict[str, Callable[[Session], None]] = {
    section.__name__.replace("_", "-"): section
    for section in [
        speed.speed,
        speed.architectures,
        speed.depth,
        speed.bandwidth,
        embeddings.embeddings,
        embeddings.reranking,
        tokenizing.tokenizing,
        serving.sampling,
        speculation.speculation,
        serving.server,
        serving.load,
        interfaces.interfaces,
        speed.types,
        memory.memory,
        memory.disk,
        accuracy.accuracy,
        accuracy.cache_types,
        speed.ranks,
    ]
}
BY_DEFAULT = [name for name in SECTIONS if name != "ranks"]  # that one needs MPI


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:14} {section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"sections:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="(default: all but ranks)")
    add("--only", default="", type=re.compile, metavar="REGEX", help="the rows with this in them")
    add("--rounds", type=positive, default=3, metavar="N", help="(default: 3)")
    cpus = len(os.sched_getaffinity(0))
    add("-t", "--threads", type=positive, default=cpus, metavar="N", help=f"(default: {cpus})")
    add("--build", type=Path, default=ROOT / "build", metavar="FOLDER", help="Puna's build")
    add("--chart", type=Path, metavar="PAGE", help="measure nothing, and draw this page's table")

    add = parser.add_argument_group("work").add_argument
    models = ROOT / "build-benchmark"
    add("--models", type=Path, default=models, metavar="FOLDER", help="(default: build-benchmark)")
    add("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="(default: %(default)s)")
    add("--file", type=Path, metavar="GGUF", help="for speed, disk and accuracy: this file alone")
    add("--tests", nargs="+", metavar="TEST", help="for speed and ranks: pp512, tg16x8, tg32@d4096")
    add("--text", type=Path, metavar="FILE", help="(default: the project's docs and sources)")
    add("--under", metavar="COMMAND", help="for disk: runs what follows with {} bytes of memory")

    add = parser.add_argument_group("peers").add_argument
    add("--llama-cpp", type=Path, metavar="FOLDER", help="llama.cpp's build/bin")
    add("--openblas", type=Path, metavar="FOLDER", help="the same, of a build with OpenBLAS")
    add("--ik", type=Path, metavar="FOLDER", help="ik_llama.cpp's build/bin")
    add("--python", default=sys.executable, help="has requirements-benchmark.txt")
    add("--tokenizers-python", default="", metavar="PYTHON", help="has tokenizers 1.0")

    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]}; there are {', '.join(SECTIONS)}")
    return options


def run_sections(session: Session, names: list[str]) -> bool:
    """Returns whether all of them ran to their end."""
    print(f"{machine()}; threads: {session.threads}; rounds: {session.rounds}.")
    complete = True
    for name in names:
        start = time.monotonic()
        session.report.heading(f"{name}: {SECTIONS[name].__doc__}")
        try:
            SECTIONS[name](session)
        except (Failure, OSError) as failure:
            session.missing(f"the rest of {name}: {failure}")
            complete = False
        finally:
            session.stop()
        progress(f"{name} took {time.monotonic() - start:.0f} s")
    return complete


def main() -> None:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    session = Session(options)
    try:
        if options.chart:
            print(*chart(options.chart.read_text(encoding="utf-8-sig")), sep="\n")
            return
        options.models.mkdir(parents=True, exist_ok=True)
        sys.exit(0 if run_sections(session, options.sections or BY_DEFAULT) else 1)
    except (Failure, OSError) as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        session.report.close()
