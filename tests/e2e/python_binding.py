"""The Python package, from its source, over the libraries beside the program under test."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "bindings" / "python"
os.environ["PUNA_LIBRARY_DIR"] = str(
    Path(os.environ.get("PUNA_BINARY", ROOT / "build/puna")).parent
)
sys.path.insert(0, str(SOURCE))

import puna  # noqa: E402

__all__ = ["ROOT", "puna", "run_script"]


def run_script(script, *arguments, status=0):
    """In a process of its own, which must write nothing to stderr. Gives what it prints."""
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(SOURCE), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (status, ""), done.stderr
    return done.stdout
