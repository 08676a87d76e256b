"""The Arm build under qemu-user gives this machine's bits. .ci/arm builds and runs it."""

import os
import subprocess
from pathlib import Path

import pytest
from tiny_models import TINY, fixture, tiny_model

BITS = Path(os.environ["PUNA_ARM_BITS"])
ROOT = Path(__file__).resolve().parents[2]


def on_arm(*arguments, program="bits", cpu="neoverse-n1"):
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu]
    command = [*emulator, BITS.with_name(program), *map(str, arguments)]
    environment = {key: value for key, value in os.environ.items() if key != "PUNA_ISA"}
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment).stdout


def test_every_kernel_equals_the_reference():
    isa, *checks = on_arm().decode().splitlines()
    assert isa == "neon"
    assert len(checks) > 40
    assert [check for check in checks if not check.endswith(": ok")] == []


def test_a_core_with_no_dot_product_runs_the_reference():
    assert on_arm(cpu="cortex-a53") == b"scalar\n"


@pytest.mark.parametrize("name", [name for name in TINY if name.endswith(".gguf")])
def test_each_architecture_gives_the_same_bits(logits, tmp_path, name):
    model, ids = tiny_model(tmp_path, name), fixture(name)["ids"][:30]
    assert on_arm(model, "F16", "F16", *ids) == logits(model, ids).tobytes()


@pytest.mark.parametrize(
    ("weights", "keys", "values"),
    [("Q4_K", "Q8_0", "Q4_1"), ("IQ2_S", "Q5_1", "BF16"), ("F8_E4M3", "Q4_0", "Q5_0")],
)
def test_other_types_give_the_same_bits(logits, random_model, weights, keys, values):
    model = random_model(weights)
    ours = logits(model, range(26), "-ctk", keys, "-ctv", values)
    assert on_arm(model, keys, values, *range(26)) == ours.tobytes()


def test_a_reply_through_the_library_is_the_same(puna, tiny_chat):
    prompt = "Où est 東京?"
    expected = puna("run", tiny_chat, prompt, "--seed", 1, "-n", 40).stdout
    assert len(expected) > 10
    assert on_arm(tiny_chat, prompt, program="chat").decode() == expected


@pytest.fixture(scope="module")
def resume_here(puna_path, tmp_path_factory):
    build, program = puna_path.parent, tmp_path_factory.mktemp("native") / "resume"
    links = [f"-L{build}", f"-Wl,-rpath,{build}", "-lpuna"]
    source = ROOT / "tests/arm/resume.c"
    subprocess.run(["cc", f"-I{ROOT}/include", source, "-o", program, *links], check=True)
    return lambda *arguments: subprocess.check_output([program, *map(str, arguments)])


@pytest.mark.parametrize(
    ("name", "cache"),
    [("llama3", "q8_0"), ("gemma3", "f16"), ("deepseek-v3", "bf16"), ("qwen35", "q4_1")],
)
def test_a_saved_state_goes_there_and_back(logits, resume_here, tmp_path, name, cache):
    model, ids = tiny_model(tmp_path, f"{name}.gguf"), fixture(f"{name}.gguf")["ids"][:30]
    expected = logits(model, ids, "-ctk", cache, "-ctv", cache)
    saved = (model, cache, tmp_path / "state")
    resume_here(*saved, *ids[:11])
    assert on_arm(*saved, *ids[11:21], program="resume") == expected[20].tobytes()
    assert resume_here(*saved, *ids[21:]) == expected[-1].tobytes()
