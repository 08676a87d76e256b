"""Starts a server that speaks llama-server's API."""

import shlex
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def running(command: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    words = [*shlex.split(command), "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    OPENER.open(url + "/health").close()
                    break
                except OSError:
                    time.sleep(0.1)
            yield url
        finally:
            server.kill()
