"""The library as a whole: its version, its view of the machine, and its log."""

import logging
from dataclasses import dataclass, fields

from ._library import Buffer, lib
from ._structs import LogCallback

_logger = logging.getLogger("puna")


def _log(_: object, level: int, line: bytes) -> None:
    _logger.log(logging.WARNING if level else logging.INFO, "%s", line.decode(errors="replace"))


log_line = LogCallback(_log)
lib.puna_set_log(log_line, None)


@dataclass(frozen=True)
class SystemInfo:
    version: str
    isa: str
    isas: list[str]
    devices: list[str]
    threads: int
    memory: int


def version() -> str:
    return str(lib.puna_version(), "ascii")


def system_info() -> SystemInfo:
    """The instruction sets, and the threads and bytes that this process may use."""
    lib.puna_system_info(text := Buffer())
    info = text.json()
    return SystemInfo(*(info[field.name] for field in fields(SystemInfo)))
