"""`puna quantize`, `imatrix` and `perplexity`. The gguf package reads what they write."""

import contextlib
import json
import os
import re
import resource
import signal
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
import serving
import tiny_models

PROSE = Path(__file__).resolve().parents[2] / "LICENSE"
TYPES = (
    "F32 F16 BF16 Q8_0 Q6_K Q5_1 Q5_0 Q5_K_M Q5_K_S Q4_1 Q4_0 Q4_K_M Q4_K_S IQ4_NL IQ4_XS MXFP4 "
    "Q3_K_L Q3_K_M Q3_K_S IQ3_M IQ3_S IQ3_XS IQ3_XXS Q2_K Q2_K_S IQ2_M IQ2_S IQ2_XS IQ2_XXS "
    "IQ1_M IQ1_S"
)
DOWN = "blk.0.ffn_down.weight"


def write_model(path, inner=256, experts=0, change=None):
    """Two layers of width 256, which read bytes, with a context of 64."""
    shapes = {"token_embd": (257, 256), "output": (257, 256), "output_norm": (256,)}
    for layer in ("blk.0.", "blk.1."):
        shapes |= {f"{layer}{name}_norm": (256,) for name in ("attn", "ffn")}
        shapes |= {f"{layer}attn_{name}": (256, 256) for name in ("q", "k", "v", "output")}
        for name, shape in {"gate": (inner, 256), "up": (inner, 256), "down": (256, inner)}.items():
            ending, shape = ("_exps", (experts, *shape)) if experts else ("", shape)
            shapes[f"{layer}ffn_{name}{ending}"] = shape
        if experts:
            shapes[f"{layer}ffn_gate_inp"] = (experts, 256)
    tensors = tiny_models.seeded_tensors({f"{name}.weight": s for name, s in shapes.items()})
    if change:
        change(tensors)
    settings = {
        "llama.block_count": 2,
        "llama.context_length": 64,
        "llama.embedding_length": 256,
        "llama.feed_forward_length": inner,
        "llama.attention.head_count": 4,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": [*serving.byte_spellings(), "ÿÿ"],
        "tokenizer.ggml.merges": ["ÿ ÿ"],
    } | ({"llama.expert_count": experts, "llama.expert_used_count": 1} if experts else {})
    return tiny_models.write_gguf(path, "llama", settings, tensors)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("source") / "model.gguf")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.gguf"


def stored(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def weights(path):
    return {name: gguf.dequantize(t.data, t.tensor_type) for name, t in stored(path).items()}


def figure(done, label):
    return float(re.search(rf"^{label} +([\d.]+)", done.stdout, re.MULTILINE)[1])


def quality(puna, path, base, *options):
    return json.loads(
        puna("perplexity", path, "-f", PROSE, "--base", base, "--json", *options).stdout
    )


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


@pytest.mark.parametrize("name", TYPES.split())
def test_a_type_is_written_as_planned_and_as_near_as_its_bits_allow(puna, model, out, name):
    planned = puna("quantize", model, out, "--type", name, "--fast", "--dry-run")
    assert not out.exists()
    puna("quantize", model, out, "--type", name, "--fast")
    assert figure(planned, "size") == out.stat().st_size
    file_type = gguf.GGUFReader(out).get_field("general.file_type").contents()
    assert name in gguf.LlamaFileType(file_type).name
    exact, rounded = weights(model), weights(out)
    for key, tensor in stored(out).items():
        assert re.search(
            rf"^{key} +\[.*\] +{tensor.tensor_type.name} ", planned.stdout, re.MULTILINE
        )
        bits = 8 * tensor.n_bytes / tensor.n_elements
        error = np.mean((rounded[key] - exact[key]) ** 2) / np.mean(exact[key] ** 2)
        # Shannon's bound is 4^-bits. A float spends up to eight bits on its exponent.
        assert error < min(0.3, 4 ** ((8 if bits >= 16 else 1.35) - bits)), key


@pytest.mark.parametrize(
    "options",
    [
        ["--type", "Q4_K_M", "--fast"],
        ["--type", "IQ3_S", "--chunks", 4],
        ["--size", "600K", "--chunks", 4],
    ],
)
def test_the_file_is_the_same_for_any_threads_memory_and_cpu(puna, model, out, options):
    def written(*more, **env):
        puna("quantize", model, out, *options, *more, env=env)
        return out.read_bytes()

    assert written("-t", 1) == written("-t", 3, "--memory", "100M") == written(PUNA_ISA="scalar")


def test_a_size_is_filled_and_never_passed(puna, refused, model, out):
    divergences = []
    for size in (350_000, 600_000, 900_000):
        options = ("--size", size, "--calibrate", PROSE)
        planned = puna("quantize", model, out, *options, "--dry-run")
        done = puna("quantize", model, out, *options)
        assert 0.98 * size < figure(planned, "size") == out.stat().st_size <= size
        assert 0 < figure(done, "same top token") <= 100
        divergences.append(figure(done, "KL divergence"))
    assert divergences[0] > 2 * divergences[1] > 4 * divergences[2] > 0
    assert "needs at least" in refused("quantize", model, out, "--size", "100K")


def test_a_size_goes_to_the_tensors_that_count(puna, tmp_path, out):
    def quieten(tensors):
        tensors[DOWN] /= 100

    source = write_model(tmp_path / "model.gguf", change=quieten)
    puna("quantize", source, out, "--size", "700K", "--calibrate", PROSE)
    sizes = {name: tensor.n_bytes for name, tensor in stored(out).items()}
    assert sizes[DOWN] < 0.7 * sizes["blk.1.ffn_down.weight"]


def test_a_size_gives_short_blocks_to_a_matrix_with_a_huge_input(puna, model, tmp_path, out):
    def stretch(tensors):  # the model computes the same
        tensors["output_norm.weight"][5] *= 300
        tensors["output.weight"][:, 5] /= 300

    def block_length(source):
        puna("quantize", source, out, "--size", "600K", "--calibrate", PROSE)
        return gguf.GGML_QUANT_SIZES[stored(out)["output.weight"].tensor_type][0]

    assert block_length(model) == 256
    assert block_length(write_model(tmp_path / "model.gguf", change=stretch)) == 32


def test_calibration_spares_the_column_that_an_attention_sink_is_in(puna, tmp_path, out):
    def add_sink(tensors):
        tensors["token_embd.weight"][ord(".")] = np.eye(256)[7]
        tensors["blk.0.attn_norm.weight"][7] = 0.3

    source = write_model(tmp_path / "model.gguf", change=add_sink)
    puna("quantize", source, out, "--type", "Q4_0", "--calibrate", PROSE)
    name = "blk.0.attn_v.weight"
    errors = ((weights(out)[name] - weights(source)[name]) ** 2).mean(axis=0)
    assert errors[7] < 0.4 * np.median(errors)


def test_calibration_loses_less_than_a_matrix_and_that_less_than_none(puna, smol_135m, tmp_path):
    text, base, matrix = tmp_path / "text", tmp_path / "base.gguf", tmp_path / "matrix.gguf"
    other = tmp_path / "other"
    text.write_text(topics["compound"])
    other.write_text(topics["string-methods"])
    puna("quantize", smol_135m, base, "--type", "F16")
    puna("imatrix", base, "-f", text, "-o", matrix, "--chunks", 4)
    losses = []
    for options in (["--fast"], ["--imatrix", matrix], ["--calibrate", text, "--chunks", 4]):
        puna("quantize", base, tmp_path / "out.gguf", "--type", "Q4_0", *options)
        scoring = ("-f", other, "--base", base, "--json", "-c", 128, "--chunks", 8)
        done = puna("perplexity", tmp_path / "out.gguf", *scoring)
        losses.append(json.loads(done.stdout)["mean_kld"])
    assert losses == sorted(losses, reverse=True)


def test_overrides_come_before_the_mix_and_must_apply(puna, refused, model, out):
    command = ("quantize", model, out, "--type", "q4_0", "--fast", "--tensor-type")
    puna(*command, "blk.1.attn_v=f16", "--tensor-type", "attn_v=q8_0")
    types = {name: tensor.tensor_type.name for name, tensor in stored(out).items()}
    names = ("blk.1.attn_v", "blk.0.attn_v", "blk.0.attn_k", "blk.0.attn_norm")
    assert [types[f"{name}.weight"] for name in names] == ["F16", "Q8_0", "Q4_0", "F32"]
    assert "'attn_w'" in refused(*command, "attn_w=q8_0")
    assert "'Q9_0'" in refused(*command, "attn_v=q9_0", status=2)
    assert "Q4_K_M" in refused("quantize", model, out, "--type", "Q4", status=2)


@pytest.mark.parametrize(("width", "expected"), [(256, "Q4_K"), (320, "Q5_0"), (33, "F16")])
def test_a_width_that_a_type_does_not_divide_is_shown(puna, tmp_path, out, width, expected):
    done = puna(
        "quantize", write_model(tmp_path / "in.gguf", width), out, "--type", "Q4_K_S", "--fast"
    )
    tensors = stored(out)
    assert tensors[DOWN].tensor_type.name == expected
    line = next(line for line in done.stderr.splitlines() if line.startswith(DOWN))
    assert expected in line
    assert ("multiple of 256" in line) == (width != 256)
    bits = (
        8 * sum(t.n_bytes for t in tensors.values()) / sum(t.n_elements for t in tensors.values())
    )
    assert figure(done, "bits per weight") == round(bits, 2)


def test_shards_hold_the_same_and_join_again(puna, logits, model, tmp_path, out):
    puna("quantize", model, out, "--type", "Q8_0", "--fast")
    puna(
        "quantize",
        model,
        tmp_path / "part.gguf",
        "--type",
        "Q8_0",
        "--fast",
        "--split-max-size",
        "400K",
    )
    shards = sorted(tmp_path.glob("part-*"))
    assert [shard.name for shard in shards] == [f"part-0000{i}-of-00004.gguf" for i in range(1, 5)]
    assert max(shard.stat().st_size for shard in shards) <= 400_000
    assert (logits(shards[1], [1, 2, 3]) == logits(out, [1, 2, 3])).all()
    puna("quantize", shards[1], tmp_path / "joined.gguf", "--type", "COPY")
    assert (tmp_path / "joined.gguf").read_bytes() == out.read_bytes()


@pytest.mark.parametrize("options", [["--fast"], ["--chunks", 2]])
def test_a_weight_that_is_not_finite_is_named(puna, tmp_path, out, options):
    def damage(tensors):
        tensors[DOWN][7, 3] = np.nan

    out.write_text("old")
    source = write_model(tmp_path / "in.gguf", change=damage)
    done = puna("quantize", source, out, "--type", "Q4_0", *options, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"row 7 of tensor '{DOWN}'" in done.stderr.splitlines()[-1]
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


def test_an_expert_that_is_never_chosen_counts_alike_and_is_reported(puna, tmp_path, out):
    def tie(tensors):
        tensors["blk.0.ffn_gate_inp.weight"][:] = 0

    source = write_model(tmp_path / "in.gguf", experts=2, change=tie)
    done = puna("quantize", source, out, "--type", "Q4_K_S", "--calibrate", PROSE)
    name = "blk.0.ffn_up_exps.weight"
    assert f"{name}: 1 of 2 experts were never chosen" in done.stderr
    assert "blk.1.ffn_up_exps.weight: " not in done.stderr
    errors = ((weights(out)[name] - weights(source)[name]) ** 2).mean(axis=(1, 2))
    assert errors[1] <= errors[0]


def test_no_failure_touches_the_old_file(puna_path, refused, model, out):
    out.write_text("old")
    command = [puna_path, "quantize", model, out, "--type", "Q4_0"]

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    full = subprocess.run(
        [*command, "--fast"], preexec_fn=small_disk, capture_output=True, check=False
    )
    assert full.returncode == 1
    assert b"cannot write" in full.stderr

    def is_writing(process):
        with contextlib.suppress(FileNotFoundError):  # a descriptor was closed meanwhile
            links = Path(f"/proc/{process.pid}/fd").iterdir()
            return any(link.readlink().parent == out.parent for link in links)

    # Under nohup, the program would inherit an ignored SIGHUP.
    slow = ["env", "--default-signal", *command, "--chunks", "4096"]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        with subprocess.Popen(slow, stderr=subprocess.PIPE) as process:
            next(line for line in process.stderr if line.startswith(b"output.weight"))
            serving.wait_until(lambda: is_writing(process))
            process.send_signal(number)
            process.communicate()
        assert (out.read_text(), os.listdir(out.parent)) == ("old", [out.name])
    assert "the model itself" in refused("quantize", model, model, "--type", "Q4_0")
    assert "is an input" in refused(*command[1:], "--calibrate", out)
    assert "cannot write" in refused("quantize", model, out.parent / "no" / "out", "--size", "600K")


def test_a_matrix_has_the_sums_of_squares_of_the_inputs(puna, model, out):
    puna("imatrix", model, "-f", PROSE, "-o", out, "--chunks", 3)
    rows = weights(model)["token_embd.weight"][list(PROSE.read_bytes()[:192])]
    normed = rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + 1e-5)
    expected = ((normed * weights(model)["blk.0.attn_norm.weight"]) ** 2).sum(axis=0)
    matrix = weights(out)
    np.testing.assert_allclose(matrix["blk.0.attn_k.weight.in_sum2"].ravel(), expected, rtol=1e-4)
    assert matrix["blk.0.attn_k.weight.counts"].ravel().tolist() == [192]


def test_a_matrix_that_is_damaged_or_of_another_model_is_refused(
    puna, refused, model, tmp_path, out
):
    matrix = tmp_path / "matrix.gguf"
    options = (out, "--type", "Q4_0", "--imatrix", matrix)
    puna("imatrix", model, "-f", PROSE, "-o", matrix)
    assert "another model" in refused(
        "quantize", write_model(tmp_path / "wide.gguf", 320), *options
    )
    next(t for t in gguf.GGUFReader(matrix, "r+").tensors if t.name == f"{DOWN}.in_sum2").data.flat[
        5
    ] = np.inf
    assert re.search(f"{DOWN}.*not finite", refused("quantize", model, *options))
    puna("imatrix", write_model(tmp_path / "moe.gguf", experts=2), "-f", PROSE, "-o", matrix)
    assert "another model" in refused("quantize", model, *options)
    os.truncate(matrix, matrix.stat().st_size - 100)
    assert str(matrix.stat().st_size) in refused("quantize", model, *options)


def test_perplexity_scores_the_second_half_of_each_chunk(puna, logits, model, out):
    puna("quantize", model, out, "--type", "Q3_K_S", "--fast")
    chunks = np.array(list(PROSE.read_bytes()[:128])).reshape(2, 64)
    own, base = (log_softmax(np.array([logits(m, c)[32:63] for c in chunks])) for m in (out, model))
    surprise = -np.take_along_axis(own, chunks[:, 33:, None], axis=2).mean()
    result = quality(puna, out, model, "--chunks", 2)
    assert result["perplexity"] == pytest.approx(np.exp(surprise), rel=1e-5)
    assert result["mean_kld"] == pytest.approx(
        (np.exp(base) * (base - own)).sum(axis=2).mean(), rel=1e-4
    )
    assert result["same_top"] == pytest.approx((own.argmax(axis=2) == base.argmax(axis=2)).mean())


def test_a_text_may_have_a_byte_order_mark_but_must_fill_a_chunk(puna, refused, model, tmp_path):
    text = tmp_path / "text"
    text.write_bytes(b"\xef\xbb\xbf" + PROSE.read_bytes())
    assert (
        puna("perplexity", model, "-f", text).stdout
        == puna("perplexity", model, "-f", PROSE).stdout
    )
    text.write_text("short")
    assert "5 tokens" in refused("perplexity", model, "-f", text)
