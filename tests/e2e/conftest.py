import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
collect_ignore = [] if "PUNA_ARM_BITS" in os.environ else ["test_arm.py"]  # .ci/arm sets it

# Tests expect the CPU's bits. test_gpu.py emulates GPUs.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

# Tests send Ctrl-C, which the children of a background job would otherwise ignore.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def puna_path():
    return Path(os.environ.get("PUNA_BINARY", ROOT / "build" / "puna"))


def runner(puna_path):
    def run(*arguments, check=True, input=None, env=None):
        done = subprocess.run(
            [puna_path, *map(str, arguments)],
            input=input.encode() if isinstance(input, str) else input or b"",
            env=os.environ | (env or {}),
            capture_output=True,
            timeout=600,
            check=False,
        )
        # Decoded here, since text mode would rewrite line ends.
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def puna(puna_path):
    return runner(puna_path)


@pytest.fixture(scope="session")
def refused(puna):
    """Runs a command that must fail as promised, and returns its message."""

    def run(*arguments, status=1, **options):
        done = puna(*arguments, check=False, **options)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        assert 1 <= len(done.stderr.splitlines()) <= 2, done.stderr
        return done.stderr

    return run


@pytest.fixture(scope="session")
def logits(puna, tmp_path_factory):
    import numpy as np

    def run(model, ids, *options, env=None):
        output = tmp_path_factory.mktemp("logits") / "out.npy"
        puna("logits", model, "--ids", ",".join(map(str, ids)), "-o", output, *options, env=env)
        values = np.load(output)
        output.unlink()
        return values

    return run


@pytest.fixture(scope="session")
def smol_135m(puna):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    described = puna("inspect", name).stdout
    return Path(described.splitlines()[0].removeprefix("path").strip())


@pytest.fixture(scope="session")
def isas(puna):
    checked = {line.split()[0] for line in puna("selftest").stdout.splitlines()[:-1]}
    return ["scalar", *sorted(checked)]


@pytest.fixture(scope="session")
def random_model(puna_path, tmp_path_factory):
    def write(type_name, shape="tiny"):
        path = tmp_path_factory.mktemp("random") / "model.gguf"
        subprocess.run([puna_path.with_name("random-model"), shape, type_name, path], check=True)
        return path

    return write


def servers(puna_path, tmp_path_factory):
    from serving import Server

    started = []

    def start(*arguments, **popen):
        command = [puna_path, "serve", *arguments, "--port", 0]
        started.append(Server(command, tmp_path_factory.mktemp("serve") / "log", **popen))
        return started[-1]

    yield start
    running = [server for server in started if server.process.returncode is None]
    assert [server.log() for server in running if server.stop() != 0] == []


@pytest.fixture
def serve(puna_path, tmp_path_factory):
    """Starts `puna serve` with these arguments. It must end well, unless the test ends it."""
    yield from servers(puna_path, tmp_path_factory)


@pytest.fixture(scope="session")
def serve_for_all(puna_path, tmp_path_factory):
    yield from servers(puna_path, tmp_path_factory)


@pytest.fixture(scope="session")
def smol_server(serve_for_all, smol_135m):
    return serve_for_all(smol_135m, "--alias", "smol")


@pytest.fixture(scope="session")
def tiny_chat(tmp_path_factory):
    from serving import chat_model

    return chat_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def tiny_server(serve_for_all, tiny_chat):
    return serve_for_all(tiny_chat)
