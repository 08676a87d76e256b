"""Same answers, and no token computed twice."""

import os
import random
import resource
import signal

import pytest
from serving import LETTERS, chat_model, together, wait_until

ARCHITECTURES = ["llama3", "gemma3", "qwen35", "granitehybrid"]  # plain, windowed, two hybrids
ASK = {"seed": 3, "max_tokens": 20, "logprobs": True, "top_logprobs": 3} | LETTERS


def words(count, seed=0):
    return "".join(random.Random(seed).choices("abcdefgh ", k=count))


def question(text, system=1500):
    return [{"role": "system", "content": words(system)}, {"role": "user", "content": text}]


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def computed(reply):
    return reply["usage"]["prompt_tokens"] - cached(reply)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_system_prompt_is_computed_once_even_across_a_restart(serve, tmp_path, architecture):
    command = [chat_model(tmp_path / "model", architecture), "--cache-dir", tmp_path / "cache"]
    server = serve(*command)
    replies = together(lambda text: server.chat(question(text), **ASK), ["x?", "y?", "z?"])
    assert 1500 < sum(map(computed, replies)) == server.metric("prompt_tokens_total") < 1600
    assert server.stop() == 0

    server = serve(*command)
    assert all(computed(server.chat(question(text), **ASK)) < 30 for text in ("u?", "v?", "w?"))
    assert server.chat(question("y?"), **ASK)["choices"] == replies[1]["choices"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_second_turn_computes_only_what_is_new(serve, tmp_path, architecture):
    server = serve(chat_model(tmp_path, architecture))
    first = server.chat(question("One?"), **ASK)
    turns = [*question("One?"), first["choices"][0]["message"], {"role": "user", "content": "Two?"}]
    second = server.chat(turns, **ASK)
    assert cached(second) == first["usage"]["total_tokens"] - 1
    assert server.chat(turns, **ASK, cache_prompt=False)["choices"] == second["choices"]


@pytest.mark.parametrize("architecture", ARCHITECTURES[:3])
def test_a_reply_is_the_same_alone_in_a_crowd_and_after_a_pause(serve, tmp_path, architecture):
    model, ask = chat_model(tmp_path, architecture), ASK | {"max_tokens": 700}
    prompts = [question(words(9, seed), system=40 + seed) for seed in range(8)]
    alone = serve(model, "-t", 1, "--parallel", 1)
    expected = [alone.chat(prompt, **ask, cache_prompt=False)["choices"] for prompt in prompts]
    crowd = serve(model, "-t", 3, "--kv-tokens", 1024)
    assert together(lambda prompt: crowd.chat(prompt, **ask)["choices"], prompts) == expected
    assert crowd.metric("pauses_total") > 0 or architecture != "llama3"


def test_a_pool_of_128_serves_two_that_need_100_and_refuses_what_it_never_could(serve, tiny_chat):
    server = serve(tiny_chat, "--kv-tokens", 128)
    ask = {"max_tokens": 70, "ignore_eos": True}
    replies = together(lambda x: server.post("/v1/completions", ask | {"prompt": x * 30}), "ab")
    assert [reply["usage"]["total_tokens"] for reply in replies] == [100, 100]
    assert "(128 tokens)" in server.refusal("/v1/completions", {"prompt": "a" * 128})


def test_choices_share_their_prompt(serve, tiny_chat):
    server = serve(tiny_chat, "--parallel", 2)
    reply = server.chat(question("?"), **ASK, n=5)
    assert len({choice["message"]["content"] for choice in reply["choices"]}) == 5
    assert server.metric("prompt_tokens_total") == reply["usage"]["prompt_tokens"]


def test_keys_share_nothing_and_never_reach_the_disk_or_the_log(serve, tiny_chat, tmp_path):
    server = serve(tiny_chat, "--api-key", "first-key,second-key", "--cache-dir", tmp_path / "c")

    def ask(key):
        server.http.headers["x-api-key"] = key
        return cached(server.chat(question("private words"), **ASK)) > 0

    assert [ask(key) for key in ("first-key", "second-key", "first-key")] == [False, False, True]
    server.chat(max_tokens=1)
    server.refusal("/v1/chat/completions", {"messages": [{"role": "private words"}]})
    server.refusal("/private?key=first-key", {}, 404)
    server.stop()
    assert "private" not in server.log() and "-key" not in server.log()
    for path in [tmp_path / "c", *(tmp_path / "c").rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0
        assert path.is_dir() or b"first-key" not in path.read_bytes()


def test_without_a_cache_folder_nothing_is_written(serve, tiny_chat, tmp_path):
    places = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "PUNA_CACHE"], str(tmp_path))
    server = serve(tiny_chat, cwd=tmp_path, env=os.environ | places)
    server.chat(question("?"), **ASK)
    assert server.stop() == 0 and list(tmp_path.iterdir()) == []


def test_stored_state_is_used_only_with_the_same_weights_and_settings(serve, tiny_chat, tmp_path):
    def run(model, size, *options):
        server = serve(model, "--cache-dir", tmp_path / "cache", *options)
        reply = server.post("/v1/completions", {"prompt": words(size), "max_tokens": 1})
        server.stop()
        return cached(reply)

    def nudge(tensors):
        tensors["model.embed_tokens.weight"][200, 0] += 0.001

    assert (run(tiny_chat, 20), run(tiny_chat, 21)) == (0, 20)
    assert run(chat_model(tmp_path / "copy"), 21, "-t", 1, "-c", 99) == 20
    assert run(chat_model(tmp_path / "changed", change_weights=nudge), 21) == 0
    assert run(tiny_chat, 21, "-ctk", "q8_0") == 0
    for file in files_in(tmp_path / "cache"):
        file.write_bytes(file.read_bytes()[:-1])
    assert run(tiny_chat, 21) == 0


def test_a_kill_or_a_full_disk_costs_only_cached_work(serve, tiny_chat, tiny_server, tmp_path):
    prompt = question("?", system=6000)
    expected = tiny_server.chat(prompt, **ASK)["choices"]
    command = [tiny_chat, "--cache-dir", tmp_path, "--cache-size", "2M"]

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    server = serve(*command, preexec_fn=no_room)
    assert server.chat(prompt, **ASK)["choices"] == expected
    assert server.stop() == 0 and server.log().count("cannot write") == 1
    assert files_in(tmp_path) == []
    for count in (1, 5, 9):
        server = serve(*command)
        with server.begin("/v1/chat/completions", {"messages": prompt, "ignore_eos": True}):
            wait_until(lambda count=count: len(files_in(tmp_path)) >= count)
            server.process.send_signal(signal.SIGKILL)
            server.process.wait()
    server = serve(*command)
    reply = server.chat(prompt, **ASK)
    assert reply["choices"] == expected and cached(reply) >= 8 * 64
    server.stop()
    assert 1.5e6 < sum(file.stat().st_size for file in files_in(tmp_path)) <= 2e6
