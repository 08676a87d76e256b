"""Runs the programs under test: to their end, as servers, or as Python workers."""

import json
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from pathlib import Path
from typing import IO, Any

ROOT = Path(__file__).resolve().parents[2]
NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))

Command = Sequence[object]
Variables = Mapping[str, str]


class Failure(Exception):
    pass


@dataclass
class Process:
    popen: subprocess.Popen[bytes]
    name: str
    log: IO[bytes]  # its standard error

    def read_log(self) -> str:
        self.log.seek(0)
        return self.log.read().decode(errors="replace")

    def failure(self) -> Failure:
        status = self.popen.wait()
        last_lines = " / ".join(self.read_log().splitlines()[-2:])
        return Failure(f"{self.name} ended with status {status}: {last_lines}")


@contextmanager
def started(command: Command, env: Variables | None = None, **streams: Any) -> Iterator[Process]:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **streams}
        try:
            popen = subprocess.Popen(words, env={**os.environ, **(env or {})}, **streams)
        except OSError as error:
            raise Failure(f"cannot run {words[0]}: {error.strerror}") from error
        with popen:
            try:
                yield Process(popen, shlex.join(words)[:200], log)
            finally:
                popen.kill()


@dataclass
class Result:
    stdout: str
    stderr: str
    seconds: float
    peak_bytes: int  # of resident memory


def run(command: Command, env: Variables | None = None) -> Result:
    start = time.perf_counter()
    with started(command, env, stdout=subprocess.PIPE) as process:
        assert process.popen.stdout
        output = process.popen.stdout.read()
        _, status, usage = os.wait4(process.popen.pid, 0)
        seconds = time.perf_counter() - start
        process.popen.returncode = os.waitstatus_to_exitcode(status)
        if process.popen.returncode != 0:
            raise process.failure()
        text = output.decode(errors="replace")
        return Result(text, process.read_log(), seconds, usage.ru_maxrss * 1024)


@dataclass
class Server:
    """A running server that speaks llama-server's API."""

    url: str

    def open(self, route: str, body: object) -> HTTPResponse:
        request = urllib.request.Request(
            self.url + route, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        response: HTTPResponse = NO_PROXY.open(request)
        return response

    def post(self, route: str, body: object) -> Any:
        with self.open(route, body) as response:
            return json.load(response)


@contextmanager
def serving(command: Command) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with started([*command, "--port", port]) as process:
        while True:
            if process.popen.poll() is not None:
                raise process.failure()
            try:
                NO_PROXY.open(url + "/health").close()
                break
            except OSError:
                time.sleep(0.01)
        yield Server(url)


@dataclass
class Worker:
    """An object of a class in workers/, which lives in another Python process."""

    process: Process

    def call(self, method: str, /, **arguments: object) -> Any:
        popen = self.process.popen
        assert popen.stdin and popen.stdout
        popen.send_signal(signal.SIGCONT)
        popen.stdin.write(json.dumps([method, arguments], default=str).encode() + b"\n")
        if not (line := popen.stdout.readline()):
            raise self.process.failure()
        # An idle engine's threads may spin, which would slow whoever is timed next.
        popen.send_signal(signal.SIGSTOP)
        return json.loads(line)


@contextmanager
def working(python: str, name: str, env: Variables, /, **settings: object) -> Iterator[Worker]:
    """`name` is MODULE.CLASS, and `settings` go to the class's constructor."""
    env = {**env, "PYTHONPATH": f"{ROOT / 'scripts'}:{ROOT / 'bindings' / 'python'}"}
    command = [python, "-m", "benchmarks.workers", name]
    with started(command, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        worker = Worker(process)
        worker.call("__init__", **settings)
        yield worker
