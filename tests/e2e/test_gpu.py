"""The program with emulated GPUs, and the real one with none."""

import json
import subprocess
from functools import partial

import gguf
import numpy as np
import pytest
from conftest import ROOT, runner, servers
from serving import HI, LETTERS, chat_model, together
from test_ranks import mpirun
from tiny_adapters import CASES, fixture, tiny_adapter
from tiny_models import log_probability_error, tiny_folder

GIGABYTE = "1000000000"
IDS = range(3, 73)
REQUEST = LETTERS | {"max_tokens": 12, "temperature": 0, "logprobs": True}


@pytest.fixture(scope="module")
def emulated_path(puna_path):
    return puna_path.parent / "tests/unit/puna-emulated"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def one_gpu(monkeypatch, cache):
    monkeypatch.setenv("PUNA_EMULATED_GPUS", GIGABYTE)
    monkeypatch.setenv("PUNA_CACHE", str(cache))


@pytest.fixture
def gpu(emulated_path):
    return runner(emulated_path)


@pytest.fixture
def gpu_logits(gpu, tmp_path):
    def run(model, ids, *options, env=None):
        listed = ",".join(map(str, ids))
        gpu("logits", model, "--ids", listed, "-o", tmp_path / "out.npy", *options, env=env)
        return np.load(tmp_path / "out.npy")

    return run


@pytest.fixture
def gpu_serve(emulated_path, tmp_path_factory):
    yield from servers(emulated_path, tmp_path_factory)


@pytest.fixture(scope="module")
def quantized(random_model):
    return random_model("Q4_K_M")


def distance(ours, expected):
    return np.abs(ours - expected).max() / np.abs(expected).max()


def parts_of(gpu, model, *options, env=None):
    return json.loads(gpu("inspect", model, "--json", *options, env=env).stdout)["placement"]


@pytest.mark.parametrize("option", [["--device", "cuda"], ["-ngl", 99], ["-ts", "1,1"]])
def test_a_gpu_that_is_not_there_is_an_error_before_any_download(refused, option):
    assert "a GPU was asked for, but" in refused("run", "owner/repo", "hi", *option)


def test_without_a_gpu_the_cpu_is_used_with_no_remark(puna, refused, tiny_chat):
    for options in [[], ["-ngl", 0], ["-ngl", "auto"], ["--device", "none"], ["--cpu-moe"]]:
        assert "cuda" not in puna("run", tiny_chat, "Hi", "-n", 1, *options).stderr.lower()
    assert "a GPU was asked for" in refused("selftest", "--device", "cuda")
    assert "'vulkan0'" in refused("run", "m", "--device", "vulkan0", status=2)
    assert "leave out one" in refused("run", "m", "--device", "cpu", "-ngl", 5)
    assert "leave out one" in refused("run", "m", "--device", "cuda:7", "-ngl", 0)


def test_the_program_links_no_driver(puna_path):
    assert "cuda" not in subprocess.check_output(["ldd", puna_path], text=True)


def test_a_gpu_is_used_and_announced_as_inspect_predicts(gpu, tiny_chat):
    said = gpu("run", tiny_chat, "Hi", "-n", 3).stderr.splitlines()[0]
    assert said.startswith("cuda:0 (Emulated GPU) has all layers")
    assert gpu("inspect", tiny_chat).stderr.splitlines() == [said]
    assert "cuda" not in gpu("run", tiny_chat, "Hi", "-n", 3, "--device", "cpu").stderr


def test_a_real_model_is_near_the_cpu(gpu_logits, logits, smol_135m):
    ids = [504, 3575, 282, 4649, 314, 7042, 30]
    floats = logits(smol_135m, ids, env={"PUNA_ACTIVATIONS": "f32"})
    assert distance(gpu_logits(smol_135m, ids), floats) < 0.005


@pytest.mark.parametrize("cache_type", ["f16", "q4_0"])
def test_bits_do_not_depend_on_the_batch_or_the_gpus(gpu_logits, quantized, cache_type):
    options = (quantized, IDS, "-ctk", cache_type, "-ctv", cache_type)
    whole = gpu_logits(*options)
    assert np.array_equal(gpu_logits(*options, "-b", 8), whole)
    two = {"PUNA_EMULATED_GPUS": f"{GIGABYTE} {GIGABYTE}", "PUNA_EMULATED_MULTIPROCESSORS": "132"}
    assert np.array_equal(gpu_logits(*options, "-b", 33, "--device", "cuda", env=two), whole)


def test_layers_go_where_they_are_told(gpu, quantized):
    def layers(*options):
        parts = parts_of(gpu, quantized, *options, env={"PUNA_EMULATED_GPUS": f"{GIGABYTE} " * 3})
        return [(part["device"], part["layers"], part["output"]) for part in parts]

    assert layers("-c", 100) == [("cuda:0", 2, True)]
    assert layers("-ngl", 0) == []
    assert layers("-ngl", 2, "-dev", "CUDA2") == [("cpu", 1, False), ("cuda:2", 1, True)]
    assert layers("-ts", "0,1,2") == [("cuda:1", 1, False), ("cuda:2", 1, True)]


def test_experts_can_stay_on_the_cpu(gpu, gpu_logits, logits, tmp_path):
    model = tiny_folder(tmp_path / "model", "qwen3moe")
    for option, count in [(["--cpu-moe"], 2), (["-ncmoe", 1], 1)]:
        on_gpu, on_cpu = parts_of(gpu, model, *option)
        assert (on_gpu["layers"], on_cpu["expert_layers"]) == (2, count)
        assert distance(gpu_logits(model, IDS[:20], *option), logits(model, IDS[:20])) < 0.002


def test_a_small_gpu_takes_what_fits(gpu, quantized):
    sizes = ("-c", 64, "-b", 8)
    (whole,) = parts_of(gpu, quantized, *sizes)
    small = {"PUNA_EMULATED_GPUS": str(whole["weights"] + whole["working"])}
    command = ("run", quantized, "--raw", "Hi", "-n", 2, *sizes)
    said = gpu(*command, env=small).stderr
    assert "The CPU has layer 0" in said and "has layer 1 and the output" in said
    refusal = gpu(*command, "-ngl", 99, env=small, check=False)
    assert refusal.returncode == 1 and "lower -ngl" in refusal.stderr
    assert (
        "The draft model runs on the CPU" in gpu(*command, "--draft", quantized, env=small).stderr
    )
    assert "runs on the CPU, since" in gpu(*command, "--gpu-memory", "1K").stderr


def test_a_cache_that_does_not_fit_the_gpu_is_told_as_that(gpu, quantized, tmp_path):
    (whole,) = parts_of(gpu, quantized, "-b", 8)
    options = ("-b", 8, "-ngl", 99, "--gpu-memory", whole["weights"] + whole["working"] + 2_000_000)

    def error(*command):
        done = gpu(*command, *options, check=False)
        assert done.returncode == 1
        return done.stderr.splitlines()[-1]

    assert "lower -ngl or -c" in error("run", quantized, "--raw", "Hi", "-c", 30000)
    assert "the GPU leaves it" in error("serve", quantized, "--kv-tokens", 8192, "--port", 0)
    ids = ",".join(["3"] * 8192)
    assert "the GPU leaves it" in error("logits", quantized, "--ids", ids, "-o", tmp_path / "o.npy")


def test_weights_on_a_gpu_are_not_charged_to_the_host(gpu, gpu_serve, quantized, random_model):
    sizes = ("-c", 64, "-b", 8)
    memory = json.loads(gpu("inspect", quantized, "--json", *sizes).stdout)["memory"]
    limit = 2 * memory["working"] + memory["weights"]
    server = gpu_serve(quantized, random_model("Q8_0"), "--alias", "a,b", *sizes, "--memory", limit)
    for name in "ab":
        server.post("/v1/completions", {"model": name, "prompt": "Hi", "max_tokens": 1})
    assert "Unloaded" not in server.log()


def test_a_wrong_kernel_is_an_error_and_a_pass_is_remembered(gpu, tiny_chat, tmp_path):
    command = ("run", tiny_chat, "Hi", "-n", 1)
    faulty = {"PUNA_EMULATED_FAULT": "1", "PUNA_CACHE": str(tmp_path)}
    done = gpu(*command, env=faulty, check=False)
    assert (done.returncode, done.stdout) == (1, "") and "gives wrong results" in done.stderr
    assert list(tmp_path.rglob("*")) == []
    gpu(*command)
    gpu(*command, env={"PUNA_EMULATED_FAULT": "1"})  # so it did not check again


@pytest.mark.parametrize("name", CASES)
def test_adapters_match_peft(gpu_logits, tmp_path, name):
    expected = fixture(name)
    model = tiny_folder(tmp_path / "model", expected["model"])
    ours = gpu_logits(model, expected["ids"], "--lora", tiny_adapter(tmp_path / "adapter", name))
    assert log_probability_error(ours, expected) < 0.01


@pytest.mark.parametrize("architecture", ["llama3", "qwen35"])
def test_clients_guesses_and_caches_change_no_reply(gpu_serve, tmp_path, architecture):
    model = chat_model(tmp_path / "model", architecture)
    chats = [[{"role": "user", "content": "abc " * 20 + str(i)}] for i in range(3)]
    plain = gpu_serve(model, "--draft", "none", "--parallel", 1)
    expected = [plain.chat(chat, **REQUEST)["choices"] for chat in chats]
    options = ("--draft", model, "--spec-draft-n-min", 3, "--cache-dir", tmp_path / "pages")
    for _ in range(2):
        server = gpu_serve(model, *options)
        replies = together(partial(server.chat, **REQUEST), chats)
        assert [reply["choices"] for reply in replies] == expected
        assert "cuda:0" in server.log() and server.stop() == 0
    assert replies[0]["usage"]["prompt_tokens_details"]["cached_tokens"] > 60


def test_models_that_do_not_fit_together_take_turns(gpu, gpu_serve, tiny_chat, tmp_path):
    other = chat_model(tmp_path / "other")
    sizes = ("-c", 256, "-b", 32)
    (whole,) = parts_of(gpu, other, *sizes)
    for copies, takes_turns in [(1.8, True), (6, False)]:
        limit = int(copies * (whole["weights"] + whole["working"]))
        server = gpu_serve(tiny_chat, other, *sizes, "--gpu-memory", limit)
        for name in ("tiny", "other"):
            server.chat(HI, model=name, max_tokens=1)
        assert server.log().count("has all layers") == 2
        assert ("Unloaded tiny" in server.log()) == takes_turns


def test_measures_of_a_text_are_near_the_cpu(gpu, puna, tiny_chat, tmp_path):
    text = tmp_path / "text"
    text.write_text("The quick brown fox. " * 4)
    command = ("perplexity", tiny_chat, "-f", text, "-c", 32, "--base", tiny_chat, "--json")
    on_gpu, on_cpu = (json.loads(program(*command).stdout) for program in (gpu, puna))
    assert on_gpu["perplexity"] == pytest.approx(on_cpu["perplexity"], rel=1e-3)
    assert on_gpu["mean_kld"] == 0

    def sums(program, *options):
        program("imatrix", tiny_chat, "-f", text, "-c", 32, "-o", tmp_path / "m.gguf", *options)
        return np.hstack(
            [tensor.data.ravel() for tensor in gguf.GGUFReader(tmp_path / "m.gguf").tensors]
        )

    for options in [[], ["-ngl", 2]]:
        np.testing.assert_allclose(sums(gpu, *options), sums(puna), rtol=0.01)


def test_quantizing_gives_the_same_file_with_a_gpu(gpu, puna, tiny_chat, tmp_path):
    text = tmp_path / "text"
    text.write_text("The quick brown fox. " * 60)
    for name, program in {"gpu": gpu, "cpu": puna}.items():
        program("quantize", tiny_chat, tmp_path / name, "--type", "Q4_0", "--calibrate", text)
    assert (tmp_path / "gpu").read_bytes() == (tmp_path / "cpu").read_bytes()


def test_the_script_for_a_gpu_machine_runs_every_step(emulated_path, puna_path, tmp_path):
    (tmp_path / "puna").symlink_to(emulated_path)
    (tmp_path / "random-model").symlink_to(puna_path.with_name("random-model"))
    sanitizer = tmp_path / "compute-sanitizer" / "compute-sanitizer"
    sanitizer.parent.mkdir()
    sanitizer.write_text('#!/bin/sh\ntest "$2" != racecheck\n')
    sanitizer.chmod(0o755)
    command = [ROOT / "scripts/check-gpu", "--tiny", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    failures = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert (done.returncode, failures) == (1, ["FAILED: compute-sanitizer racecheck"]), done.stderr
    assert "are near the reference" in done.stdout and "| decode 1" in done.stdout


@pytest.mark.parametrize("gpus", [1, 2])
def test_ranks_deal_out_the_gpus_and_keep_the_bits(
    gpu_logits, emulated_path, quantized, tmp_path, monkeypatch, gpus
):
    expected = gpu_logits(quantized, IDS[:9])
    program = tmp_path / "puna"
    program.write_bytes(emulated_path.read_bytes())
    program.chmod(0o755)
    (tmp_path / "libpuna-mpi.so").symlink_to(emulated_path.parents[2] / "libpuna-mpi.so")
    command = [program, "logits"]
    command += [quantized, "--ids", ",".join(map(str, IDS[:9])), "-o", tmp_path / "ranks.npy"]
    monkeypatch.setenv("PUNA_EMULATED_GPUS", f"{GIGABYTE} " * gpus)
    done = mpirun(command, command)
    assert "rank 0: cuda:0 " in done.stderr and f"rank 1: cuda:{gpus - 1} " in done.stderr
    assert np.array_equal(np.load(tmp_path / "ranks.npy"), expected)
