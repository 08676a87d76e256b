"""Runs clang-tidy on the translation units of build/, so on a whole module at a time.

--changed compares the working tree with $PUNA_CI_BASE, or else with the commit where the branch
left its upstream. A fresh clone has no such commit, so there the last day's commits count.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
INCLUDE_FOLDERS = [Path(name) for name in (".", "src", "include", "bindings", "tests/unit")]
SETTINGS = {Path(".clang-tidy"), Path("cmake/compiler.cmake")}  # these bear on every file


def git(*arguments: str, check: bool = True) -> str:
    errors = None if check else subprocess.DEVNULL
    command = ["git", *arguments]
    done = subprocess.run(command, check=check, stdout=subprocess.PIPE, stderr=errors, text=True)
    return done.stdout.strip()


def git_files(command: str, *arguments: str) -> set[Path]:
    return {Path(name) for name in git(command, "-z", *arguments).split("\0") if name}


def base_commit() -> str:
    """Empty if the whole history counts as changed."""
    if base := os.environ.get("PUNA_CI_BASE"):
        return base
    fork = git("merge-base", "HEAD", "@{upstream}", check=False)
    if fork and fork != git("rev-parse", "HEAD"):
        return fork
    day_before = int(git("log", "-1", "--format=%ct")) - 24 * 3600
    return git("rev-list", "-1", "--first-parent", f"--min-age={day_before}", "HEAD")


def changed_files() -> set[Path]:
    base = base_commit()
    tracked = git_files("diff", "--name-only", base, "--") if base else git_files("ls-files")
    return tracked | git_files("ls-files", "--others", "--exclude-standard")


@cache
def direct_includes(path: Path) -> list[Path]:
    names = INCLUDE.findall(path.read_text())
    places = [folder / name for name in names for folder in (path.parent, *INCLUDE_FOLDERS)]
    return [Path(os.path.normpath(place)) for place in places if place.is_file()]


def with_includes(unit: Path) -> set[Path]:
    found, waiting = set(), [unit]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += direct_includes(path)
    return found


def built_files() -> set[Path]:
    entries = json.loads(Path("build/compile_commands.json").read_text())
    return {Path(entry["file"]).resolve().relative_to(Path.cwd()) for entry in entries}


def source_files() -> set[Path]:
    files = git_files("ls-files", "--cached", "--others", "--exclude-standard", "*.cpp")
    files -= {Path("src/backends/cuda/runtime.cpp")} - built_files()  # it needs the CUDA toolkit
    return {file for file in files if file.is_file()}


def translation_units() -> set[Path]:
    """The build's unity files, and each source that is in none of them."""
    joined = {unit for unit in built_files() if unit.is_relative_to("build/unity")}
    return joined | source_files().difference(*map(direct_includes, joined))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changed", action="store_true", help="only units with a changed file")
    parser.add_argument(
        "--standalone",
        action="store_true",
        help="only compile each file alone, to find the missing includes that a unity build hides",
    )
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    units = source_files() if options.standalone else translation_units()
    if options.changed:
        changed = changed_files()
        units = {unit for unit in units if changed & (with_includes(unit) | SETTINGS)}
    # A file that the build does not list borrows a neighbour's flags, which may lack these folders.
    folders = [*INCLUDE_FOLDERS, Path("build/generated")]
    command = ["clang-tidy", "--quiet", "-p", "build"]
    command += [f"--extra-arg=-I{folder.resolve()}" for folder in folders]
    if options.standalone:
        # clang-tidy refuses to run with the compiler's warnings alone.
        command.append("--checks=-*,clang-diagnostic-*,readability-duplicate-include")
        # A file outside compile_commands.json may get the flags of a unit that is no test.
        command.append('--extra-arg=-DPUNA_TEST_DATA="tests/data"')

    def passes(unit: Path) -> bool:
        done = subprocess.run([*command, str(unit)], capture_output=True, text=True)
        if done.returncode != 0:
            print(f"FAILED: clang-tidy {unit}\n{done.stdout}{done.stderr}", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(pool.map(passes, sorted(units)))
    print(f"clang-tidy: {passed} of {len(units)} translation units passed")
    sys.exit(passed != len(units))


if __name__ == "__main__":
    main()
