"""The NEON kernels under qemu-user give this machine's bits. .ci/arm builds and runs it."""

import os
import subprocess

import pytest
from tiny_models import TINY, fixture, tiny_model

BITS = os.environ["PUNA_ARM_BITS"]


def on_arm(*arguments, cpu="neoverse-n1"):
    command = ["qemu-aarch64", "-cpu", cpu, BITS, *map(str, arguments)]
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
