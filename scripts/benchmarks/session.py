"""What every section needs: the options, the report, model files, and processes that stay up."""

import argparse
import json
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from .processes import ROOT, Worker, run, working
from .report import Report

T = TypeVar("T")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLOAT_TYPES = ("F32", "F16", "BF16")


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def made_once(path: Path, make: Callable[[Path], object]) -> Path:
    """A file or folder gets its name only once it is complete."""
    if not path.exists():
        progress(f"making {path}")
        partial = path.with_name(f"partial-{path.name}")
        rmtree(partial, ignore_errors=True)
        make(partial)
        partial.rename(path)
    return path


def in_page_cache(path: Path) -> Path:
    """Reads a file, so that the first engine to open it does not wait for the disk."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass
    return path


def short_name(hub_name: str) -> str:
    return hub_name.split("/")[-1].removesuffix("-Instruct")


class Session:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.threads: int = options.threads
        self.rounds: int = options.rounds
        self.folder: Path = options.models
        self.puna: Path = options.build / "puna"
        self.report = Report()
        self._running = ExitStack()

    def wanted(self, model: str, tests: list[str]) -> list[str]:
        return [test for test in tests if re.search(self.options.only, f"{model} {test}")]

    def missing(self, what: str) -> None:
        if what not in self.report.gaps:
            progress(f"not measured: {what}")
            self.report.gaps.append(what)

    def recall(self) -> dict[str, Any]:
        """The peers' figures from earlier runs."""
        path = self.folder / "peers.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def remember(self, figures: dict[str, Any]) -> None:
        text = json.dumps(self.recall() | figures, indent=1)
        (self.folder / "peers.json").write_text(text)

    def on_demand(self, start: Callable[[], AbstractContextManager[T]]) -> Callable[[], T]:
        """A server or worker that starts at its first use, and stays until `stop`."""
        return cache(lambda: self._running.enter_context(start()))

    def stop(self) -> None:
        self._running.close()

    def worker(self, name: str, /, python: str = "", **settings: Any) -> Callable[[], Worker]:
        env = {"PUNA_LIBRARY_DIR": str(self.options.build)}
        return self.on_demand(lambda: working(python or self.options.python, name, env, **settings))

    def real_model(self, hub_name: str, kind: str) -> Path:
        """llama-quantize makes the quantized files, as it made those that users download."""

        def make(path: Path) -> None:
            if kind in FLOAT_TYPES or not self.options.llama_cpp:
                run([self.puna, "quantize", hub_name, path, "--type", kind, "--fast"])
            else:
                source = self.real_model(hub_name, "BF16")
                run([self.options.llama_cpp / "llama-quantize", source, path, kind])

        path = self.folder / f"{short_name(hub_name).lower()}-{kind}.gguf"
        return in_page_cache(made_once(path, make))

    def random_model(self, shape: str, kind: str, output_kind: str = "") -> Path:
        command = [self.options.build / "random-model", shape, kind]
        name = "-".join(filter(None, [shape, "random", kind, output_kind]))
        path = self.folder / f"{name}.gguf"
        return in_page_cache(made_once(path, lambda new: run([*command, new, output_kind or kind])))

    def text(self) -> str:
        """--text, or else a copy of 1 MB of the project's docs and sources."""

        def make(path: Path) -> None:
            files = [*sorted(ROOT.glob("docs/*/*.md")), *sorted(ROOT.glob("src/**/*.cpp"))]
            texts = (file.read_text(encoding="utf-8") for file in files)
            path.write_text("\n".join(texts)[:1_000_000], encoding="utf-8")

        path: Path = self.options.text or made_once(self.folder / "text.txt", make)
        return path.read_text(encoding="utf-8-sig")

    def scratch_file(self, text: str = "", suffix: str = ".txt") -> Path:
        """A file that stays until `stop`."""
        path = Path(self._running.enter_context(TemporaryDirectory())) / f"scratch{suffix}"
        path.write_text(text, encoding="utf-8")
        return path
