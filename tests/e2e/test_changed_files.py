"""A model's file that is overwritten, cut, replaced or deleted while it is in use."""

import json
import os
import shutil
import subprocess

import pytest
from python_binding import run_script
from serving import chat_model, wait_until
from tiny_adapters import pairs_for

ASK = {"prompt": "Once upon a time " * 8, "max_tokens": 8, "temperature": 0, "logprobs": 1}
WEIGHTS = "model.safetensors"


def halve(tensors):
    for name in tensors:
        tensors[name] = tensors[name] / 2


@pytest.fixture
def model(tmp_path):
    return chat_model(tmp_path / "m")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """The same layout, with other weights."""
    return chat_model(tmp_path_factory.mktemp("other") / "other", change_weights=halve)


def reply(server, model="m"):
    return server.post("/v1/completions", ASK | {"model": model})["choices"]


def test_a_server_follows_its_file_and_caches_nothing_wrong(
    serve, model, other, tiny_chat, tiny_server, tmp_path
):
    server = serve(model, other, "-t", 1, "--cache-dir", tmp_path / "cache")
    right, others = reply(tiny_server), reply(server, "other")
    assert reply(server) == right != others

    shutil.copyfile(other / WEIGHTS, model / WEIGHTS)
    assert reply(server) == others
    os.truncate(model / WEIGHTS, 1000)
    assert "changed on disk" in server.refusal("/v1/completions", ASK | {"model": "m"}, 500)
    assert reply(server, "other") == others
    shutil.copyfile(tiny_chat / WEIGHTS, model / WEIGHTS)
    assert reply(server) == right

    os.replace(shutil.copy(other / WEIGHTS, tmp_path), model / WEIGHTS)
    assert reply(server) == right
    shutil.rmtree(model)
    server.post("/api/generate", {"model": "m", "keep_alive": 0})
    assert reply(server) == right
    assert server.stop() == 0
    assert reply(serve(tiny_chat, "-t", 1, "--cache-dir", tmp_path / "cache")) == right


@pytest.mark.parametrize("option", [None, "--lora", "--draft"])
def test_a_file_that_is_cut_during_a_reply_ends_it_with_an_error(
    puna_path, model, tmp_path, option
):
    cut = pairs_for(model, 4) if option == "--lora" else model
    if option == "--draft":
        cut = shutil.copytree(model, tmp_path / "draft")
    command = [puna_path, "run", model, "Hi", "--ignore-eos", "-t", "1", "--spec-draft-n-min", "2"]
    command += [option, cut] if option else []
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process:
        process.stdout.read(1)
        file = next(cut.glob("*.safetensors"))
        os.truncate(file, 0)
        error = process.communicate()[1].decode()
    assert process.returncode == 1 and f"{file} changed on disk" in error


def test_a_batch_stops_and_keeps_only_right_results(puna, puna_path, model, other, tmp_path):
    requests, output = tmp_path / "in", tmp_path / "out"
    requests.write_text((json.dumps(ASK | {"max_tokens": 200}) + "\n") * 5000)
    command = [puna_path, "batch", model, "-f", requests, "-o", output, "-t", "1", "-np", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_until(lambda: output.exists() and b"\n" in output.read_bytes())
        with open(model / WEIGHTS, "r+b") as weights:
            weights.write((other / WEIGHTS).read_bytes())
        assert b"changed on disk" in process.communicate()[1] and process.returncode == 1
    results = [json.loads(line) for line in output.read_text().splitlines()]
    choices = [r["response"]["body"]["choices"] for r in results if not r["error"]]
    assert choices == [choices[0]] * len(choices)


def test_the_library_gives_an_error_and_quantizes_nothing(tmp_path):
    script = """
        import os, sys
        import puna
        folder, out = sys.argv[1:]
        model = puna.Model(folder, threads=1)
        def cut(*_):
            os.truncate(folder + "/model.safetensors", 0)
        for call in (
            lambda: puna.quantize(folder, out, "Q8_0", fast=True, progress=cut),
            lambda: model.chat("Hi", max_tokens=2),
        ):
            try:
                call()
            except puna.Error as error:
                print(error)
    """
    said = run_script(script, chat_model(tmp_path / "m", "llama2"), tmp_path / "out.gguf")
    assert said.count("changed on disk") == 2 and os.listdir(tmp_path) == ["m"]
