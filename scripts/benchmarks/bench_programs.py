"""Gives `puna bench`, llama-bench and llama-batched-bench their tests, and reads their output."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .peers import Peer, installed
from .processes import Command, Failure, run
from .rounds import Contender, Speeds
from .session import Session


@dataclass(frozen=True)
class Test:
    name: str
    prompt: int
    generated: int
    parallel: int
    depth: int

    @staticmethod
    def named(name: str) -> "Test":
        """Takes llama-bench's names, as in pp512 or tg32 @ d4096, and tg16 × 8 for 8 sequences."""
        number = r"([1-9]\d*)"
        found = re.fullmatch(
            rf"(?:pp{number}|tg{number})(?: ?[×x] ?{number})?(?: ?@ ?d(\d+))?", name
        )
        if not found:
            raise Failure(f"{name!r} is not a test such as pp512, tg32, tg16x8 or tg32@d4096")
        prompt, generated, parallel, depth = map(int, found.groups("0"))
        return Test(name, prompt, generated, parallel or 1, depth)


def runs(names: list[str]) -> Iterator[list[Test]]:
    """Groups the tests that can share a run, in the order in which the programs report them."""
    groups: dict[tuple[int, int], list[Test]] = {}
    for test in sorted(map(Test.named, names), key=lambda test: not test.prompt):
        repeats = 5 if 0 < test.prompt <= 32 else 1  # a short prompt is over too soon
        groups.setdefault((test.depth, test.parallel), []).extend([test] * repeats)
    yield from groups.values()


def sizes(tests: list[Test]) -> list[str]:
    prompts = ",".join(str(test.prompt) for test in tests if test.prompt)
    generated = ",".join(str(test.generated) for test in tests if test.generated)
    return ["-p", prompts or "0", "-n", generated or "0"]


def json_speeds(output: str) -> list[str]:
    # Some forks print log lines in the middle of their JSON.
    return re.findall(r'"avg_ts"\s*:\s*([0-9.eE+-]+)', output)


def table_speeds(output: str) -> list[str]:
    # The decode speed, S_TG, is the eighth column of llama-batched-bench's table.
    return re.findall(r"(?m)^(?:\| *[0-9.]+ *){7}\| *([0-9.]+)", output)


def contender(label: str, run_group: Callable[[list[Test]], list[str] | None]) -> Contender:
    """`run_group` returns a speed for each test, or None if the program cannot run them."""

    def measure(names: list[str]) -> Speeds:
        speeds: dict[str, list[float]] = {}
        for tests in runs(names):
            if (found := run_group(tests)) is None:
                continue
            if len(found) != len(tests) or min(map(float, found)) <= 0:
                raise Failure(f"{label} gave the speeds {found} for {len(tests)} tests")
            for test, speed in zip(tests, found, strict=True):
                speeds.setdefault(test.name, []).append(float(speed))
        return {name: median(own) for name, own in speeds.items()}

    return Contender(label, measure)


def puna_bench_command(session: Session, model: Path, tests: list[Test]) -> Command:
    work = [*sizes(tests), "-d", tests[0].depth, "--parallel", tests[0].parallel]
    return [session.puna, "bench", model, *work, "-t", session.threads, "-r", 1]


def puna_bench(
    session: Session,
    model: Path,
    label: str = "Puna",
    adapt: Callable[[Command], Command] = lambda command: command,
) -> Contender:
    def run_group(tests: list[Test]) -> list[str]:
        return json_speeds(
            run(adapt([*puna_bench_command(session, model, tests), "--json"])).stdout
        )

    return contender(label, run_group)


def llama_bench(session: Session, model: Path, peer: Peer, program: Path) -> Contender:
    common = ["-m", model, "-t", session.threads]

    def one_sequence(tests: list[Test]) -> list[str] | None:
        depth = tests[0].depth
        if not depth or peer.option != "ik":
            work = [*sizes(tests), *(["-d", str(depth)] if depth else [])]
        elif any(test.prompt for test in tests):
            return None
        else:  # ik has no -d, but can decode after a prompt
            work = ["-p", "0", "-n", "0"]
            work += [word for test in tests for word in ("-gp", f"{depth},{test.generated}")]
        switches = [word for switch in peer.switches for word in (switch, 1)]
        command = [program, *common, *work, "-r", 1, "-o", "json", *switches]
        return json_speeds(run(command, peer.env).stdout)

    def several_sequences(tests: list[Test]) -> list[str] | None:
        if any(test.prompt for test in tests):
            return None
        prompt, parallel = max(tests[0].depth, 1), tests[0].parallel
        cells = parallel * (prompt + max(test.generated for test in tests) + 256)
        work = ["-npp", prompt, "-ntg", sizes(tests)[-1], "-npl", parallel, "-c", cells]
        batched = program.with_name("llama-batched-bench")
        result = run([batched, *common, "-tb", session.threads, *work, *peer.switches], peer.env)
        return table_speeds(result.stdout + result.stderr)

    return contender(
        peer.label,
        lambda tests: (one_sequence if tests[0].parallel == 1 else several_sequences)(tests),
    )


def llama_benches(session: Session, model: Path, peers: list[Peer]) -> list[Contender]:
    return [llama_bench(session, model, *each) for each in installed(session, peers, "llama-bench")]
