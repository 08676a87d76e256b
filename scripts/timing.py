"""Runs Puna's benchmark and llama.cpp's in turns."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median


@dataclass(frozen=True)
class Test:
    threads: int
    prompt: int
    generated: int
    depth: int
    parallel: int = 1

    def __str__(self) -> str:
        name = f"pp{self.prompt}" if self.prompt else f"tg{self.generated}"
        name += f" × {self.parallel}" if self.parallel > 1 else ""
        return f"{name} @ d{self.depth}" if self.depth else name

    def sizes(self) -> list[str]:
        return ["-p", str(self.prompt), "-n", str(self.generated)]


class Failure(Exception):
    pass


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error


class Program:
    def __init__(self, text: str, default_label: str = "") -> None:
        named = re.fullmatch(r"([^/=]+)=(.+)", text)
        self.label = named[1] if named else default_label or text
        words = shlex.split(named[2] if named else text)
        if not words:
            raise ValueError(text)
        self.binary, self.options = os.path.expanduser(words[0]), words[1:]

    def command(self, model: str, test: Test, repetitions: int) -> list[str] | None:
        """Returns None if the program cannot run the test."""
        raise NotImplementedError

    def speeds(self, result: subprocess.CompletedProcess[str], test: Test) -> list[str]:
        # Some forks print log lines in the middle of their JSON.
        return re.findall(r'"avg_ts"\s*:\s*([0-9.eE+-]+)', result.stdout)

    def measure(self, model: str, test: Test, repetitions: int) -> float | None:
        if (command := self.command(model, test, repetitions)) is None:
            return None
        result = run(command)
        if result.returncode != 0:
            last_lines = "\n".join(result.stderr.splitlines()[-5:])
            raise Failure(
                f"{shlex.join(command)} ended with status {result.returncode}\n{last_lines}"
            )
        speeds = self.speeds(result, test)
        if len(speeds) != 1 or float(speeds[0]) <= 0:
            raise Failure(
                f"{shlex.join(command)} gave {speeds}, not one speed; give each option once"
            )
        return float(speeds[0])


class Puna(Program):
    def command(self, model: str, test: Test, repetitions: int) -> list[str]:
        work = [*test.sizes(), "-d", str(test.depth), "--parallel", str(test.parallel)]
        counts = ["-t", str(test.threads), "-r", str(repetitions)]
        return [self.binary, "bench", model, "--json", *work, *counts, *self.options]


class LlamaBench(Program):
    @cached_property
    def usage(self) -> str:
        return run([self.binary, "--help"]).stdout

    def sizes(self, test: Test) -> list[str] | None:
        if not test.depth:
            return test.sizes()
        if "--n-depth" in self.usage:
            return [*test.sizes(), "-d", str(test.depth)]
        if test.generated and " -gp " in self.usage:  # ik_llama.cpp's decoding after a prompt
            return ["-p", "0", "-n", "0", "-gp", f"{test.depth},{test.generated}"]
        return None

    def command(self, model: str, test: Test, repetitions: int) -> list[str] | None:
        if test.parallel > 1:
            return self.batched_command(model, test)
        if (sizes := self.sizes(test)) is None:
            return None
        counts = ["-t", str(test.threads), "-r", str(repetitions)]
        return [self.binary, "-m", model, "-o", "json", *sizes, *counts, *self.options]

    def batched_command(self, model: str, test: Test) -> list[str] | None:
        """Several sequences need llama-batched-bench, which lies beside llama-bench."""
        binary = Path(self.binary).with_name("llama-batched-bench")
        if test.prompt or not binary.exists():
            return None
        prompt = max(test.depth, 1)
        cells = test.parallel * (prompt + test.generated + 256)
        work = ["-npp", prompt, "-ntg", test.generated, "-npl", test.parallel, "-c", cells]
        # llama-batched-bench has only these of llama-bench's options, and they take no value.
        given = " ".join(self.options)
        switches = [name for name in ("-rtr", "-thp") if f"{name} 1" in given]
        threads = ["-t", test.threads, "-tb", test.threads]
        return [str(binary), "-m", model, *map(str, work + threads), *switches]

    def speeds(self, result: subprocess.CompletedProcess[str], test: Test) -> list[str]:
        if test.parallel == 1:
            return super().speeds(result, test)
        # The decode speed, S_TG, is the eighth column of llama-batched-bench's table.
        return re.findall(r"(?m)^(?:\| *[0-9.]+ *){7}\| *([0-9.]+)", result.stdout + result.stderr)


def take_turns(
    programs: list[Program], model: str, tests: list[Test], rounds: int, repetitions: int = 1
) -> dict[Test, list[list[float]]]:
    """For each test, each program's speed in each round."""
    speeds: dict[Test, list[list[float]]] = {test: [[] for _ in programs] for test in tests}
    for round_number in range(rounds):
        for test, by_program in speeds.items():
            for turn in range(len(programs)):
                index = (turn + round_number) % len(programs)  # rotates who goes first
                speed = programs[index].measure(model, test, repetitions)
                if speed is not None:
                    by_program[index].append(speed)
                    where = f"round {round_number + 1}, {test}, -t {test.threads}"
                    print(f"{where}: {programs[index].label} {speed:.1f}", file=sys.stderr)
    return speeds


def ratio(ours: list[float], theirs: list[float]) -> str:
    if not theirs:
        return "n/a"
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
