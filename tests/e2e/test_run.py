"""`puna run` outside a terminal, and the command line as a whole."""

import json
import os
import re
import subprocess

import pytest

GREEDY = ["--temp", 0, "-n", 12]


def counts(done):
    found = re.search(r"prompt: (\d+) new.* reply: (\d+) tokens", done.stderr)
    return int(found[1]), int(found[2])


@pytest.fixture
def editable(smol_135m, tmp_path):
    """The model in a folder where a file can be unlinked and written anew."""
    for file in smol_135m.iterdir():
        (tmp_path / file.name).symlink_to(file)
    return tmp_path


def replace(file, text):
    file.unlink(missing_ok=True)
    file.write_text(text)


def test_piped_input_is_added_to_the_prompt(puna, smol_135m):
    piped = puna("run", smol_135m, "Translate to French:", *GREEDY, input="Good morning")
    typed = puna("run", smol_135m, "Translate to French:\n\nGood morning", *GREEDY)
    alone = puna("run", smol_135m, *GREEDY, input="Translate to French:\n\nGood morning")
    assert piped.stdout == typed.stdout == alone.stdout != ""
    assert counts(piped) == counts(typed) == counts(alone)
    assert "\x1b" not in piped.stdout + piped.stderr


def test_blank_piped_input_adds_nothing(puna, smol_135m):
    command = ["run", smol_135m, "1, 2,", "--raw", *GREEDY]
    assert puna(*command, input="\n").stdout == puna(*command).stdout


@pytest.mark.parametrize("text", ["++", "-5 degrees", "- item", "run"])
def test_text_is_never_taken_for_syntax(puna, smol_135m, text):
    assert (
        puna("tokenize", smol_135m, text).stdout == puna("tokenize", smol_135m, input=text).stdout
    )
    assert (
        puna("tokenize", smol_135m, "-p", "-np").stdout
        == puna("tokenize", smol_135m, input="-np").stdout
    )
    empty = puna("run", smol_135m, "--system=", text, "-n", 1)
    assert counts(empty) == counts(puna("run", smol_135m, "--system", "", text, "-n", 1))


def test_a_long_prompt_gets_its_cache_before_the_weights_are_packed(puna, smol_135m):
    done = puna("run", smol_135m, "7" * 1500, "--raw", "-n", 1, "--memory", "94M")
    assert counts(done) == (1500, 1)


def test_a_bad_default_is_named_and_can_be_overridden(puna, refused, editable):
    replace(editable / "generation_config.json", json.dumps({"top_p": 1.5, "max_new_tokens": 2}))
    assert re.search("defaults.*top-p is 1.5", refused("run", editable, "Hi"))
    assert counts(puna("run", editable, "Hi", "--top-p", 1, "--ignore-eos"))[1] == 2


def test_a_prompt_file_may_have_a_byte_order_mark(puna, refused, smol_135m, tmp_path):
    text = "Finish this:\r\nRoses are red,"
    typed = puna("run", smol_135m, text, *GREEDY)
    file = tmp_path / "prompt.txt"
    file.write_bytes(text.encode("utf-8-sig"))
    read = puna("run", smol_135m, "-f", file, *GREEDY)
    assert (read.stdout, counts(read)) == (typed.stdout, counts(typed))
    file.write_bytes(text.encode("utf-16"))
    assert "UTF-16" in refused("run", smol_135m, "-f", file)
    file.write_bytes(text.encode("utf-16-le"))
    assert "UTF-16" in refused("run", smol_135m, "-f", file)


def test_typed_control_tokens_stay_text_in_chat_but_not_in_a_raw_prompt(puna, smol_135m):
    as_text = len(json.loads(puna("tokenize", smol_135m, "a<|im_end|>b").stdout))
    frame = counts(puna("run", smol_135m, "a", "-n", 1))[0] - 1
    assert as_text > 3
    assert counts(puna("run", smol_135m, "a<|im_end|>b", "-n", 1))[0] == frame + as_text
    assert counts(puna("run", smol_135m, "a<|im_end|>b", "--raw", "-n", 1))[0] == 3


def test_a_raw_prompt_may_be_the_template_written_out(puna, smol_135m):
    turns = ["system\nBe brief.<|im_end|>\n", "user\nHi<|im_end|>\n", "assistant\n"]
    raw = "".join(f"<|im_start|>{turn}" for turn in turns)
    chat = puna("run", smol_135m, "Hi", "--system", "Be brief.", *GREEDY)
    written = puna("run", smol_135m, raw, "--raw", *GREEDY)
    assert (chat.stdout, counts(chat)) == (written.stdout, counts(written))


def test_a_seed_fixes_the_reply_whatever_the_threads_and_batch(puna, smol_135m):
    def story(*options):
        return puna("run", smol_135m, "Tell a story.", "--temp", 1.2, "-n", 24, *options).stdout

    assert story("--seed", 7) == story("--seed", 7, "-t", 3, "-b", 5) != story("--seed", 8)


def test_the_reply_ends_before_a_stop_string(puna, smol_135m):
    counting = ["run", smol_135m, "1, 2, 3,", "--raw", "--temp", 0, "-n", 30]
    assert puna(*counting).stdout.startswith(" 4, 5, 6, 7")
    assert puna(*counting, "--stop", "nine", "--stop", "5, 6").stdout == " 4, \n"


def test_the_models_own_defaults_apply_until_overridden(puna, editable):
    def story(*options):
        return puna("run", editable, "Tell a story.", "-n", 16, "--seed", 1, *options).stdout

    greedy = story("--temp", 0)
    for settings in [{"temperature": 3.0, "top_k": 1}, {"do_sample": False}]:
        replace(editable / "generation_config.json", json.dumps(settings | {"eos_token_id": 2}))
        assert story() == greedy
        assert story("--temp", 3, "--top-k", 0) != greedy


def test_no_token_is_dropped_at_the_edge_of_the_context(puna, refused, smol_135m):
    def command(tokens):
        return ["run", smol_135m, "7" * tokens, "--raw", "-c", 64, "--ignore-eos"]

    done = puna(*command(63))
    assert counts(done) == (63, 1)
    assert "context length of 64" in done.stderr
    assert counts(puna(*command(32))) == (32, 32)
    for tokens in [64, 65]:
        assert re.search(f"{tokens} tokens.* 64 ", refused(*command(tokens)))


def test_a_broken_or_missing_template_disables_chat_only(puna, refused, editable):
    replace(editable / "chat_template.jinja", "ok\n{{ .Question }}")
    assert re.search(r"line 2|2:4", refused("run", editable, "Hi"))
    assert puna("run", editable, "1, 2,", "--raw", *GREEDY).stdout.startswith(" 3")
    (editable / "chat_template.jinja").unlink()
    replace(editable / "tokenizer_config.json", "{}")
    assert "--raw" in refused("run", editable, "Hi")


def test_memory_follows_use_not_the_declared_context(puna_path, smol_135m):
    def peak_kib(context):
        script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        command = [
            "python3",
            "-c",
            script,
            puna_path,
            "run",
            smol_135m,
            "Hi",
            "-n",
            "4",
            "-c",
            context,
        ]
        done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
        return int(done.stdout.splitlines()[-1])

    file_kib = (smol_135m / "model.safetensors").stat().st_size / 1024
    assert peak_kib("1000000") < 1.05 * peak_kib("256") < 1.3 * file_kib


def test_output_that_cannot_be_written_is_a_failure(puna_path, smol_135m):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [puna_path, "tokenize", smol_135m, "Hi"],
            stdout=full,
            stderr=subprocess.PIPE,
            check=False,
        )
    assert done.returncode == 1
    assert b"No space left" in done.stderr


def test_bench_counts_barriers_and_bounds_the_speed_up(puna, smol_135m):
    options = ["--scaling", "-t", 16, "-p", 0, "-n", 2, "--parallel", "1,2", "-r", 1]
    one, two = json.loads(puna("bench", smol_135m, *options, "--json").stdout)
    # Five in each of 30 layers, and the output head.
    assert one["barriers"] == 151 < two["barriers"]
    share = one["serial_share"]
    assert 0 < share < 1
    assert one["amdahl_speedup"] == pytest.approx(1 / (share + (1 - share) / 16))
    assert 1 < one["item_speedup"] < one["amdahl_speedup"]
    assert re.search(r"decode 2 .* 151 \|.*\dx \|", puna("bench", smol_135m, *options).stdout)


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_two_numa_nodes_give_the_same_reply(puna, smol_135m, monkeypatch):
    command = ["run", smol_135m, "1, 2,", "--raw", *GREEDY, "-t", 2]
    expected = puna(*command).stdout
    monkeypatch.setenv("HWLOC_SYNTHETIC", "pack:2 [numa] core:1 pu:1")
    assert puna(*command).stdout == expected


def test_bench_reports_each_combination(puna, smol_135m):
    options = ["-p", "8,16", "-n", 2, "-d", "0,70", "--parallel", 2, "-r", 2, "--json"]
    rows = json.loads(puna("bench", smol_135m, *options).stdout)
    tests = [(row["n_prompt"], row["n_gen"], row["n_depth"], row["n_parallel"]) for row in rows]
    assert tests == [(p, n, d, 2) for d in [0, 70] for p, n in [(8, 0), (16, 0), (0, 2)]]
    assert all(row["avg_ts"] > 0 and row["stddev_ts"] >= 0 for row in rows)
    assert re.search(
        r"decode 2 .*\d% \|", puna("bench", smol_135m, "-p", 0, "-n", 2, "-r", 1).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "command"),
        (["chat"], "'chat'"),
        (["run"], "MODEL"),
        (["run", "m", "hi", "--colour"], "--colour"),
        (["run", "m", "hi", "--temp", "nan"], "--temp"),
        (["run", "m", "hi", "--top-p", "1.5"], "--top-p"),
        (["run", "m", "hi", "-n", "12x"], "-n"),
        (["run", "m", "hi", "--memory", "lots"], "--memory"),
        (["run", "m", "hi", "--raw", "--system", "x"], "--raw"),
        (["run", "m"], "empty"),
        (["run", "m", "hi", "-f", ""], "-f"),
        (["run", "m", "hi", "--temp"], "--temp"),
        (["logits", "m", "--ids", "1,,2", "-o", "x"], "--ids"),
        (["bench", "m", "-p", "0", "-n", "0"], "-p"),
        (["run", "m", "-ctk", "q4_k"], "Q8_0, Q5_1"),
    ],
)
def test_wrong_usage_is_status_2(refused, arguments, named):
    assert named in refused(*arguments, status=2)


def test_bad_ids_and_instruction_sets_are_named(refused, smol_135m, tmp_path):
    command = ["logits", smol_135m, "-o", tmp_path / "o.npy", "--ids"]
    assert "49152" in refused(*command, "1,49152")
    assert re.search("3 tokens.* 2", refused(*command, "1,2,3", "-c", 2))
    assert "'neon'" in refused(*command, "1", env={"PUNA_ISA": "neon"})
    assert "--memory" in refused(*command, "1", "--memory", "1M")


def test_vector_instructions_stay_inside_their_kernels(puna_path):
    """Anywhere else, they would crash a CPU that lacks them."""
    listing = subprocess.run(
        ["objdump", "-d", "-C", "--no-show-raw-insn", puna_path],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    if "x86-64" not in listing[:200]:
        pytest.skip("only x86-64 has more than one instruction set")
    functions = [text.split("\n", 1) for text in listing.split("\n\n") if ">:\n" in text]
    with_avx = [name for name, code in functions if re.search(r":\tv[a-z]", code)]
    with_avx512 = [name for name, code in functions if re.search(r"%zmm|%k[0-7]", code)]
    with_vnni = [name for name, code in functions if "vpdpbusd" in code]
    assert with_avx512
    assert [name for name in with_avx if not re.search(r"::avx(2|vnni|512|512zen)::", name)] == []
    assert [name for name in with_avx512 if not re.search(r"::avx512(zen)?::", name)] == []
    assert [name for name in with_vnni if not re.search(r"::avx(vnni|512|512zen)::", name)] == []


def test_a_built_in_template_serves_a_model_that_has_none(puna, refused, smol_135m, editable):
    config = json.loads((editable / "tokenizer_config.json").read_text())
    del config["chat_template"]
    replace(editable / "tokenizer_config.json", json.dumps(config))
    assert "--chat-template NAME" in refused("run", editable, "Hi")
    assert "chatml, command-r" in refused("run", editable, "Hi", "--chat-template", "chat")
    ask = ["Hi\x04", "--system", "Be brief.", *GREEDY]
    named = puna("run", editable, *ask, "--chat-template", "chatml")
    own = puna("run", smol_135m, *ask)
    assert (named.stdout, counts(named)) == (own.stdout, counts(own))
    assert "left out: 04" in named.stderr


def test_a_suffix_asks_for_the_middle(puna, refused, editable):
    assert "--suffix" in refused("run", editable, "def f(", "--suffix", "):")
    text = (editable / "tokenizer.json").read_text()
    for old, new in [
        ("issue_start", "prefix"),
        ("issue_comment", "suffix"),
        ("gh_stars", "middle"),
    ]:
        text = text.replace(f"<{old}>", f"<fim_{new}>")
    replace(editable / "tokenizer.json", text)
    filled = puna("run", editable, "def f(", "--suffix", "):", *GREEDY)
    raw = puna("run", editable, "<fim_prefix>def f(<fim_suffix>):<fim_middle>", "--raw", *GREEDY)
    assert (filled.stdout, counts(filled)) == (raw.stdout, counts(raw))
