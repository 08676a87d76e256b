"""Prefill and decode, through `puna bench`."""

import re
import shutil
from copy import copy
from pathlib import Path

from ..bench_programs import Test, json_speeds, llama_benches, puna_bench, puna_bench_command
from ..peers import OPENBLAS, PEERS
from ..processes import Failure, run
from ..report import figure
from ..rounds import Contender, Speeds, compare_with_first, fastest_peers, race
from ..session import FLOAT_TYPES, Session, short_name

MAIN_TYPES = ["Q4_K_M", "Q4_0", "Q8_0", "BF16"]
OTHER_TYPES = (
    "F32 F16 BF16 F8_E4M3 Q5_1 Q5_0 Q4_1 Q2_0 Q1_0 Q6_K Q5_K Q3_K Q2_K IQ4_NL IQ4_XS IQ3_S IQ3_XXS "
    "IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S TQ2_0 TQ1_0 MXFP4 NVFP4"
)
# Two of qwen3-0.6b's layers, for work that is bound by arithmetic: the whole model would give the
# same ratio in fourteen times as long.
SHALLOW = "qwen3-2-layers"


def _peers(session: Session, file: Path, kind: str) -> list[Contender]:
    return llama_benches(session, file, [*PEERS, OPENBLAS] if kind in FLOAT_TYPES else PEERS)


def _ctranslate2(session: Session) -> Contender:
    settings = {"name": session.options.model, "folder": session.folder, "threads": session.threads}
    worker = session.worker("ctranslate.Generator", **settings)

    def measure(names: list[str]) -> Speeds:
        return {
            test.name: worker().call("prefill", tokens=test.prompt)
            for test in map(Test.named, names)
            if test.prompt and not test.depth and test.parallel == 1
        }

    return Contender("CTranslate2 int8", measure)


def _race_shape(session: Session, shape: str, tests: list[str]) -> None:
    if tests := session.wanted(label := f"{shape} Q4_0", tests):
        file = session.random_model(shape, "Q4_0", "Q6_K")
        race(session, label, tests, puna_bench(session, file), _peers(session, file, "Q4_0"))


def speed(session: Session) -> None:
    """prefill and decode of --model in four types, or of --file, in tokens/s"""
    options = session.options
    if options.file:
        tests = options.tests or ["pp512", "tg32"]
        peers = _peers(session, options.file, "F32" if options.openblas else "")
        race(session, options.file.name, tests, puna_bench(session, options.file), peers)
        return
    for kind in MAIN_TYPES:
        label = f"{short_name(options.model)} {kind}"
        tests = options.tests or ["pp512", "pp8", *["tg16 × 8"] * kind.startswith("Q4"), "tg32"]
        if tests := session.wanted(label, tests):
            file = session.real_model(options.model, kind)
            peers = _peers(session, file, kind) + [_ctranslate2(session)] * (kind == "Q8_0")
            race(session, label, tests, puna_bench(session, file), peers)
            session.stop()


def types(session: Session) -> None:
    """the other weight types, with random weights, in tokens/s"""
    for kind in OTHER_TYPES.split():
        for shape, test in [(SHALLOW, "pp512"), ("qwen3-0.6b", "tg16")]:
            if not session.wanted(label := f"{shape} {kind}", [test]):
                continue
            trials = _peers(session, session.random_model(SHALLOW, kind), kind)
            fastest = fastest_peers(session, f"{SHALLOW} {kind}", ["pp512", "tg16"], trials)
            file = session.random_model(shape, kind)
            peers = _peers(session, file, kind)
            race(session, label, [test], puna_bench(session, file), peers, fastest=fastest)


def depth(session: Session) -> None:
    """long prompts, and decode after them, in tokens/s"""
    _race_shape(session, SHALLOW, ["pp2048", "pp8192", "tg64 @ d8192"])
    for name in session.wanted(f"{SHALLOW} Q4_0", [f"tg64 @ d{n}" for n in (2048, 8192, 32768)]):
        file, test = session.random_model(SHALLOW, "Q4_0"), Test.named(name)
        # --json leaves out the probe of the bandwidth, whose buffer would be the peak.
        result = run([*puna_bench_command(session, file, [test]), "--json"])
        rate = float(json_speeds(result.stdout)[0])
        row = {"depth": f"{test.depth:,}", "milliseconds for a token": figure([1000 / rate])}
        session.report.row(row | {"peak memory, MB": f"{result.peak_bytes / 1e6:.0f}"})


def architectures(session: Session) -> None:
    """a mixture of experts, and a hybrid with linear attention, in tokens/s"""
    _race_shape(session, "qwen3-moe", ["pp512", "tg32"])
    _race_shape(session, "qwen35-0.8b", ["pp512", "tg32"])


def read_bench_row(table: str) -> tuple[float, float]:
    """The speed, and the share of the bandwidth, in `puna bench`'s table of one test."""
    if not (found := re.search(r"([0-9.]+) ± [0-9.]+ \| *(\d+)% \|", table)):
        raise Failure(f"puna bench printed no share of the bandwidth: {table}")
    return float(found[1]), int(found[2]) / 100


def bandwidth(session: Session) -> None:
    """decode, as a share of the memory bandwidth that `puna bench` finds"""
    for kind in MAIN_TYPES:
        if not session.wanted(label := f"{short_name(session.options.model)} {kind}", ["tg16"]):
            continue
        file = session.real_model(session.options.model, kind)
        command = puna_bench_command(session, file, [Test.named("tg16")])
        rows = [read_bench_row(run(command).stdout) for _ in range(session.rounds)]
        rates, limits = [rate for rate, _ in rows], [rate / share for rate, share in rows]
        share = session.report.ratio(f"{label}, tg16", "the memory's bandwidth", rates, limits)
        row = {"model": label, "tokens/s": figure(rates), "at the bandwidth": figure(limits)}
        session.report.row(row | {"share": share})


def ranks(session: Session) -> None:
    """two ranks on this machine against one process, with one thread in each"""
    if not shutil.which("mpirun"):
        raise Failure("there is no mpirun")
    file = session.real_model(session.options.model, "Q4_K_M")
    launcher = ["mpirun", "--allow-run-as-root", "-np", 2]
    session = copy(session)
    session.threads = 1
    contenders = [
        puna_bench(session, file, "1 process"),
        puna_bench(session, file, "2 ranks", lambda command: [*launcher, *command]),
    ]
    label = f"{short_name(session.options.model)} Q4_K_M"
    tests = session.options.tests or ["pp2048", "tg64 × 8", "tg64"]
    compare_with_first(session, label, tests, contenders, "tokens/s")
