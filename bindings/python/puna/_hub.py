"""Names on the Hugging Face hub. libpuna-hub, and so libcurl, is loaded only for one."""

import os
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p
from functools import cache
from pathlib import Path

from ._library import Buffer, checked, open_library
from ._structs import HubOptions
from ._system import log_line
from ._values import StrPath, c_path
from ._worker import Progress, Worker, progress_callback


@cache
def _resolver() -> Callable[..., int]:
    hub = open_library("libpuna-hub.so.1")
    arguments = (c_char_p, POINTER(HubOptions), POINTER(Buffer))
    return checked(hub.puna_hub_resolve, hub.puna_hub_last_error, *arguments)


class _ProgressLine:
    def __init__(self) -> None:
        self._shown = ""

    def show(self, stage: str, fraction: float) -> None:
        self.write(f"{''.join(filter(str.isprintable, stage))[-70:]} {fraction:.0%}")

    def write(self, line: str) -> None:
        if line != self._shown:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        self._shown = line


def resolve(
    name: StrPath,
    *,
    tokenizer_only: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Path:
    """The local path of `owner/repo[:TYPE]`, which is downloaded if the cache lacks it.

    A Path, or a text that names a file or folder, comes back as it is.
    """
    encoded = c_path(name, "the model's name")
    if not isinstance(name, str) or os.path.exists(name):
        return Path(os.fsdecode(encoded))
    line = _ProgressLine()
    if progress is None and sys.stderr and sys.stderr.isatty():
        progress = line.show
    options = HubOptions(
        tokenizer_only=tokenizer_only,
        threads=threads,
        progress=progress_callback(progress),
        log=log_line,
    )
    path = Buffer()
    try:
        # A stalled download calls nothing back, and can be resumed, so exit need not wait for it.
        Worker(lambda: _resolver()(encoded, options, path), exit_timeout=1).call()
    finally:
        line.write("")
    return Path(os.fsdecode(path.read()))
