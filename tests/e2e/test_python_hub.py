"""Hub names in the Python package, against a mock hub on loopback."""

import json

import pytest
from mock_hub import Fault
from python_binding import puna as p
from python_binding import run_script
from test_hub import GGUF, Q4, cache, hub, kept, tiny_repo  # noqa: F401

# ruff: noqa: F811


def test_a_name_is_downloaded_once_with_progress(hub):
    steps = []
    path = p.resolve("o/gguf", progress=lambda *step: steps.append(step))
    assert path.read_bytes() == GGUF[Q4]
    steps = [step for step in steps if step[0] != "Connecting"]
    assert steps == sorted(steps) and steps[0] < steps[-1] == (Q4, 1)
    hub.requests.clear()
    assert (p.resolve("o/gguf:Q4_K_M"), hub.requests) == (path, [])
    with pytest.raises(p.InvalidError, match="o/absent"):
        p.Model("o/absent")


def test_a_type_quantizes_a_safetensors_repo_as_the_program_does(puna, tiny_repo, kept, caplog):
    stages = set()
    model = p.Model("o/tiny:Q8_0", threads=1, progress=lambda stage, _: stages.add(stage))
    assert model.path == kept / tiny_repo.commit / "Q8_0.gguf"
    assert {"model.safetensors", "Quantizing", "Loading"} <= stages
    assert "quantizing o/tiny:Q8_0" in caplog.text
    ours = model.path.read_bytes()
    puna("rm", "o/tiny:Q8_0")
    expected = puna("run", "o/tiny:Q8_0", "Hi", "--temp", 0, "--regex", "[a-z]{9}", "-t", 1).stdout
    assert model.path.read_bytes() == ours
    assert model.chat("Hi", temperature=0, regex="[a-z]{9}").text + "\n" == expected
    with pytest.raises(p.InvalidError, match="Q9_0"):
        p.Model("o/tiny:Q9_0")


def test_a_tokenizer_needs_no_weights(hub, tiny_repo):
    model = p.Model(p.resolve("o/tiny", tokenizer_only=True), weights="none")
    assert (model.tokenize("a"), hub.downloads("model.safetensors")) == ([97], [])
    assert model.render_chat("a").text.startswith("<|im_start|>user")
    assert (model.info.eos, model.metadata["model_type"]) == (257, "llama")
    with pytest.raises(p.InvalidError, match="tensor"):
        model.estimate()
    with pytest.raises(p.InvalidError, match="model.safetensors"):
        p.Model(model.path)


@pytest.mark.parametrize("stage", ["model.safetensors", "Quantizing"])
def test_an_exception_in_progress_stops_the_work_and_spoils_nothing(puna, tiny_repo, kept, stage):
    def fail(now, _):
        if now == stage:
            raise LookupError(now)

    with pytest.raises(LookupError, match=stage):
        p.Model("o/tiny:Q8_0", threads=1, progress=fail)
    assert list(kept.rglob("*.gguf")) == []
    assert p.Model("o/tiny:Q8_0", threads=1).tokenize("a") == [97]
    assert "o/tiny:Q8_0" in [row["name"] for row in json.loads(puna("list", "--json").stdout)]


def test_ctrl_c_stops_a_download_that_has_stalled(hub, tiny_chat, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "600")
    hub.fail(Q4, Fault(cut_after=500, hold=True))
    script = """
        import os, signal, sys, threading
        import puna
        puna.Model(sys.argv[1], threads=1)
        print("libcurl" in open("/proc/self/maps").read())
        timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
        try:
            puna.Model("o/gguf", progress=lambda *_: timer.ident or timer.start())
        except KeyboardInterrupt:
            print("libcurl" in open("/proc/self/maps").read())
    """
    assert run_script(script, tiny_chat).split() == ["False", "True"]
    assert p.resolve("o/gguf").read_bytes() == GGUF[Q4]
    assert hub.downloads(Q4) == ["", "bytes=500-"]


def test_progress_repeats_during_a_stall_and_can_end_it(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "600")
    hub.fail(Q4, Fault(cut_after=500, hold=True))
    steps = []

    def stop_at_a_repeat(*step):
        if step in steps and step[0] == Q4:
            raise LookupError
        steps.append(step)

    with pytest.raises(LookupError):
        p.resolve("o/gguf", progress=stop_at_a_repeat)
    assert steps[-1] == (Q4, 500 / len(GGUF[Q4]))
