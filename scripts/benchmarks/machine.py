"""What Linux tells of this machine."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path


def cpu_info(key: str) -> str:
    found = re.search(rf"(?m)^{key}\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else ""


def machine() -> str:
    name, family = cpu_info("model name") or platform.machine(), cpu_info("cpu family")
    return f"{name}, family {family}" if family else name


def _user_ticks(pid: str) -> int:
    """The user time of a process and all its descendants, running or ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for file in lists for child in file.read_text().split()]
        return int(fields[11]) + int(fields[13]) + sum(map(_user_ticks, children))
    return 0


def others_cpu_seconds() -> float:
    """A clock of the user time of all programs but ours."""
    user, nice = Path("/proc/stat").read_text().split()[1:3]
    return (int(user) + int(nice) - _user_ticks("self")) / os.sysconf("SC_CLK_TCK")
