"""Completion in real shells: what a press of Tab makes of a command line."""

import os
import pty
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "completions"
SET_UP = {
    "bash": f"source /usr/share/bash-completion/bash_completion; source '{SCRIPTS}/puna.bash'",
    "zsh": "fpath=(~/functions $fpath); autoload compinit; compinit -u -D",
}
# What is typed, and the last word after Tab.
CASES = {
    "quan": "quantize",
    "--ver": "--version",
    "run --json-schema-f": "--json-schema-file",
    "run loc": "local model.gguf",
    "run own": "owner/repo:Q8_0",
    "run owner/repo:": "owner/repo:Q8_0",
    "run -t 2 --system 'two words' --raw loc": "local model.gguf",
    "run m loc": "loc",
    "run m --system loc": "loc",
    "run m -f no": "notes.txt",
    "run m --file=no": "--file=notes.txt",
    "run m -ctk q8": "q8_0",
    "run m --reasoning=au": "--reasoning=auto",
    "run m --draft ng": "ngram",
    "run m --chat-template chatm": "chatml",
    "run m -- --ra": "--ra",
    "serve a b loc": "local model.gguf",
    "serve m --cache-dir n": "nest",
    "serve m --jin": "--jin",
    "quantize m no": "notes.txt",
    "rm o": "owner/repo:Q8_0",
    "rm loc": "loc",
}


@pytest.fixture
def home(tmp_path, puna_path):
    snapshot = tmp_path / "hf/hub/models--owner--repo/snapshots" / ("0" * 40)
    for folder in ("bin", "functions", "work/nest", snapshot, snapshot.parents[1] / "refs"):
        (tmp_path / folder).mkdir(parents=True)
    (snapshot / "m-Q8_0.gguf").write_text("GGUF")
    (snapshot.parents[1] / "refs/main").write_text(snapshot.name)
    for name in ("local model.gguf", "notes.txt"):
        (tmp_path / "work" / name).touch()
    (tmp_path / "functions/_puna").symlink_to(SCRIPTS / "puna.zsh")
    # When a line is entered, this notes its last word.
    (tmp_path / "bin/puna").write_text(
        f'#!/bin/bash\n[[ $1 == __complete ]] && exec {shlex.quote(str(puna_path))} "$@"\n'
        'printf "%s\\n" "${@: -1}" >>~/entered\n'
    )
    (tmp_path / "bin/puna").chmod(0o755)
    return tmp_path


def run_shell(home, command, **options):
    environment = {"HOME": home, "HF_HOME": home / "hf", "TERM": "vt100"}
    environment["PATH"] = f"{home}/bin:{os.environ['PATH']}"
    return subprocess.Popen(
        ["timeout", "-sKILL", "120", *command], cwd=home / "work", env=environment, **options
    )


def press_tab(home, shell):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", shell, "--norc" if shell == "bash" else "-f", "-i"]
    lines = [SET_UP[shell], *(f"puna {typed}\t" for typed in CASES), "exit\n"]
    with run_shell(home, command, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        os.write(ours, "\n".join(lines).encode())
        with suppress(OSError):  # which is how a terminal ends
            while os.read(ours, 4096):
                pass
    os.close(ours)
    return (home / "entered").read_text().splitlines()


def ask_fish(home):
    asked = [f"complete -C {shlex.quote('puna ' + typed)}; echo ." for typed in CASES]
    command = ["fish", "--no-config", "-c", "\n".join([f"source '{SCRIPTS}/puna.fish'", *asked])]
    with run_shell(home, command, stdout=subprocess.PIPE, text=True) as fish:
        answers = re.split(r"(?m)^\.\n", fish.stdout.read())[:-1]
    return [
        re.sub(r"\t.*", "", answer).strip() or typed.split()[-1]
        for typed, answer in zip(CASES, answers, strict=True)
    ]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_tab_completes_the_word(home, shell):
    words = ask_fish(home) if shell == "fish" else press_tab(home, shell)
    assert dict(zip(CASES, [word.removesuffix("/") for word in words], strict=True)) == CASES


def test_the_offers_are_what_the_help_lists(puna):
    def offers(*words):
        return {line.split("\t")[0] for line in puna("__complete", *words).stdout.splitlines()[1:]}

    commands = set(re.findall(r"(?m)^  ([a-z]+)  ", puna("--help").stdout))
    assert {"run", "selftest"} < commands == offers("")
    for command in commands:
        spellings = re.findall(r"(?m)^ {2,10}(-\S+(?: +--\S+)*)", puna(command, "--help").stdout)
        assert offers(command, "-") == set(re.findall(r"-[\w-]+", " ".join(spellings))), command
