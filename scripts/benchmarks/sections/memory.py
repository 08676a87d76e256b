"""Peak memory, and running with too little of it."""

import json
import os
import random
import shlex
from pathlib import Path

from ..bench_programs import puna_bench
from ..processes import Command, run
from ..rounds import Contender, compare_with_first
from ..session import Session, in_page_cache


def memory(session: Session) -> None:
    """peak resident memory on a prompt of 512 tokens, without the KV cache"""
    ids = ",".join(map(str, random.Random(0).choices(range(100, 20000), k=512)))
    for kind in ["BF16", "Q8_0", "Q4_K", "Q2_K", "IQ2_XXS", "IQ1_S"]:
        if not session.wanted("smollm2-1.7b", [kind]):
            continue
        file = session.random_model("smollm2-1.7b", kind)
        facts = json.loads(run([session.puna, "inspect", file, "-c", 512, "--json"]).stdout)
        work = ["--ids", ids, "--rows", 1, "-o", session.scratch_file(suffix=".npy")]
        peak = run([session.puna, "logits", file, *work, "-t", session.threads]).peak_bytes
        peak, size = peak - facts["memory"]["cache"], file.stat().st_size
        row = {"type": kind, "file, MB": f"{size / 1e6:,.0f}", "peak, MB": f"{peak / 1e6:,.0f}"}
        session.report.row(row | {"ratio": f"{peak / size:.2f}"})


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file)  # dirty pages would stay in the page cache
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk(session: Session) -> None:
    """a mixture of experts with --memory at half of its file, against no limit"""
    file = session.options.file or session.random_model("qwen3-moe", "Q4_0", "Q6_K")
    limit = file.stat().st_size // 2

    def contender(label: str, cold: bool, limited: bool = True, under: str = "") -> Contender:
        def adapt(command: Command) -> Command:
            (_evict if cold else in_page_cache)(file)
            launcher = shlex.split(under.replace("{}", str(limit)))
            return [*launcher, *command, *(["--memory", limit] if limited else [])]

        return puna_bench(session, file, label, adapt)

    either = [contender("unlimited", cold=False, limited=False), contender("warm", cold=False)]
    if session.options.under:
        either.append(contender("under the limit", cold=True, under=session.options.under))
    else:
        session.missing("experts from disk, with a limit on the page cache: give --under")
    label = file.name if session.options.file else "qwen3-moe Q4_0"
    compare_with_first(session, label, ["tg128"], [*either, contender("cold", True)], "tokens/s")
    # A prompt's warm-up reads every expert, so only a real limit keeps that test cold.
    compare_with_first(session, label, ["pp512"], either, "tokens/s")
