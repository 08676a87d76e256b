"""LoRA against PEFT and NumPy: at run time, merged, and chosen by each request."""

import json
import shutil

import gguf
import numpy as np
import pytest
import tiny_encoders
from safetensors.numpy import load_file
from serving import chat_model, together
from tiny_adapters import (
    CASES,
    CONVERTED,
    FIXTURES,
    ROOT,
    fixture,
    pairs_for,
    seeded_halves,
    tensors_of,
    tiny_adapter,
    write_peft,
)
from tiny_models import gguf_contents, log_probability_error, tiny_folder, write_folder, write_gguf

TOLERANCE = 0.01
IDS = range(20)
QUERY = ROOT + "model.layers.0.self_attn.q_proj"


@pytest.fixture
def folder(tmp_path):
    return tiny_folder(tmp_path / "model", "llama3")


@pytest.fixture
def model(folder):
    return write_gguf(folder.with_suffix(".gguf"), *gguf_contents(folder))


def summed(folder, *adapters):
    """The folder with (adapter of `pairs_for`, scale) added to its weights."""
    tensors = load_file(folder / "model.safetensors")
    for adapter, scale in adapters:
        halves = load_file(adapter / "adapter_model.safetensors")
        for name in tensors:
            stem = ROOT + name.removesuffix("weight")
            if stem + "lora_A.weight" in halves:
                a, b = (halves[f"{stem}lora_{half}.weight"].astype(np.float32) for half in "AB")
                tensors[name] = tensors[name] + 2 * scale * b @ a
    config = json.loads((folder / "config.json").read_text())
    return write_folder(shutil.copytree(folder, folder.parent / "summed"), config, tensors)


@pytest.mark.parametrize("name", CASES)
def test_a_peft_folder_matches_peft_with_the_same_bits_every_way(logits, isas, tmp_path, name):
    expected = fixture(name)
    base, ids = tiny_folder(tmp_path / "model", expected["model"]), expected["ids"]
    adapter = tiny_adapter(tmp_path / "lora", name)
    ours, without = logits(base, ids, "--lora", adapter), logits(base, ids)
    assert log_probability_error(ours, expected) < TOLERANCE
    assert log_probability_error(without, expected) > 5 * TOLERANCE
    for isa, batch, threads in zip(isas, [33, 1, 7, 2, 5], [2, 1, 3, 1, 2], strict=False):
        options = ["--lora", adapter, "-b", batch, "-t", threads]
        assert logits(base, ids, *options, env={"PUNA_ISA": isa}).tobytes() == ours.tobytes()
    assert logits(base, ids, "--lora", adapter, "--rows", 3).tobytes() == ours[-3:].tobytes()
    assert logits(base, ids, "--lora", f"{adapter}:0").tobytes() == without.tobytes()


@pytest.mark.parametrize("name", [*CASES, *(f"{name}.gguf" for name in CONVERTED)])
def test_either_format_matches_peft_on_either_model_and_merged(puna, logits, tmp_path, name):
    """The GGUF adapters are llama.cpp's conversions."""
    expected = fixture(name.removesuffix(".gguf"))
    adapter = FIXTURES / name if name.endswith(".gguf") else tiny_adapter(tmp_path / "lora", name)
    folder = tiny_folder(tmp_path / "model", expected["model"])
    model, merged = tmp_path / "model.gguf", tmp_path / "merged.gguf"
    puna("quantize", folder, model, "--type", "F32")
    puna("quantize", folder, merged, "--type", "F32", "--lora", adapter)
    for base, *options in [[folder, "--lora", adapter], [model, "--lora", adapter], [merged]]:
        ours = logits(base, expected["ids"], *options)
        assert log_probability_error(ours, expected) < TOLERANCE, base


def test_several_adapters_add_up_at_their_scales(logits, isas, folder):
    small, large = pairs_for(folder, 3), pairs_for(folder, 300, part="mlp")
    ours = logits(folder, IDS, "--lora", f"{small}:-0.5", "--lora-scaled", f"{large}:0.25")
    expected = logits(summed(folder, (small, -0.5), (large, 0.25)), IDS)
    assert np.abs(ours - expected).mean() < TOLERANCE < np.abs(ours - logits(folder, IDS)).mean()
    for isa in isas:
        again = logits(folder, IDS, "--lora", f"{small}:-0.5,{large}:0.25", env={"PUNA_ISA": isa})
        assert again.tobytes() == ours.tobytes()


@pytest.fixture
def wide(random_model, tmp_path):
    """A model whose rows hold whole blocks, and an adapter of all its layers' matrices."""
    model, shapes = random_model("F32"), {}
    for tensor in gguf.GGUFReader(model).tensors:
        if tensor.name.startswith("blk.") and tensor.data.ndim == 2:
            shapes[tensor.name + ".lora_a"] = [32, tensor.data.shape[1]]
            shapes[tensor.name + ".lora_b"] = [tensor.data.shape[0], 32]
    return model, seeded_halves(shapes)


def write_adapter(path, tensors, architecture="llama", **more):
    settings = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": 64.0}
    return write_gguf(path, architecture, settings | more, tensors)


def test_a_bf16_adapter_gives_the_bits_of_its_values_in_f32(logits, isas, wide, tmp_path):
    model, halves = wide
    kind = gguf.GGMLQuantizationType.BF16
    stored = {name: gguf.quantize(np.float32(values), kind) for name, values in halves.items()}
    narrow = write_adapter(tmp_path / "a.gguf", {name: (kind, b) for name, b in stored.items()})
    floats = {name: gguf.dequantize(b, kind) for name, b in stored.items()}
    expected = logits(model, IDS, "--lora", write_adapter(tmp_path / "f.gguf", floats))
    for isa in isas:
        ours = logits(model, IDS, "--lora", narrow, env={"PUNA_ISA": isa})
        assert ours.tobytes() == expected.tobytes()


def test_it_applies_over_quantized_weights_and_may_be_quantized(puna, logits, isas, wide, tmp_path):
    model, halves = wide
    adapter = write_adapter(tmp_path / "a.gguf", halves)
    exact = logits(model, IDS, "--lora", adapter)
    effect = np.abs(exact - logits(model, IDS)).mean()
    kind = gguf.GGMLQuantizationType.Q8_0
    blocks = {name: (kind, gguf.quantize(half, kind)) for name, half in halves.items()}
    adapter = write_adapter(tmp_path / "b.gguf", blocks)
    puna("quantize", model, tmp_path / "q.gguf", "--type", "Q8_0", "--fast")
    ours = logits(tmp_path / "q.gguf", IDS, "--lora", adapter)
    assert np.abs(ours - exact).mean() < effect / 10
    for isa in isas:
        again = logits(tmp_path / "q.gguf", IDS, "--lora", adapter, "-b", 3, env={"PUNA_ISA": isa})
        assert again.tobytes() == ours.tobytes()


def test_merging_comes_before_rounding_at_any_thread_count(puna, wide, tmp_path):
    model, halves = wide
    adapter = write_adapter(tmp_path / "a.gguf", halves)

    def quantized(source, kind, *options):
        output = tmp_path / f"{len(list(tmp_path.iterdir()))}.gguf"
        puna("quantize", source, output, "--type", kind, "--fast", *options)
        return output

    twice = ["--lora", f"{adapter}:0.5", "--lora", f"{adapter}:0.25"]
    merged = quantized(model, "F32", *twice)
    before = {tensor.name: tensor.data for tensor in gguf.GGUFReader(model).tensors}
    for tensor in gguf.GGUFReader(merged).tensors:
        a, b = (np.float32(halves.get(f"{tensor.name}.lora_{x}", 0)) for x in "ab")
        np.testing.assert_allclose(tensor.data, before[tensor.name] + 1.5 * np.dot(b, a), atol=1e-5)
    expected = quantized(merged, "Q4_0").read_bytes()
    for threads in [1, 3]:
        assert quantized(model, "Q4_0", *twice, "-t", threads).read_bytes() == expected
    unchanged = quantized(model, "Q4_0", "--lora", f"{adapter}:0")
    assert unchanged.read_bytes() == quantized(model, "Q4_0").read_bytes()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"use_dora": True}, "DoRA"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"alora_invocation_tokens": [1, 2]}, "activated LoRA"),
        ({"peft_type": "IA3"}, "'IA3'"),
        ({"bias": "all"}, "biases"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "layer_replication"),
        ({"init_lora_weights": "pissa_niter_4"}, "'pissa_niter_4'"),
        ({"r": 3}, "has rank 2"),
        ({"rank_pattern": {"(": 2}}, "rank_pattern"),
        ({"lora_alpha": "16"}, "lora_alpha"),
    ],
)
def test_a_peft_variant_is_refused_by_name(refused, folder, tmp_path, change, named):
    adapter = tiny_adapter(tmp_path / "lora", "llama", **change)
    message = refused("inspect", folder, "--lora", adapter)
    assert named in message
    assert str(adapter) in message


def pair(stem, inputs, outputs, value=1):
    a, b = np.full((2, inputs), value, np.float32), np.ones((outputs, 2), np.float32)
    return {stem + ".lora_A.weight": a, stem + ".lora_B.weight": b}


@pytest.mark.parametrize(
    ("tensors", "named"),
    [
        (pair(QUERY.replace(".0.", ".7."), 4, 4), "no place"),
        (pair(ROOT + "model.norm", 4, 4), "no place"),
        (pair(QUERY, 4, 4), "q_proj.lora_B.weight"),
        (pair(QUERY, 4, 4, np.nan), "not finite"),
        ({QUERY + ".lora_B.weight": np.ones((4, 2), np.float32)}, "lora_A.weight' is missing"),
        (pair(ROOT + "model.vision_tower.q_proj", 4, 4), "no LoRA tensors"),
    ],
)
def test_tensors_that_do_not_fit_are_refused_by_name(refused, folder, model, tensors, named):
    adapter = write_peft(folder.with_name("lora"), fixture("llama")["config"], tensors)
    assert named in refused("inspect", folder, "--lora", adapter)
    assert named in refused("inspect", model, "--lora", adapter)


def test_a_saved_table_must_be_the_models_own(refused, folder, tmp_path):
    stored = fixture("llama-tied-table")
    tensors = tensors_of(stored)
    tensors[ROOT + "model.embed_tokens.base_layer.weight"][-1] *= 1.1
    adapter = write_peft(tmp_path / "lora", stored["config"], tensors)
    assert "not the model's own" in refused("inspect", folder, "--lora", adapter)


def test_stacks_in_an_older_layout_are_refused(refused, tmp_path):
    adapter = tiny_adapter(tmp_path / "lora", "qwen3moe-stacks", peft_version="0.19.0")
    assert "0.19.1" in refused("inspect", tiny_folder(tmp_path, "qwen3moe"), "--lora", adapter)


def halves_of(name):
    return seeded_halves({f"{name}.weight.lora_a": [2, 4], f"{name}.weight.lora_b": [4, 2]})


def test_a_gguf_that_is_not_this_models_lora_is_refused_by_name(refused, folder, model, tmp_path):
    tensors = {each.name: each.data for each in gguf.GGUFReader(FIXTURES / "llama.gguf").tensors}
    norm = {"output_norm.weight": np.ones(4, np.float32)}
    for adapter, named in [
        (model, "not an adapter"),
        (write_adapter(tmp_path / "a", tensors, "qwen2"), "'qwen2'"),
        (write_adapter(tmp_path / "b", tensors | norm), "'output_norm.weight'"),
        (write_adapter(tmp_path / "c", tensors, **{"adapter.type": "ia3"}), "'ia3'"),
        (
            write_adapter(tmp_path / "d", tensors, **{"adapter.alora.invocation_tokens": [1]}),
            "activated LoRA",
        ),
        (write_adapter(tmp_path / "e", tensors | halves_of("blk.0.attn_q")), "another model"),
        (write_adapter(tmp_path / "f", tensors | halves_of("blk.7.attn_q")), "no place"),
        (tmp_path / "absent.gguf", "absent.gguf"),
        (tmp_path, "adapter_config.json is missing"),
    ]:
        assert named in refused("inspect", model, "--lora", adapter)
        assert named in refused("inspect", folder, "--lora", adapter)


@pytest.mark.parametrize("kept", [100, -40])
def test_a_cut_adapter_is_refused_with_its_size(refused, folder, model, tmp_path, kept):
    weights = tiny_adapter(tmp_path / "lora", "llama") / "adapter_model.safetensors"
    (tmp_path / "a.gguf").write_bytes((FIXTURES / "llama.gguf").read_bytes())
    for base, file in [(folder, weights), (model, tmp_path / "a.gguf")]:
        file.write_bytes(file.read_bytes()[:kept])
        message = refused("inspect", base, "--lora", file)
        assert all(part in message for part in [str(file), "cut short", str(file.stat().st_size)])


def test_mistakes_in_the_command_line_lose_nothing(refused, model, tmp_path):
    adapter = tmp_path / "a.gguf"
    adapter.write_bytes((FIXTURES / "llama.gguf").read_bytes())
    for arguments, named in [
        (["inspect", model, "--lora", f"{adapter}:nan"], "'nan'"),
        (["run", model, "--lora-scaled", adapter, "0.5"], "FILE:SCALE"),
        (["serve", model, model, "--lora", adapter], "one model"),
        (["quantize", model, adapter, "--type", "F16", "--lora", adapter], "adapter"),
    ]:
        assert named in refused(*arguments, status=2)
    assert adapter.read_bytes() == (FIXTURES / "llama.gguf").read_bytes()


def test_inspect_counts_an_adapters_memory(puna, folder):
    adapter = pairs_for(folder, 64)
    without, ours = (
        json.loads(puna("inspect", folder, "--json", *options).stdout)["memory"]
        for options in [[], ["--lora", adapter]]
    )
    stored = sum(half.nbytes for half in load_file(adapter / "adapter_model.safetensors").values())
    assert stored <= ours["adapters"] == ours["total"] - without["total"] < 1.5 * stored


@pytest.fixture
def chat(tmp_path):
    return chat_model(tmp_path / "chat")


def test_run_embed_and_perplexity_use_the_adapter(puna, chat, tmp_path):
    adapter = pairs_for(chat, 3)
    (tmp_path / "text").write_text("The three longest rivers in Europe. " * 4)

    def results(*model):
        text = ["-f", tmp_path / "text", "-c", 32, "--json"]
        return (
            puna("run", *model, "--raw", "Hello", "-n", 8, "--temp", 0).stdout,
            json.loads(puna("embed", *model, "--pooling", "mean", input="Hello\n").stdout),
            json.loads(puna("perplexity", *model, *text).stdout)["perplexity"],
        )

    ours, expected = results(chat, "--lora", adapter), results(summed(chat, (adapter, 1)))
    without = results(chat)
    assert ours[0] == expected[0] != without[0]
    for own, right, plain in zip(ours[1:], expected[1:], without[1:], strict=True):
        assert np.abs(np.subtract(own, right)).max() < np.abs(np.subtract(own, plain)).max() / 20


def test_an_importance_matrix_is_that_of_the_adapted_model(puna, chat, tmp_path):
    adapter = pairs_for(chat, 3)
    (tmp_path / "text").write_text("The three longest rivers in Europe. " * 4)

    def sums(*model):
        puna("imatrix", *model, "-f", tmp_path / "text", "-c", 32, "-o", tmp_path / "m.gguf")
        return np.concatenate(
            [x.data.ravel() for x in gguf.GGUFReader(tmp_path / "m.gguf").tensors]
        )

    ours, expected = sums(chat, "--lora", adapter), sums(summed(chat, (adapter, 1)))
    assert np.abs(ours - expected).max() < np.abs(ours - sums(chat)).max() / 20


def test_an_encoder_takes_an_adapter_at_run_time_and_merged(puna, tmp_path):
    folder = tiny_encoders.tiny_model(tmp_path / "model", "bert")
    adapter = pairs_for(folder, 3, part="encoder.layer")
    puna("quantize", folder, tmp_path / "m.gguf", "--type", "F32", "--lora", adapter)

    def embedding(*model):
        return np.array(json.loads(puna("embed", *model, input="Hello there\n").stdout))

    expected = embedding(summed(folder, (adapter, 1)))
    effect = np.abs(expected - embedding(folder)).max()
    for ours in [embedding(folder, "--lora", adapter), embedding(tmp_path / "m.gguf")]:
        assert np.abs(ours - expected).max() < effect / 20


PROMPT = {"prompt": "The three longest rivers in Europe. " * 3, "max_tokens": 4, "temperature": 0}
SCORED = PROMPT | {"logprobs": 3}


def scores(reply):
    return reply["choices"][0]["logprobs"]


def chosen(*scales):
    return [{"id": id, "scale": scale} for id, scale in enumerate(scales)]


@pytest.mark.parametrize("architecture", ["llama3", "qwen3moe"])
def test_each_line_of_a_batch_has_its_own_adapters(puna, tmp_path, architecture):
    chat = chat_model(tmp_path / "chat", architecture)
    first, second = pairs_for(chat, 3), pairs_for(chat, 40)

    def batch(bodies, *options):
        (tmp_path / "out").unlink(missing_ok=True)
        lines = (json.dumps(body | {"custom_id": str(i)}) for i, body in enumerate(bodies))
        (tmp_path / "in").write_text("\n".join(lines))
        puna("batch", chat, "-f", tmp_path / "in", "-o", tmp_path / "out", *options)
        results = map(json.loads, (tmp_path / "out").read_text().splitlines())
        ordered = sorted(results, key=lambda result: result["custom_id"])
        return [scores(result["response"]["body"]) for result in ordered]

    choices = [(1, 0), (0, 0), (0.5, -1), (0, 1)]
    mixed = batch([SCORED | {"lora": chosen(*x)} for x in choices], "--lora", f"{first},{second}")
    assert mixed == [
        *batch([SCORED], "--lora", first),
        *batch([SCORED]),
        *batch([SCORED], "--lora", f"{first}:0.5", "--lora", f"{second}:-1"),
        *batch([SCORED], "--lora", second),
    ]
    assert len({json.dumps(one) for one in mixed}) == len(choices)


def test_the_server_lists_and_sets_adapters_as_llama_server_does(serve, chat):
    first, second = pairs_for(chat, 3), pairs_for(chat, 4)
    server = serve(chat, "--lora-scaled", f"{first}:0.5", "--lora", second)

    def answer(lora=None):
        return scores(server.post("/v1/completions", SCORED | {"lora": lora}))

    listed = server.http.get("/lora-adapters").json()
    assert listed == [
        {"id": 0, "path": str(first), "scale": 0.5},
        {"id": 1, "path": str(second), "scale": 1},
    ]
    usual, only_first, neither = together(answer, [None, chosen(2), chosen(0, 0)])
    assert usual == answer([]) == answer(chosen(0.5, 1)) != only_first != neither
    for setting, expected in [(chosen(2), only_first), ([], neither), (listed, usual)]:
        assert server.post("/lora-adapters", setting) == {"success": True}
        assert answer() == expected
    for lora, named in [
        (chosen(1, 1, 1), "lora[2].id"),
        ([{"id": 0}], "lora[0].scale"),
        (chosen(1) * 2, "lora[1].id"),
        (chosen("1"), "lora[0].scale"),
    ]:
        assert named in server.refusal("/completion", PROMPT | {"lora": lora})
        assert named in server.refusal("/lora-adapters", lora)
    assert "list" in server.refusal("/lora-adapters", {})
    assert server.http.get("/lora-adapters").json() == listed
    assert server.http.put("/lora-adapters").headers["allow"] == "GET, POST"


def test_a_request_for_embeddings_chooses_adapters_too(puna, serve, chat):
    options = [chat, "--pooling", "mean", "--lora", pairs_for(chat, 3)]
    server = serve(*options, "--lora-init-without-apply")

    def embedding(lora=None):
        return server.post("/v1/embeddings", {"input": "Hi", "lora": lora})["data"][0]["embedding"]

    on, off = together(embedding, [chosen(1), None])
    for ours, model in [(on, options), (off, options[:3])]:
        expected = np.array(json.loads(puna("embed", *model, input="Hi\n").stdout))
        np.testing.assert_allclose(ours, expected / np.linalg.norm(expected), atol=1e-6)
    server.post("/lora-adapters", chosen(1))
    assert embedding() == on != off


def test_the_disk_cache_goes_by_an_adapters_contents_and_scale(serve, chat, tmp_path):
    adapter = pairs_for(chat, 3)

    def is_cached(*options):
        server = serve(chat, "--cache-dir", tmp_path / "cache", *options)
        usage = server.post("/v1/completions", PROMPT)["usage"]
        assert server.stop() == 0
        return usage["prompt_tokens_details"]["cached_tokens"] > 0

    assert not is_cached()
    assert is_cached("--lora", f"{adapter}:0")
    assert not is_cached("--lora", adapter)
    adapter = adapter.rename(tmp_path / "renamed")
    assert is_cached("--lora", f"{pairs_for(chat, 4)}:0", "--lora", adapter)
    assert not is_cached("--lora", f"{adapter}:0.5")
    config = json.loads((adapter / "adapter_config.json").read_text())
    halves = load_file(adapter / "adapter_model.safetensors")
    assert not is_cached("--lora", write_peft(adapter, config | {"lora_alpha": 1}, halves))
    halves[QUERY + ".lora_A.weight"][0, 0] += 1
    assert not is_cached("--lora", write_peft(adapter, config, halves))
