"""`puna batch`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from serving import HI, chat_model, wait_until
from tiny_adapters import pairs_for

RELEASED = Path(__file__).resolve().parents[1] / "data" / "batch"
ASK = {"seed": 1, "max_tokens": 8, "ignore_eos": True}


def write_lines(path, lines, encoding="utf-8", end="\n"):
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    path.write_bytes(end.join(texts).encode(encoding))
    return path


def results_in(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def choices_in(path):
    return [result["response"]["body"]["choices"] for result in results_in(path)]


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_each_line_gets_the_servers_answer_or_an_error(
    puna, tiny_chat, tiny_server, tmp_path, encoding, end
):
    chat = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions"}
    lines = [
        chat | {"body": {"messages": HI} | ASK},
        "",
        "{not json",
        {"prompt": "Once", "custom_id": "b"} | ASK,
        {"prompt": "x", "temperature": "hot"},
        chat | {"body": {"messages": HI}},
        chat | {"custom_id": "c", "url": "/v1/images", "body": {}},
        {"prompt": "x", "stream": True},
    ]
    requests, output = write_lines(tmp_path / "in.jsonl", lines, encoding, end), tmp_path / "out"
    done = puna("batch", tiny_chat, "-f", requests, "-o", output, check=False)
    assert done.returncode == 1
    assert done.stdout == "" and "2 answered and 5 failed" in done.stderr
    results = results_in(output)
    assert [result["custom_id"] for result in results] == ["a", None, "b", None, "a", "c", None]
    assert results[0]["response"]["body"]["choices"] == tiny_server.chat(**ASK)["choices"]
    completed = tiny_server.post("/v1/completions", {"prompt": "Once"} | ASK)
    assert results[2]["response"]["body"]["choices"] == completed["choices"]
    errors = {r["error"]["line"]: r["error"]["message"] for r in results if r["error"]}
    for number, named in {
        3: "JSON",
        5: "temperature",
        6: "line 1",
        7: "images",
        8: "stream",
    }.items():
        assert named in errors[number]


def test_it_resumes_after_a_kill_and_computes_only_the_rest(puna, puna_path, tiny_chat, tmp_path):
    lines = [ASK | {"prompt": f"{i % 50}", "max_tokens": 300} for i in range(60)]
    requests, output = write_lines(tmp_path / "in.jsonl", lines), tmp_path / "out"
    command = ["batch", tiny_chat, "-f", requests, "--parallel", "2", "-o"]
    with subprocess.Popen([puna_path, *command, output], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: output.exists() and output.read_bytes().count(b"\n") > 3)
        process.kill()
    output.write_bytes(output.read_bytes()[:-20])
    kept = results_in(output)
    assert len(kept) < 60
    puna(*command, output)
    assert all(result in results_in(output) for result in kept)
    puna(*command, tmp_path / "whole")
    assert choices_in(output) == choices_in(tmp_path / "whole")


def test_a_mended_line_is_run_and_other_results_are_never_lost(puna, refused, tiny_chat, tmp_path):
    requests, output = tmp_path / "in.jsonl", tmp_path / "out"
    command = ["batch", tiny_chat, "-f", requests, "-o", output, "-n", 2]
    write_lines(requests, [{"promt": "a"}, {"prompt": "b"}])
    assert puna(*command, check=False).returncode == 1
    kept = results_in(output)[1]
    write_lines(requests, [{"prompt": "a"}, {"prompt": "new"}, {"prompt": "b"}])
    puna(*command)
    assert [result["error"] for result in results_in(output)] == [None] * 3
    assert results_in(output)[2] == kept

    assert "another -o" in refused(*command, "--temp", 0)
    namesake = chat_model(tmp_path / tiny_chat.name, "gemma3")
    assert "another -o" in refused("batch", namesake, *command[2:])
    write_lines(requests, [{"prompt": "other"}])
    for before in (output.read_bytes(), output.read_bytes().split(b"\n")[0], b"my notes"):
        output.write_bytes(before)
        assert "another -o" in refused(*command)
        assert output.read_bytes() == before
    assert "-o" in refused("batch", tiny_chat, "-f", requests, "-o", requests, status=2)
    assert "UTF-16" in refused(
        "batch", tiny_chat, "-f", write_lines(requests, ["{}"], "utf-16"), "-o", output
    )


def test_results_are_not_resumed_once_an_adapter_or_a_setting_has_changed(puna, refused, tmp_path):
    model, output = chat_model(tmp_path / "m"), tmp_path / "out"
    adapter = pairs_for(model, 4)
    requests = write_lines(tmp_path / "in", [{"prompt": "ab"} | ASK])
    command = ["batch", model, "-f", requests, "-o", output, "--lora", adapter]
    puna(*command)
    kept = output.read_bytes()
    weights, tokenizer = "adapter_model.safetensors", model / "tokenizer.json"
    lowercasing = json.loads(tokenizer.read_text()) | {"normalizer": {"type": "Lowercase"}}
    for file, contents in {
        adapter / weights: (pairs_for(model, 4, "other") / weights).read_bytes(),
        tokenizer: json.dumps(lowercasing).encode(),
    }.items():
        before = file.read_bytes()
        file.write_bytes(contents)
        assert "another -o" in refused(*command)
        file.write_bytes(before)
    assert "already has 1" in puna(*command).stderr and output.read_bytes() == kept


def test_results_of_the_first_release_are_kept_unless_an_input_is_newer(puna, refused, tmp_path):
    model, output = chat_model(tmp_path / "tiny"), tmp_path / "out"
    stored = results_in(shutil.copyfile(RELEASED / "results-0.1.jsonl", output))
    requests = write_lines(tmp_path / "in", [{"prompt": "a"}, {"prompt": "b"}, {"prompt": "new"}])
    command = ["batch", model, "-f", requests, "-o", output, "-n", 2]
    os.utime(output, (0, (model / "tokenizer.json").stat().st_ctime - 1))
    assert "tokenizer.json is newer" in refused(*command)
    output.touch()
    assert "already has 2" in puna(*command).stderr
    assert "already has 3" in puna(*command).stderr
    assert results_in(output)[:2] == stored


def test_the_errors_of_another_job_stay_and_its_own_are_mended(puna, refused, tiny_chat, tmp_path):
    requests, output = tmp_path / "in", tmp_path / "out"
    command = ["batch", tiny_chat, "-f", requests, "-o", output, "-n", 2]
    write_lines(requests, [{"custom_id": "a", "prompt": {}}, "{bad"])
    assert puna(*command, check=False).returncode == 1
    errors = output.read_bytes()
    write_lines(requests, [{"custom_id": "x", "prompt": "x"}, {"custom_id": "y", "prompt": "y"}])
    assert "another -o" in refused(*command) and output.read_bytes() == errors
    chat = {"custom_id": "b", "method": "POST", "url": "/api/chat/", "body": {"messages": HI}}
    write_lines(requests, [{"custom_id": "a", "prompt": "x"}, chat])
    puna(*command)
    assert [result["response"]["status_code"] for result in results_in(output)] == [200, 200]
