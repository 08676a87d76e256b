"""scripts/benchmark: its statistics and parsing, with stand-in programs."""

import sys

import numpy as np
import pytest
from benchmarks import bench_programs
from benchmarks.chart import chart
from benchmarks.processes import Failure
from benchmarks.report import Ratio, figure
from benchmarks.sections.speed import read_bench_row
from benchmarks.workers.scorer import Scorer, log_softmax, read_llama_cpp
from test_scripts import ROOT, run, write


def bench(*outputs):
    """A program that logs its arguments, and on each run reports the next list of speeds."""
    return f"""#!/bin/bash
        echo "$0 $*" >>log
        outputs=(0 {" ".join(f"'{speeds}'" for speeds in outputs)})
        for speed in ${{outputs[$(grep -c "^$0 " log)]}}; do
            echo "noise {{\\"avg_ts\\": $speed}}"
        done
    """


def benchmark(folder, *arguments):
    write(folder, {"log": "", "m": "x" * 100})
    options = ["--build", "b", "--models", ".", "--file", "m", "-t", "2"]
    result = run(sys.executable, ROOT / "scripts/benchmark", *options, *arguments, cwd=folder)
    return result, (folder / "log").read_text().splitlines()


def test_a_ratio_pairs_the_rounds():
    assert str(Ratio.of([30, 60, 20], [20, 20, 40])) == "1.50 (0.50–3.00)"
    assert [figure(x) for x in ([0.5], [1, 3, 200], [12.34], [4321.5, 4322.5])] == [
        "0.500",
        "3.00",
        "12.3",
        "4,322",
    ]


def test_each_test_meets_its_fastest_peer_in_turns_and_trials_are_remembered(tmp_path):
    # ik has a trial without -rtr and one with it, which is the fastest at pp512.
    write(
        tmp_path, {"b/puna": bench("30 8", "60 8", "20 8"), "l/llama-bench": bench("1 9", 4, 2, 1)}
    )
    write(tmp_path, {"i/llama-bench": bench("5 3", "7 2", 20, 20, 40)})
    result, calls = benchmark(tmp_path, "speed", "--llama-cpp", "l", "--ik", "i")
    assert "| m | pp512 | 30.0 | 20.0 | ik -rtr | 1.50 (0.50–3.00) |" in result.stdout
    assert "| m | tg32 | 8.00 | 2.00 | llama.cpp | 4.00 (2.00–8.00) |" in result.stdout
    assert result.stdout.split("worst ratio up")[1].splitlines()[4:6] == [
        "| 1.50 (0.50–3.00) | m, pp512 | ik -rtr |",
        "| 4.00 (2.00–8.00) | m, tg32 | llama.cpp |",
    ]
    assert "".join(call[0] for call in calls) == "lii" + "bli" + "lib" + "ibl"
    assert calls[5] == "i/llama-bench -m m -t 2 -p 512 -n 0 -r 1 -o json -rtr 1"
    drawing = "".join(chart(result.stdout))
    assert ">m, pp512<" in drawing and ">1.50×<" in drawing and drawing.count("<rect x") == 2

    write(tmp_path, {"l/llama-bench": bench(1), "i/llama-bench": bench(1)})
    _, calls = benchmark(tmp_path, "speed", "--llama-cpp", "l", "--ik", "i", "--rounds", "1")
    assert [call[0] for call in calls] == ["b", "l", "i"]


def test_depth_is_asked_for_as_each_peer_can(tmp_path):
    write(
        tmp_path, {"b/puna": bench(8), "l/llama-bench": bench(1), "i/llama-bench": bench(2, 1, 2)}
    )
    peers = ["--llama-cpp", "l", "--ik", "i", "--rounds", "1"]
    result, calls = benchmark(tmp_path, "speed", *peers, "--tests", "tg16@d64")
    assert "| m | tg16@d64 | 8.00 | 2.00 | ik | 4.00" in result.stdout
    assert "-p 0 -n 16 -d 64" in calls[0] and "-p 0 -n 0 -gp 64,16" in calls[1]


def test_missing_and_failing_peers_are_named(tmp_path):
    write(
        tmp_path, {"b/puna": bench("3 2"), "i/llama-bench": "#!/bin/sh\necho bad type >&2; exit 1"}
    )
    result, _ = benchmark(tmp_path, "speed", "--ik", "i", "--rounds", "1")
    assert result.returncode == 0
    assert "| m | pp512 | 3.00 |  | none |  |" in result.stdout
    gaps = result.stdout.split("## Not measured")[1]
    assert "llama.cpp: give --llama-cpp" in gaps and "status 1: bad type" in gaps


def test_a_failure_of_puna_fails_the_command(tmp_path):
    write(tmp_path, {"b/puna": "#!/bin/sh\necho no such model >&2; exit 1"})
    result, _ = benchmark(tmp_path, "speed")
    assert result.returncode == 1 and "no such model" in result.stdout


def test_disk_compares_each_case_with_no_limit(tmp_path):
    launcher = '#!/bin/sh\necho "limit $1" >>limits; shift; exec "$@"'
    write(tmp_path, {"b/puna": bench(10, 8, 3, 2, 100, 90, 50), "in": launcher})
    result, calls = benchmark(tmp_path, "disk", "--rounds", "1", "--under", "./in {}")
    assert [row.split(" (")[0] for row in result.stdout.splitlines() if row.startswith("| m")][
        1:
    ] == [
        "| m | tg128 | warm | 8.00 | 10.0 | 0.80",
        "| m | tg128 | under the limit | 3.00 | 10.0 | 0.30",
        "| m | tg128 | cold | 2.00 | 10.0 | 0.20",
        "| m | pp512 | warm | 90.0 | 100.0 | 0.90",
        "| m | pp512 | under the limit | 50.0 | 100.0 | 0.50",
    ]
    assert [i for i, call in enumerate(calls) if not call.endswith("--memory 50")] == [0, 4]
    assert (tmp_path / "limits").read_text() == "limit 50\n" * 2


def test_tests_share_a_run_in_the_order_of_its_output():
    groups = list(bench_programs.runs(["tg32", "tg16 × 8", "pp512", "pp8"]))
    assert [bench_programs.sizes(tests) for tests in groups] == [
        ["-p", "512,8,8,8,8,8", "-n", "32"],
        ["-p", "0", "-n", "16"],
    ]
    contender = bench_programs.contender("x", lambda _: ["7", "1", "9", "2", "3", "8", "5"])
    assert contender.measure(["tg32", "pp512", "pp8"]) == {"pp512": 7, "pp8": 3, "tg32": 5}
    with pytest.raises(Failure, match="for 1 tests"):
        contender.measure(["tg32"])
    with pytest.raises(Failure, match="not a test"):
        contender.measure(["tg0"])


def test_the_table_of_llama_batched_bench_is_read():
    table = (
        "|    PP |     TG |    B |   N_KV |   T_PP s | S_PP t/s |   T_TG s | S_TG t/s |\n"
        "|     1 |     16 |    8 |    136 |    0.120 |    66.41 |    1.963 |    65.21 |\n"
    )
    assert bench_programs.table_speeds(table) == ["65.21"]


def test_the_share_of_the_bandwidth_is_read():
    row = "|       1 |   512 | decode 8     |      0 |        1 |        88.89 ± 0.00 |       83% |"
    assert read_bench_row(row) == (88.89, 0.83)


def test_scores_follow_their_definitions():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(2, 3, 50)).astype(np.float32)
    p, q = (x - np.log(np.exp(x).sum(axis=1, keepdims=True)) for x in logits.astype(float))
    scorer = Scorer([[0] * 8], "")
    scorer.use([log_softmax(logits[0])])
    top = np.argsort(-p)[:, :5]
    error = np.abs(np.take_along_axis(p - q, top, 1)).mean()
    divergence = (np.exp(p) * (p - q)).sum(axis=1).mean()
    assert scorer.score([log_softmax(logits[1])]) == pytest.approx((error, divergence), rel=1e-4)


def test_a_token_far_below_the_first_does_not_count():
    scorer = Scorer([[0] * 4], "")
    scorer.use([np.float32([[0, -20]])])
    assert scorer.score([np.float32([[0, -16]])]) == (0, 0)


def test_the_file_of_llama_perplexity_is_read(tmp_path):
    # One chunk of 4 tokens has one row. An odd vocabulary is padded.
    head = b"_logits_" + np.int32([4, 3, 1, 0, 1, 2, 0]).tobytes()
    path = tmp_path / "logits"
    path.write_bytes(head + np.float32([0.5, -4]).tobytes() + np.uint16([0, 2, 7, 0]).tobytes())
    assert [rows.tolist() for rows in read_llama_cpp(path, [[0, 1, 2, 0]])] == [[[-4, -3, -0.5]]]
    with pytest.raises(Failure, match="other tokens"):
        list(read_llama_cpp(path, [[0, 1, 2, 1]]))
