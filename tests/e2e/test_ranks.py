"""Several ranks under mpirun, on this host, against one process."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
import tiny_adapters
from serving import LETTERS, Server, chat_model, together, wait_until
from tiny_models import tiny_folder, tiny_model

MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader"),  # shared memory, and no search
]
IDS = [(7 * i) % 40 for i in range(100)]
ENDLESS = {"prompt": "abc", "max_tokens": 30000, "stream": True} | LETTERS


def words(*commands, options=()):
    """An mpirun that gives each rank its own command."""
    each = [word for command in commands for word in (":", "-np", 1, *command)]
    return [str(word) for word in (*MPIRUN, *options, *each[1:])]


def mpirun(*commands, options=(), check=True, input=""):
    done = subprocess.run(
        words(*commands, options=options), input=input, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode == 0) == check, done.stderr
    return done


def the_error(*commands):
    (line,) = re.findall(r"(?m)^puna: .*", mpirun(*commands, check=False).stderr)
    return line


def process_of(server, rank):
    def is_rank(pid):
        variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        return f"OMPI_COMM_WORLD_RANK={rank}".encode() in variables

    tasks = Path(f"/proc/{server.process.pid}/task")
    children = " ".join(path.read_text() for path in tasks.glob("*/children"))
    return next(int(pid) for pid in children.split() if is_rank(pid))


def stop(server):
    os.kill(process_of(server, 0), signal.SIGTERM)
    assert server.process.wait(60) == 0, server.log()


@pytest.fixture
def serve_on_ranks(puna_path, tmp_path):
    started = []

    def start(ranks, *arguments):
        command = words(*[[puna_path, "serve", *arguments, "--port", 0, "-t", 1]] * ranks)
        started.append(Server(command, tmp_path / f"log{len(started)}", stdin=subprocess.DEVNULL))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def writing(puna_path, tmp_path):
    def command(model, *options):
        ids = ",".join(map(str, IDS))
        return [puna_path, "logits", model, "--ids", ids, "-o", tmp_path / "out.npy", *options]

    return command


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("name", ["gemma3", "lfm2moe.gguf", "qwen35.gguf", "gemma4"])
def test_logits_have_the_bits_of_one_process(logits, writing, tmp_path, name, ranks):
    model = tiny_model(tmp_path, name)
    done = mpirun(*[writing(model, "-b", 17)] * ranks)
    assert np.load(tmp_path / "out.npy").tobytes() == logits(model, IDS).tobytes()
    assert len(re.findall(r"(?m)^Rank \d on \S+: layer", done.stderr)) == ranks, done.stderr


def test_adapters_apply_on_every_rank(logits, writing, tmp_path):
    case = tiny_adapters.CASES[0]
    model = tiny_model(tmp_path / "model", tiny_adapters.fixture(case)["model"])
    options = ("--lora", tiny_adapters.tiny_adapter(tmp_path / "lora", case))
    mpirun(*[writing(model, *options)] * 2)
    assert np.load(tmp_path / "out.npy").tobytes() == logits(model, IDS, *options).tobytes()
    assert "options or adapters differ" in the_error(writing(model, *options), writing(model))


def test_layers_go_by_memory_or_by_split(writing, smol_135m):
    def layers(*options):
        said = mpirun(*[writing(smol_135m, "--rows", 1, *own) for own in options]).stderr
        return re.findall(r"layers (\d+) to (\d+)", said)

    # Rank 0's share of 269 MB is 98, which is the head's 57 and nearly six layers of 7.
    assert layers(["--memory", "457M"], ["--memory", "800M"]) == [("0", "5"), ("6", "29")]
    assert layers(["--split", "25,5"], []) == [("0", "24"), ("25", "29")]


def test_mistakes_are_told_once_and_name_the_rank(puna_path, refused, writing, tmp_path):
    model, other = (tiny_folder(tmp_path / name, "llama3") for name in ("model", "other"))
    weights = other / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\1")
    same = writing(model)
    assert re.search(
        rf"files differ.*: rank 2 on \S+ has {other}, while rank 0 on \S+ has {model}$",
        the_error(same, same, writing(other)),
    )
    assert re.search(r"rank 1 on \S+: .*absent", the_error(same, writing(tmp_path / "absent")))
    assert re.search(r"rank 1 on .*--memory", the_error(same, writing(model, "--memory", "1M")))
    for option, value in (("-c", 200), ("-b", 7), ("--split", "1,0")):
        assert f"has {option} {value}, but rank 0" in the_error(same, writing(model, option, value))
    assert "each of the 2 ranks" in the_error(*[writing(model, "--split", "1,1,1")] * 2)
    assert "`puna inspect` does not run on" in the_error(*[[puna_path, "inspect", model]] * 2)
    assert "mpirun" in refused(*writing(model, "--split", "1,1")[1:], status=2)


def test_without_the_plug_in_it_refuses(puna_path, writing, tmp_path):
    command = [
        shutil.copy(puna_path, tmp_path),
        *writing(tiny_folder(tmp_path / "model", "llama3"))[1:],
    ]
    assert "built without MPI" in mpirun(command, command, check=False).stderr
    assert not (tmp_path / "out.npy").exists()


def test_the_program_does_not_link_mpi(puna_path):
    assert "mpi" not in subprocess.check_output(["ldd", puna_path], text=True)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="binding changes nothing")
def test_only_a_binding_that_was_asked_for_stays_and_it_is_announced(writing, tmp_path):
    command = writing(tiny_folder(tmp_path / "model", "llama3"))
    assert "bound" not in mpirun(command, command).stderr
    said = mpirun(command, command, options=["--bind-to", "hwthread"]).stderr
    assert said.count("1 thread; it is bound to some of the CPUs") == 2


def test_run_takes_piped_input_and_chats_with_a_terminal(puna, puna_path, tiny_chat):
    options = ("-n", 30, "--seed", 1, "--logit-bias", "97+100", "--logit-bias", "98+100")
    command = [puna_path, "run", tiny_chat, *options]
    expected = puna(*command[1:], input="Hello").stdout
    drafting = [*command, "--draft", tiny_chat, "--spec-draft-n-min", 3]
    done = mpirun(drafting, drafting, input="Hello")
    assert (done.stdout, "draft tokens accepted" in done.stderr) == (expected, True)

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"Hello\n/exit\n")
    in_front = ["setsid", "--ctty", "--wait", *words(command, command)]
    done = subprocess.run(in_front, stdin=terminal, capture_output=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert done.stdout.decode() == expected, done.stderr
    assert b"> " in done.stderr and b"Ctrl-C stops" not in done.stderr


def test_batch_and_bench_run(puna, puna_path, tiny_chat, tmp_path):
    lines = [{"prompt": "abc" * i, "max_tokens": 20, "seed": i} | LETTERS for i in range(1, 9)]
    requests = tmp_path / "requests"
    requests.write_text("\n".join(map(json.dumps, lines)))

    def choices(name):
        results = map(json.loads, (tmp_path / name).read_text().splitlines())
        return [result["response"]["body"]["choices"] for result in results]

    puna("batch", tiny_chat, "-f", requests, "-o", tmp_path / "one")
    mpirun(*[[puna_path, "batch", tiny_chat, "-f", requests, "-o", tmp_path / "two"]] * 2)
    assert choices("two") == choices("one")

    sizes = ("-p", 20, "-n", 5, "--parallel", "1,3", "-b", "8,16", "-r", 1, "--json")
    rows = json.loads(mpirun(*[[puna_path, "bench", tiny_chat, *sizes]] * 2).stdout)
    assert [row["avg_ts"] > 0 for row in rows] == [True] * 8
    timing = [puna_path, "bench", tiny_chat, "-p", 1, "-n", 0, "-r", 1, "-t"]
    said = mpirun([*timing, 1], [*timing, 2]).stderr
    assert re.findall(r"(\d) thread", said) == ["1", "2"]


def test_a_server_reuses_prefixes_guesses_and_restarts_from_disk(serve, serve_on_ranks, tmp_path):
    def ask(server, seed):
        body = {"prompt": "abcab" * 40, "max_tokens": 40, "seed": seed, "logprobs": 3}
        biases = {"logit_bias": {"97": 100, "98": 100}}
        return server.post("/v1/completions", body | biases)

    def replies(server):
        answers = [ask(server, 0), *together(lambda seed: ask(server, seed), range(1, 6))]
        cached = [answer["usage"]["prompt_tokens_details"]["cached_tokens"] for answer in answers]
        return [answer["choices"] for answer in answers], [count >= 192 for count in cached]

    model = chat_model(tmp_path / "model", "qwen35")
    expected, _ = replies(serve(model))
    options = (model, "--cache-dir", tmp_path / "cache", "--spec-draft-n-min", 3)
    first = serve_on_ranks(3, *options)
    assert replies(first) == (expected, [False] + [True] * 5)
    right = first.metric("spec_decode_num_accepted_tokens_total")
    assert 0 < right < first.metric("spec_decode_num_draft_tokens_total")
    first.post("/api/generate", {"model": "model", "keep_alive": 0, "stream": False})
    assert replies(first) == (expected, [True] * 6)
    assert first.log().count("Loaded") == 2
    stop(first)
    second = serve_on_ranks(2, *options)
    assert replies(second) == (expected, [True] * 6)
    stop(second)


def test_a_server_embeds(serve, serve_on_ranks, tiny_chat):
    options, body = (tiny_chat, "--pooling", "mean"), {"input": ["abc" * 60, "b", "hello"]}
    expected = serve(*options).post("/v1/embeddings", body)["data"]
    server = serve_on_ranks(2, *options)
    assert server.post("/v1/embeddings", body)["data"] == expected
    stop(server)


def test_idle_ranks_sleep(serve_on_ranks, tiny_chat):
    def busy_seconds(pid):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    server = serve_on_ranks(2, tiny_chat)
    server.chat(max_tokens=5)
    ranks = [process_of(server, rank) for rank in (0, 1)]
    before = sum(map(busy_seconds, ranks))
    time.sleep(2)
    assert sum(map(busy_seconds, ranks)) - before < 0.2
    stop(server)


@pytest.mark.parametrize(
    ("fate", "message"),
    [
        (signal.SIGKILL, "rank 1 .* exited on signal 9"),
        (signal.SIGSTOP, "rank 1 has given no sign"),
    ],
)
def test_a_lost_rank_ends_the_job_and_its_replies(serve_on_ranks, tiny_chat, fate, message):
    server = serve_on_ranks(3, tiny_chat)
    with server.http.stream("POST", "/v1/completions", json=ENDLESS, timeout=30) as response:
        lines = response.iter_lines()
        next(lines)
        os.kill(process_of(server, 1), fate)
        with pytest.raises(httpx.RemoteProtocolError):
            list(lines)
    assert server.process.wait(30) != 0
    wait_until(lambda: re.search(message, server.log()), 1)
