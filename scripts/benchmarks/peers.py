"""llama.cpp and its fork, with the settings that are worth a trial."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from .machine import cpu_info
from .processes import Variables
from .session import Session


@dataclass(frozen=True)
class Peer:
    label: str
    option: str  # the option of scripts/benchmark that gives its folder
    switches: tuple[str, ...] = ()
    env: Variables = field(default_factory=dict)

    def also(self, switch: str) -> "Peer":
        return replace(self, label=f"{self.label} {switch}", switches=(*self.switches, switch))


LLAMA_CPP = Peer("llama.cpp", "llama-cpp")
IK = Peer("ik", "ik")
# OpenBLAS 0.3.21 does not know Zen 5, and would use its AVX2 kernels there.
OPENBLAS_KERNELS = {"OPENBLAS_CORETYPE": "SkylakeX"} if "avx512vl" in cpu_info("flags") else {}
OPENBLAS = Peer("llama.cpp with OpenBLAS", "openblas", env=OPENBLAS_KERNELS)
# ik's -thp applies only to a mapped file, and -rtr (run-time repacking) maps none.
PEERS = [LLAMA_CPP, IK, IK.also("-rtr")]


def installed(session: Session, peers: list[Peer], program: str) -> Iterator[tuple[Peer, Path]]:
    """The peers that have this program, each with its path. The report names the others."""
    for peer in peers:
        folder = getattr(session.options, peer.option.replace("-", "_"))
        if not folder:
            session.missing(f"{peer.label}: give --{peer.option}")
        elif not (folder / program).exists():
            session.missing(f"{peer.label}: there is no {folder / program}")
        else:
            yield peer, folder / program
