"""The server, through llama-server's API."""

import json
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median

from ..peers import LLAMA_CPP, PEERS, Peer, installed
from ..processes import Command, Failure, Server, serving
from ..report import figure
from ..rounds import Contender, compare_with_first, one_by_one, race
from ..session import Session, short_name

CLIENTS = 8
PROMPTS = random.Random(0)  # no two prompts are alike, so none is found in a prefix cache
NO_CUT = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
SAMPLING: dict[str, dict[str, float]] = {
    "greedy": {"temperature": 0},
    "the defaults": {},
    "top-p without top-k": NO_CUT | {"top_p": 0.9},
    "temperature alone": NO_CUT,
    "greedy with 5 logprobs": {"temperature": 0, "n_probs": 5},
}


def puna_serve(session: Session, file: Path, speculates: bool = False) -> Command:
    drafter = [] if speculates else ["--draft", "none"]
    return [session.puna, "serve", file, "-t", session.threads, *drafter]


def llama_servers(session: Session, file: Path, peers: list[Peer]) -> dict[str, Command]:
    return {
        peer.label: [program, "-m", file, "-t", session.threads, "--no-warmup", *peer.switches]
        for peer, program in installed(session, peers, "llama-server")
    }


def token_times(server: Server, prompt: int, reply: int, **settings: object) -> Iterator[float]:
    """Streams the reply to a prompt of random tokens."""
    ids = PROMPTS.choices(range(100, 20000), k=prompt)
    body = {"prompt": ids, "n_predict": reply, "ignore_eos": True, "stream": True, "seed": ids[0]}
    with server.open("/completion", body | settings) as response:
        for line in response:
            if line.startswith(b"data: "):
                event = json.loads(line[6:])
                if not event.get("stop"):
                    yield time.perf_counter()
                elif event["tokens_predicted"] == reply:
                    return
    raise Failure(f"a reply ended before its {reply} tokens")


def _throughput(server: Server, prompt: int, reply: int, **settings: object) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(
            pool.map(list, [token_times(server, prompt, reply, **settings) for _ in range(CLIENTS)])
        )
    return CLIENTS * reply / (time.perf_counter() - start)


def _warm_server(session: Session, command: Command) -> Callable[[], Server]:
    @contextmanager
    def start() -> Iterator[Server]:
        with serving(command) as running:
            _throughput(running, 1, 2)
            yield running

    return session.on_demand(start)


def _latency(server: Server, prompt: int) -> dict[str, str]:
    """How long a running stream waits while a long prompt is in prefill."""
    stream = token_times(server, 16, 3000)
    usual = median(b - a for a, b in pairwise(next(stream) for _ in range(20)))
    with ThreadPoolExecutor(1) as pool:
        times = [next(stream)]
        arrival = pool.submit(list, token_times(server, prompt, 1))
        while not arrival.done():
            times.append(next(stream))
        arrival.result()
    longest = max(b - a for a, b in pairwise(times))
    return {
        "prompt": f"{prompt:,}",
        "its prefill, s": figure([times[-1] - times[0]]),
        "another stream's usual step, ms": figure([1000 * usual]),
        "its longest wait, ms": figure([1000 * longest]),
        "in steps": f"{longest / usual:.1f}",
    }


def server(session: Session) -> None:
    """8 clients that each send 32 tokens and stream 64, in tokens/s; latency during prefill"""
    file = session.real_model(session.options.model, "Q4_K_M")
    label = f"{short_name(session.options.model)} Q4_K_M"

    def contender(name: str, command: Command) -> Contender:
        running = _warm_server(session, command)
        return one_by_one(name, lambda _: _throughput(running(), 32, 64))

    if tests := session.wanted(label, [f"{CLIENTS} clients"]):
        slots = ["-np", CLIENTS, "-c", 256 * CLIENTS]
        commands = llama_servers(session, file, PEERS)
        peers = [contender(name, [*command, *slots]) for name, command in commands.items()]
        race(session, label, tests, contender("Puna", puna_serve(session, file)), peers)
    if session.wanted(label, ["latency"]):
        with serving(puna_serve(session, file)) as running:
            session.report.row(_latency(running, 2048))


def sampling(session: Session) -> None:
    """8 streams with a vocabulary of 248,320, as a share of greedy's speed"""
    file = session.random_model("qwen35-0.8b", "Q4_0", "Q6_K")
    running = _warm_server(session, puna_serve(session, file))

    def contender(name: str) -> Contender:
        return one_by_one(name, lambda _: _throughput(running(), 1, 24, **SAMPLING[name]))

    contenders = [contender(name) for name in SAMPLING]
    compare_with_first(session, "qwen35-0.8b Q4_0", [f"{CLIENTS} streams"], contenders, "tokens/s")


def load(session: Session) -> None:
    """seconds from a server's launch to its first token, with the file in the page cache"""

    def contender(name: str, command: Command) -> Contender:
        def launches_per_second(_: str) -> float:
            start = time.perf_counter()
            with serving([*command, "-c", 2048]) as running:
                list(token_times(running, 16, 1))
                return 1 / (time.perf_counter() - start)

        return one_by_one(name, launches_per_second)

    def seconds(rates: list[float]) -> str:
        return figure([1 / rate for rate in rates])

    for kind in ["Q4_K_M", "BF16"]:
        label = f"{short_name(session.options.model)} {kind}"
        if tests := session.wanted(label, ["first token"]):
            file = session.real_model(session.options.model, kind)
            commands = llama_servers(session, file, [*PEERS, LLAMA_CPP.also("--no-repack")])
            peers = [contender(*each) for each in commands.items()]
            ours = contender("Puna", puna_serve(session, file, speculates=True))
            race(session, label, tests, ours, peers, show=seconds)
