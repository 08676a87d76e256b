"""A command takes each word as it was written, and harms no bytes that are not its own."""

import io
import json
import shlex
import subprocess

import numpy as np
import pytest
from serving import HI, chat_model


@pytest.fixture
def shell(puna_path, tiny_chat, tmp_path):
    def run(line):
        program, model = shlex.quote(str(puna_path)), shlex.quote(str(tiny_chat))
        line = f"{program} {line.replace('MODEL', model)}"
        return subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, check=False)

    return run


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("run -hf x", "as the MODEL"),
        ("-hf x", "a command"),
        ("serve m -api-key=sesame", "--api-key?"),
        ("serve m -api-key sesame", "--api-key?"),
        ("serve m --apikey=sesame", "--api-key?"),
        ("run m -prompt", "--prompt?"),
        ("run m -help", "--help?"),
        ("run m -fa", "between -f and its value"),
        ("tokenize m -ngl 1", "'-ngl'"),
    ],
)
def test_a_word_is_never_a_run_of_letters(refused, words, remedy):
    message = refused(*words.split(), status=2)
    assert remedy in message and "sesame" not in message


def test_attached_numbers_and_one_dash_flags_work(puna, tiny_chat):
    ask = ["run", tiny_chat, "Hi", "--ignore-eos", "--temp", 0]
    assert "reply: 3 tokens" in puna(*ask, "-n3", "-t1", "-cmoe").stderr


def test_a_wait_for_piped_input_is_told_and_the_input_is_kept(puna, puna_path, tiny_chat):
    command = [puna_path, "run", tiny_chat, "Hi", "-n", "8", "--temp", "0"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        assert b"Waiting for the standard input" in process.stderr.readline()
        text, log = process.communicate(b"late")
    at_once = puna(*command[1:], input="late")
    assert text.decode() == at_once.stdout
    assert log.split()[1].decode() == at_once.stderr.split()[1]  # the prompt's tokens


def test_a_name_that_fits_two_models_is_refused(serve, tmp_path):
    first, second = chat_model(tmp_path / "a" / "m"), chat_model(tmp_path / "b" / "m")
    server = serve(first, second, "-t", 1)
    assert "ambiguous" in server.refusal("/v1/chat/completions", {"model": "m", "messages": HI})
    assert server.chat(model=str(second), max_tokens=1)["model"] == str(second)


def test_a_descriptor_is_written_where_it_stands(shell, logits, tiny_chat, tmp_path):
    rows = tmp_path / "rows"
    rows.write_bytes(b"old")
    assert shell("logits MODEL --ids 1 -o /dev/stdout >> rows").returncode == 0
    assert shell("logits MODEL --ids 2 -o /dev/fd/5 5>> rows").returncode == 0
    stream = io.BytesIO(rows.read_bytes())
    assert stream.read(3) == b"old"
    for token in (1, 2):
        assert np.array_equal(np.load(stream), logits(tiny_chat, [token]))

    assert shell("quantize MODEL named.gguf --type F16").returncode == 0
    piped = shell("quantize MODEL /dev/stdout --type F16")
    assert piped.stdout == (tmp_path / "named.gguf").read_bytes()


def test_a_closed_stdout_is_a_failure(shell):
    assert shell("logits MODEL --ids 1 -o /dev/stdout >&-").returncode == 1
    assert shell("run MODEL Hi -n 2 --ignore-eos <&- >&-").returncode == 1
    assert shell("run MODEL Hi -n 2 <&- 2>&-").returncode == 0


def test_no_log_gets_into_the_results_of_a_batch(shell, tmp_path):
    (tmp_path / "in").write_text('{"prompt": "a"}\n{bad\n{"prompt": "b"}\n')

    def failures(lines):
        return sorted(json.loads(line)["error"] is not None for line in lines)

    assert shell("batch MODEL -n 2 -f in -o closed 2>&-").returncode == 1
    assert failures((tmp_path / "closed").read_bytes().splitlines()) == [False, False, True]
    assert shell("batch MODEL -n 2 -f in -o /dev/stdout > mixed 2>&1").returncode == 1
    lines = (tmp_path / "mixed").read_bytes().splitlines()
    assert failures(line for line in lines if b"batch_req_" in line) == [False, False, True]
    assert shell("batch MODEL -n 2 -f in -o both 2> both").returncode == 1
    assert "send stderr elsewhere" in (tmp_path / "both").read_text()


def test_an_output_never_replaces_a_part_of_an_input(puna, refused, shell, tmp_path):
    model = chat_model(tmp_path / "m")
    (model / "1_Pooling").mkdir()
    (model / "1_Pooling" / "config.json").write_text("{}")
    (tmp_path / "link").symlink_to(model / "tokenizer.json")
    for part in (model / "1_Pooling" / "config.json", tmp_path / "link"):
        assert "the model itself" in refused("quantize", model, part, "--type", "F16")
    for _ in range(2):
        puna("quantize", model, model / "own.gguf", "--type", "F16")
    (tmp_path / "text").write_text("words " * 200)
    assert shell("imatrix MODEL -f - -o text < text").returncode == 2
