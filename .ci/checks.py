"""Runs the linters, the sanitizers, the Arm and CUDA builds and the packages on what has changed.

A fresh clone cannot tell which of its commits were checked, so no commit serves as a base. A check
that passes leaves a stamp outside the checkout, named by a hash of its command, its tool's version
and the files that it reads. Whatever has no stamp counts as changed.
"""

import argparse
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
INCLUDE_FOLDERS = (Path("src"), Path("include"), Path("tests/unit"))
MODULES = ("src", "bindings")  # the folders that hold them
STAMP_SECONDS = 30 * 24 * 3600  # then all is checked anew, against the system's current libraries


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@cache
def version_of(tool: str) -> str:
    return output_of(tool, "--version")


@cache
def hash_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass
class Check:
    name: str
    command: list[str]
    inputs: Iterable[Path]
    tool: str = ""  # whose version counts, if not the command's

    def stamp_name(self) -> str:
        hashes = [(str(path), hash_of(path)) for path in sorted(set(self.inputs))]
        command = [word.replace(os.getcwd(), "") for word in self.command]  # alike in any clone
        facts = (command, version_of(self.tool or self.command[0]), hashes)
        return hashlib.sha256(repr(facts).encode()).hexdigest()


@cache
def direct_includes(path: Path) -> list[Path]:
    names = [name.decode() for name in INCLUDE.findall(path.read_bytes())]
    places = [
        folder / name
        for name in names
        for folder in (path.parent, *INCLUDE_FOLDERS, Path("bindings"))
    ]
    return [Path(os.path.normpath(place)) for place in places if place.is_file()]


def with_includes(paths: Iterable[Path]) -> set[Path]:
    found, waiting = set(), list(paths)
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += direct_includes(path)
    return found


def below(files: list[Path], *folders: str | Path) -> list[Path]:
    return [file for file in files if any(file.is_relative_to(folder) for folder in folders)]


def named(files: list[Path], *names: str) -> list[Path]:
    return [file for file in files if any(file.match(name) for name in names)]


def scripts(files: list[Path], suffix: str, interpreter: bytes) -> list[Path]:
    def runs_in_interpreter(file: Path) -> bool:
        return bool(re.match(rb"#!.*\b" + interpreter, file.read_bytes()))

    return [f for f in files if f.suffix == suffix or (not f.suffix and runs_in_interpreter(f))]


def build_files(files: list[Path]) -> list[Path]:
    return named(files, "CMakeLists.txt", "*.cmake", "CMakePresets.json")


def style_checks(files: list[Path]) -> Iterator[Check]:
    def each(command: str, targets: list[Path], settings: list[Path]) -> Iterator[Check]:
        for target in targets:
            words = [*command.split(), str(target)]
            yield Check(f"{words[0]} {target}", words, [target, *settings])

    cpp = named(files, "*.c", "*.cpp", "*.cu", "*.h", "*.hpp", "*.inc")
    yield from each("clang-format --dry-run --Werror", cpp, named(files, ".clang-format"))
    shell = scripts(files, ".sh", b"(ba)?sh") + named(files, "*.bash")
    yield from each("shellcheck --external-sources", shell, named(files, "*.sh"))
    python = scripts(files, ".py", b"python")
    python_settings = named(files, "pyproject.toml", "requirements*.txt")
    yield from each("ruff check --quiet", python, python_settings)
    yield from each("ruff format --diff", python, python_settings)
    if typed := below(python, "scripts", ".ci", "tests/oracles", "bindings/python", "examples"):
        yield Check("mypy", ["mypy", "--strict", *map(str, typed)], typed + python_settings)


def tidy_checks(files: list[Path]) -> Iterator[Check]:
    settings = named(files, ".clang-tidy", "cmake/compiler.cmake")
    # The fuzz targets are not in the build's list of commands, so they need the folders told.
    folders = [f"--extra-arg=-I{folder.resolve()}" for folder in INCLUDE_FOLDERS]
    for file in named(files, "*.cpp"):
        if file.match("cuda/runtime.cpp") and not shutil.which("nvcc"):
            continue
        command = ["clang-tidy", "--quiet", "-p", "build", *folders, str(file)]
        yield Check(f"clang-tidy {file}", command, [*with_includes([file]), *settings])


def sanitizer_checks(files: list[Path]) -> Iterator[Check]:
    settings = build_files(files) + below(files, "tests/data", ".ci/sanitize", "scripts/setup.sh")
    tests = named(files, "tests/unit/*/*.cpp")
    for folder in sorted({test.parent for test in tests}):
        # To include a module's header is to link its sources, and so on from those.
        inputs: set[Path] = set()
        folders = {folder}
        while (grown := with_includes(below(files, *folders))) != inputs:
            inputs = grown
            folders |= {Path(*path.parts[:2]) for path in inputs if path.parts[0] in MODULES}
            if Path("include/puna.h") in inputs:
                folders.add(Path("src/api"))
        command = [".ci/sanitize", folder.name]
        yield Check(f"ASan and UBSan {folder}", command, [*inputs, *settings], tool="c++")
    if Path("tests/unit/base") in {test.parent for test in tests}:
        threaded = ("base", "cache", "engine")
        places = [f"{top}/{name}" for top in ("src", "tests/unit") for name in threaded]
        inputs = with_includes(below(files, *places, ".ci/sanitize-threads"))
        yield Check("TSan", [".ci/sanitize-threads"], [*inputs, *settings], tool="c++")


def arm_checks(files: list[Path]) -> Iterator[Check]:
    sources = below(files, "src/backends", "src/quant", "src/plan", "src/base", "tests/arm")
    sources += below(files, "src/steps", "src/api", "examples/chat.c")
    inputs = [*with_includes(sources), *below(files, ".ci/arm", "tests/e2e/test_arm.py")]
    yield Check("Arm", [".ci/arm"], inputs + build_files(files), tool="c++")


def cuda_checks(files: list[Path]) -> Iterator[Check]:
    script = "scripts/kernel-resources"
    if shutil.which("nvcc"):
        inputs = [*with_includes(named(files, "*.cu")), Path(script)]
        yield Check("CUDA registers and spills", [script], inputs, tool="nvcc")


def package_checks(files: list[Path]) -> Iterator[Check]:
    library = below(files, "include", "src/abi", "src/api", "src/hub_api", "src/steps", "cmake")
    shared = library + build_files(files) + below(files, "examples", "scripts/setup.sh")
    own_files = {
        "installed": ["bindings/llama", "src/cli", "completions"],
        "python-package": ["bindings/python", "pyproject.toml", "scripts/build-wheel"],
        "ruby-gem": ["bindings/ruby", "scripts/build-gem"],
        "libllama": ["bindings/llama", "docs/user/libllama.md"],
    }
    for name, folders in own_files.items():
        script = f".ci/{name}"
        yield Check(script, [script], shared + below(files, script, *folders), tool="c++")


def run_checks(title: str, checks: Iterable[Check], jobs: int, stamps: Path, every: bool) -> bool:
    started = time.time()

    def is_fresh(stamp: Path) -> bool:
        return stamp.exists() and started - stamp.stat().st_mtime < STAMP_SECONDS

    def passes(check: Check, stamp: Path) -> bool:
        result = subprocess.run(check.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if result.returncode != 0:
            stamp.unlink(missing_ok=True)
            print(f"FAILED: {check.name}\n{result.stdout.decode(errors='replace')}", flush=True)
            return False
        stamp.touch()
        return True

    stamped = [(check, stamps / check.stamp_name()) for check in checks]
    due = [(check, stamp) for check, stamp in stamped if every or not is_fresh(stamp)]
    with ThreadPoolExecutor(jobs) as pool:
        passed = sum(pool.map(lambda pair: passes(*pair), due))
    print(
        f"{title}: {passed} passed, {len(due) - passed} failed, {len(stamped) - len(due)} "
        f"unchanged, in {time.time() - started:.0f} s",
        flush=True,
    )
    return passed == len(due)


def main() -> None:
    linters = {"style": style_checks, "tidy": tidy_checks}
    stages = linters | {"sanitize": sanitizer_checks, "arm": arm_checks, "cuda": cuda_checks}
    stages["packages"] = package_checks
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="ignore the stamps")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", choices=stages)
    options = parser.parse_args()

    # Tests send Ctrl-C, which the children of a background job would otherwise ignore.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(output_of("git", "rev-parse", "--show-toplevel").removesuffix("\n"))
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = sorted(path for path in map(Path, set(names.split("\0"))) if path.is_file())
    stamps = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "puna-ci"
    stamps.mkdir(parents=True, exist_ok=True)

    results = [
        # The sanitizers share one build folder, and each of their builds uses every core.
        run_checks(
            title, checks(files), options.jobs if title in linters else 1, stamps, options.all
        )
        for title, checks in stages.items()
        if options.only in (None, title)
    ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
