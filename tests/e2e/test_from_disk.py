"""A mixture of experts with --memory at half its file."""

import json
import logging
import re
from pathlib import Path

import pytest
from python_binding import puna as p

NOTICE = "Shared weights stay packed and resident, and experts are prefetched once routed."
# Enough to choose most of a layer's experts, which then take more than one wave.
IDS = list(range(3, 203))


@pytest.fixture(scope="module")
def model(random_model):
    path = random_model("Q8_0", "tiny-moe")
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def half(model):
    return model.stat().st_size // 2


def private_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"RssAnon:\s*(\d+) kB", status)[1])


def test_the_bits_are_the_same(logits, model, half):
    expected = logits(model, IDS)
    assert logits(model, IDS, "--memory", half).tobytes() == expected.tobytes()
    one_by_one = logits(model, IDS[:12], "--memory", half, "-b", 1, "-t", 3)
    assert one_by_one.tobytes() == expected[:12].tobytes()


@pytest.mark.parametrize("command", [["inspect"], ["logits", "--ids", "1", "-o", "/dev/null"]])
def test_commands_announce_it(puna, model, half, command):
    name, *options = command
    said = puna(name, model, *options, "--memory", half).stderr
    # Six layers of 128 experts, each three matrices of 512 by 256 at 8.5 bits.
    assert said.startswith("320.9 MB of experts do not fit") and NOTICE in said
    assert puna(name, model, *options).stderr == ""


def test_inspect_tells_of_lower_limits(puna, model):
    needs = json.loads(puna("inspect", model, "--json").stdout)["memory"]
    said = puna("inspect", model, "--memory", needs["working"] + 2_000_000).stderr
    assert "of the weights do not fit" in said and "resident" not in said
    assert "needs at least" in puna("inspect", model, "--memory", "1M").stderr


def test_the_library_announces_it(model, half, caplog):
    with caplog.at_level(logging.WARNING, "puna"):
        p.Model(model, threads=1, memory=half).close()
    assert NOTICE in caplog.text


def test_a_server_announces_it_and_keeps_under_the_limit(serve, model, half):
    request = {"prompt": IDS, "max_tokens": 8, "temperature": 0}
    limited, unlimited = serve(model, "--memory", half), serve(model)
    replies = [server.post("/v1/completions", request) for server in (limited, unlimited)]
    assert replies[0]["choices"] == replies[1]["choices"]
    assert private_bytes(limited.process) < half < private_bytes(unlimited.process)
    assert NOTICE in limited.log() and NOTICE not in unlimited.log()
    # The room that the experts leave is not lost to the cache.
    assert int(re.search(r"a context of (\d+) tokens", limited.log())[1]) > 20_000
