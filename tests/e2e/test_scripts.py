"""The project's own scripts, on small made-up projects and stand-in programs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


MODULES = {
    "CMakeLists.txt": """
        puna_module(base LINKS fmt::fmt)
        puna_module(text/a USES base)
        puna_module(text/b USES base)  # puna_module(base USES cli)
        puna_module(cli
                    USES text/a LINKS text/b)""",
    "src/base/x.h": "#include <vector>",
    "src/base/os/x.cpp": "#include <unistd.h>",
    "src/text/a/x.h": '#include "base/x.h"',
    "src/text/b/x.h": "",
    "src/cli/x.h": '#include "text/a/x.h"\n#include "base/x.h"\n// #include "text/b/x.h"',
    "bindings/llama/a.h": '#include "b.h"',
    "bindings/llama/a.cpp": '#include "a.h"',
    "bindings/python/puna/__init__.py": "from .a import A",
    "bindings/python/puna/a.py": "from . import b",
    "bindings/python/puna/b.py": "import a",
}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, ""),
        ({"src/base/y.cpp": '\n#include "cli/x.h"'}, "src/base/y.cpp:2: base may not include"),
        ({"src/cli/y.cpp": " # include <text/b/x.h>"}, "cli may not include"),
        ({"src/text/a/y.h": '#include "../b/x.h"'}, "text/a may not include"),
        ({"src/new/x.h": ""}, "in no module"),
        ({"CMakeLists.txt": "puna_module(text/a USES text/b) puna_module(text/b)"}, "earlier row"),
        ({"CMakeLists.txt": "puna_module(cli) puna_module(base USES cli)"}, "later layer"),
        ({"CMakeLists.txt": "puna_module(new)"}, "new top folder"),
        ({"src/base/y.cpp": "#include <sys/mman.h>"}, "y.cpp:1: only src/base/os may include"),
        ({"tools/y.cpp": "#include <csignal>"}, "only src/base/os may include csignal"),
        ({"bindings/llama/b.cpp": '#include "a.h"'}, "llama has a cycle: a -> b -> a"),
        ({"bindings/python/puna/b.py": "def f():\n  from .a import A"}, "cycle: a -> b -> a"),
        ({"bindings/python/puna/b.py": "import puna"}, "cycle: __init__ -> a -> b -> __init__"),
    ],
)
def test_include_check(tmp_path, change, fault):
    write(tmp_path, MODULES | change)
    result = run(sys.executable, ROOT / "scripts/check-includes", tmp_path)
    assert result.returncode == (1 if fault else 0)
    assert fault in result.stderr


def test_run_keeps_streams_and_folder_for_the_program(tmp_path):
    project = tmp_path / "my project"
    shutil.copytree(ROOT / "scripts", project / "scripts")
    write(project, {"build/puna": '#!/bin/sh\necho "$PWD|$1|$2|$(cat)"; exit 3'})
    noisy = '#!/bin/sh\ncat; echo building; exit "${BUILD_STATUS:-0}"'
    write(tmp_path / "bin", {"cmake": noisy, "apt-get": noisy, "sudo": noisy})
    env = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "input": "hi"}

    result = run(project / "scripts/run", "run", "a b", env=env, **options)
    assert (result.returncode, result.stdout) == (3, f"{tmp_path}|run|a b|hi\n")
    assert "building" in result.stderr
    result = run(project / "scripts/run", env=env, **options)
    assert "|run|HuggingFaceTB/SmolLM2-360M-Instruct|" in result.stdout
    write(project, {"build/build.ninja": ""})
    cache = f"CMAKE_GENERATOR:INTERNAL=Ninja\nCMAKE_HOME_DIRECTORY:INTERNAL={project}\n"
    write(project, {"build/CMakeCache.txt": cache})
    result = run(project / "scripts/run", env=env | {"BUILD_STATUS": "1"}, **options)
    assert (result.returncode, result.stdout) == (1, ""), "an old program must not run"


def test_run_defers_cuda_until_there_is_a_driver_or_a_request_or_a_test_run(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    cmake = """#!/bin/sh
        [ $1 = --build ] && exit
        echo "$2 ${3#*=}" >>log
        printf '%s\\n' CMAKE_GENERATOR:INTERNAL=Ninja "CMAKE_HOME_DIRECTORY:INTERNAL=$PWD" \\
            "PUNA_CUDA:STRING=${3#*=}" >build/CMakeCache.txt
        touch build/build.ninja"""
    idle = ["bin/apt-get", "bin/sudo", "bin/ctest", "build/puna", ".venv/bin/python"]
    write(tmp_path, dict.fromkeys(idle, "#!/bin/sh") | {"requirements-test.txt": ""})
    write(tmp_path, {"bin/cmake": cmake, "bin/ldconfig": '#!/bin/sh\necho "$LIBRARIES"'})
    env = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "PUNA_CUDA": ""}

    def configured(script, **variables):
        write(tmp_path, {"log": ""})
        assert run(tmp_path / "scripts" / script, env=env | variables).returncode == 0
        return (tmp_path / "log").read_text().strip()

    assert [configured("run"), configured("run")] == ["release DEFERRED", ""]
    assert [configured("test"), configured("run")] == ["test AUTO", ""]
    assert [configured("run", PUNA_CUDA="OFF"), configured("test")] == ["release OFF", "test OFF"]
    (tmp_path / "build/CMakeCache.txt").unlink()
    assert configured("run") == "release DEFERRED"
    assert configured("run", LIBRARIES="libcuda.so.1 (libc6)") == "release AUTO"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_tidy_checks_the_units_that_include_a_changed_file(tmp_path):
    tool = '#!/bin/bash\necho "${!#}" >>../log\n[[ ! -e ../broken ]]'
    write(tmp_path / "bin", {"clang-tidy": tool})
    project, unit = tmp_path / "project", "build/unity/src/a/all.cpp"
    files = {
        "src/a/a.cpp": '#include "b/b.h"',
        "src/b/b.h": '#include "inner.h"',
        "src/b/b.cpp": "",
    }
    files |= {"src/b/inner.h": "", unit: '#include "src/a/a.cpp"', ".gitignore": "/build/"}
    files["build/compile_commands.json"] = json.dumps([{"file": str(project / unit)}])
    env = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "PUNA_CI_BASE": ""}

    def git(*arguments, **variables):
        command = ["git", "-c", "user.name=t", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        run(*command, *arguments, cwd=project, env=env | variables, check=True)

    def commit(time, changes):
        write(project, changes)
        git("add", "--all")
        git("commit", "-m", "change", GIT_COMMITTER_DATE=f"2020-01-{time}:00:00Z")

    def checked(*options, status=0, **variables):
        write(tmp_path, {"log": ""})
        command = [sys.executable, ROOT / ".ci/tidy.py", *options]
        assert run(*command, cwd=project, env=env | variables).returncode == status
        return (tmp_path / "log").read_text().split()

    run("git", "init", project)
    commit("01T12", files)
    assert checked("--changed") == [unit, "src/b/b.cpp"], "all of the history is of the last day"
    commit("03T00", {"src/b/inner.h": "int inner;"})
    assert (checked("--changed"), checked()) == ([unit], [unit, "src/b/b.cpp"])
    assert checked("--standalone") == ["src/a/a.cpp", "src/b/b.cpp"]
    git("branch", "published")
    git("branch", "--set-upstream-to", "published")
    assert checked("--changed") == [unit], "a fresh clone is level with its upstream"
    commit("03T01", {"src/b/b.cpp": "int b;"})
    assert checked("--changed") == ["src/b/b.cpp"]
    write(project, {"src/new.cpp": "", "../broken": ""})
    assert checked("--changed", status=1, PUNA_CI_BASE="HEAD") == ["src/new.cpp"]
