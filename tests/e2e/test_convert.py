"""`puna quantize` from a folder: against transformers' results, and llama.cpp's converter."""

import json

import gguf
import numpy as np
import pytest
import tiny_encoders
import tiny_models
from huggingface_hub import hf_hub_download
from serving import chat_model
from test_experts_and_hybrids import mxfp4_folders
from test_tokenizer import ADDED, FAMILIES, FRAGMENTS, HUB_TOKENIZERS, SHAPES, build, make_text
from tiny_encoders import PAIRS, TEXTS, lines_of, relative_error, rows_of, score_error
from tiny_models import log_probability_error, tiny_folder, write_folder
from tokenizers import AddedToken, Tokenizer

# What a GGUF cannot hold, by the name that the refusal gives.
REFUSED = {
    "bloom-normed-residual": "apply_residual_connection_post_layernorm",
    "dbrx-raw-weights": "ffn_config.ffn_act_fn.name",
    "deepseek-v2-groups": "mscale_all_dim",
    "falcon-11b": "activation",
    "falcon-rw": "attn_output.bias",
    "gemma2-settings": "attn_output.bias",
    "gemma4-unified": "num_kv_shared_layers",
    "glm4-moe-lite": "rope_interleave",
    "glm4moe-qk-norm": "n_shared_experts",
    "gpt-oss-settings": "swiglu_alpha, swiglu_limit",
    "gpt2-scales": "scale_attn_by_inverse_layer_idx",
    "granitehybrid-rope": "ssm_in.bias",
    "lfm2-biases": "shortconv.conv.bias",
    "minicpm3-long": "ffn_down.bias",
    "mpt-softmax-scale": "attn_config.softmax_scale",
    "olmo-biases": "attn_output.bias",
    "persimmon": "persimmon",
    "persimmon-plain": "persimmon",
    "qwen3-layer-types": "attn_output.bias",
    "qwen35-unusual": "linear_value_head_dim",
    "qwen3moe-dense-layer": "dense layers",
    "qwen3next-dense-layer": "linear_value_head_dim",
    "qwen4exp-unusual": "ple_layer_ids",
    "bert-bare": "hidden_act",
    "bert-dense": "Dense",
    "bert-every-pooling": "pooling_mode",
    "t5": "relative_attention_max_distance",
}
DECODERS = [name for name in tiny_models.TINY if not name.endswith(".gguf")]
ENCODERS = sorted(
    path.stem
    for path in tiny_encoders.FIXTURES.glob("*.json")
    if path.stem != "real" and not path.stem.endswith(".gguf")
)
# llama.cpp's converter takes two lengths from other settings, keeps a layer that predicts further
# tokens, and had its splitting switched off for one fixture.
CONVERTED_OTHERWISE = {
    "bloom": ["context_length"],
    "glm": ["context_length"],
    "glm4moe": ["block_count", "blk.2."],
    "deepseek-v2-unsplit": ["attention.", ".attn_k", ".attn_v"],
    # The list of recurrent layers overrides it.
    **{name: ["full_attention_interval"] for name in ["qwen35", "qwen35moe-vision", "qwen3next"]},
}
# We may leave out a key that says what its absence does, or that nothing reads for text.
IMPLIED = (
    "head_count_kv", "key_length", "value_length", "rope.dimension_count", "expert_count",
    "expert_used_count", "sliding_window", "expert_shared_feed_forward_length",
    "layer_norm_epsilon", "layer_norm_rms_epsilon", "tensor_data_layout", "nextn_predict_layers",
    "glm4.rope.dimension_sections",
)  # fmt: skip
# llama.cpp takes these joined or apart.
JOINED = {
    "attn_qkv_gate": ["attn_qkv", "attn_gate"],
    "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"],
    "hc_attn_down_inject": ["hc_attn_down", "hc_attn_inject"],
    "hc_ffn_down_inject": ["hc_ffn_down", "hc_ffn_inject"],
}


@pytest.fixture
def convert(puna, tmp_path):
    def run(folder, type_name="F32"):
        output = tmp_path / "converted.gguf"
        run.notes = puna("quantize", folder, output, "--type", type_name, "--fast", "-t", 1).stderr
        return output

    return run


def keys_of(path):
    fields = gguf.GGUFReader(path).fields.items()
    return {key: [[kind.name for kind in one.types], one.contents()] for key, one in fields}


def assert_as_llama_cpp_converts(path, stored, skipped=()):
    def compared(entries):
        return {
            name: entry
            for name, entry in entries.items()
            if not any(part in name for part in skipped)
        }

    shapes = {one.name: one.shape.tolist()[::-1] for one in gguf.GGUFReader(path).tensors}
    for name in stored["shapes"]:
        role = name.split(".")[-2]
        if role in JOINED:
            parts = [shapes.pop(name.replace(role, part)) for part in JOINED[role]]
            shapes[name] = [sum(rows for rows, _ in parts), parts[0][1]]
    assert compared(shapes) == compared(stored["shapes"])
    ours = keys_of(path)
    architecture = stored["keys"]["general.architecture"][1]
    assert ours["general.architecture"][1] == architecture
    for key, (kinds, value) in compared(stored["keys"]).items():
        if key.startswith(architecture) and (key in ours or not key.endswith(IMPLIED)):
            assert ours.get(key) == [kinds, pytest.approx(value)], key


@pytest.mark.parametrize("name", [name for name in DECODERS if name not in REFUSED])
def test_a_decoder_gives_the_logits_of_transformers(convert, logits, tmp_path, name):
    expected, model = tiny_models.fixture(name), convert(tiny_folder(tmp_path, name))
    assert log_probability_error(logits(model, expected["ids"], "-t", 1), expected) < 0.01
    if f"{name}.gguf" in tiny_models.TINY:
        stored = tiny_models.fixture(f"{name}.gguf")
        assert_as_llama_cpp_converts(model, stored, CONVERTED_OTHERWISE.get(name, ()))


@pytest.mark.parametrize("name", [name for name in ENCODERS if name not in REFUSED])
def test_an_encoder_gives_the_reference_results(puna, convert, logits, tmp_path, name):
    expected = tiny_encoders.fixture(name)
    model = convert(tiny_encoders.tiny_model(tmp_path, name))
    inputs = TEXTS if "embeddings" in expected else PAIRS
    rows = rows_of(puna("embed", model, "-t", 1, input=lines_of(inputs)).stdout)
    if "embeddings" in expected:
        assert relative_error(rows, expected["embeddings"]) < 0.005
    else:
        assert score_error(rows, expected["scores"]) < 0.01
    if "source_ids" in expected:
        decoder_ids = ",".join(map(str, expected["ids"]))
        values = logits(model, expected["source_ids"], "--decoder-ids", decoder_ids, "-t", 1)
        assert log_probability_error(values, expected) < 0.01
    if (tiny_encoders.FIXTURES / f"{name}.gguf.json").exists():
        assert_as_llama_cpp_converts(model, tiny_encoders.fixture(f"{name}.gguf"))


def any_folder(folder, name, **changes):
    write = tiny_encoders.tiny_model if name in ENCODERS else tiny_folder
    return write(folder, name, **changes)


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        *((name, {}, named) for name, named in REFUSED.items()),
        ("llama2", {"hidden_act": "relu"}, "hidden_act"),
        ("gemma3", {"query_pre_attn_scalar": 7}, "query_pre_attn_scalar"),
        ("qwen3moe", {"norm_topk_prob": False}, "norm_topk_prob"),
        ("minicpm3", {"scale_emb": 3}, "scale_emb"),
        ("falcon-7b", {"alibi": True}, "alibi"),
        ("gemma2", {"attn_logit_softcapping": None}, "soft cap"),
        ("granitehybrid", {"time_step_limit": [0.1, 0.5]}, "time_step_limit"),
    ],
)
def test_what_a_gguf_cannot_hold_is_refused_by_name(refused, tmp_path, name, changes, named):
    folder, output = any_folder(tmp_path / "m", name, **changes), tmp_path / "out.gguf"
    message = refused("quantize", folder, output, "--type", "F32").replace(str(folder), "")
    assert "cannot hold" in message and named in message
    assert not output.exists()


GROUPED = {"topk_method": "group_limited_greedy", "n_group": 4, "topk_group": 2}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}


@pytest.mark.parametrize(
    ("name", "changes", "only_in_puna"),
    [
        ("mistral-window", {}, "sliding_window"),
        ("gpt-oss", {"rope_scaling": YARN | {"truncate": False}}, "truncate"),
        ("deepseek-v2-lite", GROUPED, "expert_group_by_best"),
        ("qwen2", {"rope_scaling": YARN | {"attention_factor": 0.7}}, None),
        ("falcon-11b", {"activation": "gelu"}, None),
        ("granitehybrid", {"position_embedding_type": "rope"}, None),
        ("t5", {"relative_attention_max_distance": 128}, None),
    ],
)
def test_a_variant_runs_as_its_folder(convert, logits, tmp_path, name, changes, only_in_puna):
    folder = any_folder(tmp_path, name, **changes)
    options = ["-t", 1, *(["--decoder-ids", "1,2,3"] if name == "t5" else [])]
    expected = logits(folder, range(40), *options)
    ours = logits(convert(folder), range(40), *options)
    assert np.linalg.norm(ours - expected) < 0.002 * np.linalg.norm(expected)
    said = [line for line in convert.notes.splitlines() if "llama.cpp does not" in line]
    assert [only_in_puna in line for line in said] == [True] * bool(only_in_puna)


def test_the_bias_of_nomics_experts_is_kept(puna, convert, tmp_path):
    stored = tiny_encoders.fixture("nomic-bert-moe")
    name = next(name for name in stored["shapes"] if name.endswith("experts.bias"))
    stored["values"][name] = np.linspace(-2, 2, stored["shapes"][name][0]).tolist()
    folder = tiny_encoders.write_folder(tmp_path, stored)
    rows = [puna("embed", one, input=lines_of(TEXTS)).stdout for one in [folder, convert(folder)]]
    assert relative_error(rows_of(rows[1]), rows_of(rows[0])) < 1e-4
    assert relative_error(rows_of(rows[1]), stored["embeddings"]) > 0.1


def test_runs_of_spaces_that_are_added_tokens_still_merge(puna, convert, tmp_path):
    """As in Gemma's tokenizer."""
    vocabulary = build(SHAPES["never"], []).get_vocab()
    tokenizer = json.loads(build(SHAPES["never"], []).to_str())
    tokenizer["model"]["vocab"]["▁▁"] = len(vocabulary)
    tokenizer["model"]["merges"].insert(0, ["▁", "▁"])
    reference = Tokenizer.from_str(json.dumps(tokenizer))
    reference.add_tokens([AddedToken("▁▁", normalized=False)])
    assert_same_ids(puna, convert(folder_around(tmp_path, reference)), reference, ["plum", "   "])


def test_mxfp4_experts_decode_to_their_weights(convert, tmp_path):
    config, packed, floats = mxfp4_folders()
    written = []
    for name, tensors in [("packed", packed), ("floats", floats)]:
        reader = gguf.GGUFReader(convert(write_folder(tmp_path / name, config, tensors)))
        written.append({one.name: one.data.tolist() for one in reader.tensors})
    assert written[0] == written[1]


def test_half_precision_keeps_small_tensors_in_f32(convert, tmp_path):
    stored = tiny_models.fixture("mixtral")
    tensors = {name: one.astype(np.float16) for name, one in tiny_models.tensors_of(stored).items()}
    model = convert(write_folder(tmp_path, stored["config"], tensors), "F16")
    for one in gguf.GGUFReader(model).tensors:
        is_small = "norm" in one.name or "ffn_gate_inp" in one.name
        assert one.tensor_type.name == ("F32" if is_small else "F16"), one.name


def folder_around(folder, tokenizer):
    """A model with spare rows for this tokenizer."""
    stored = tiny_models.fixture("llama-biases")
    size = tokenizer.get_vocab_size() + 5
    shapes = {
        name: [size if length == 101 else length for length in shape]
        for name, shape in stored["shapes"].items()
    }
    write_folder(
        folder, stored["config"] | {"vocab_size": size}, tiny_models.seeded_tensors(shapes)
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def assert_same_ids(puna, model, reference, fragments):
    text = f"plum{make_text(1, 2000, fragments)}pear"
    ids = json.loads(puna("tokenize", model, "--special", input=text).stdout)
    assert ids == reference.encode(text).ids


@pytest.mark.parametrize("name", [*FAMILIES, "prefix-space"])
def test_a_bpe_tokenizer_gives_the_ids_of_the_library(puna, convert, tmp_path, name):
    reference = build(SHAPES[name], ADDED)
    model = convert(folder_around(tmp_path, reference))
    assert_same_ids(puna, model, reference, [*FRAGMENTS, "</s>", *(one.content for one in ADDED)])
    keys = keys_of(model)
    assert len(keys["tokenizer.ggml.tokens"][1]) == reference.get_vocab_size() + 5
    if "bytes" in FAMILIES.get(name, {}):
        assert keys["tokenizer.ggml.pre"][1] == name
    assert "other ids" not in convert.notes
    assert ("no space before" in convert.notes) == (name == "prefix-space")


@pytest.mark.parametrize("name", HUB_TOKENIZERS)
def test_wordpiece_and_unigram_give_the_ids_of_the_library(puna, convert, tmp_path, name):
    reference = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    reference.no_padding()
    reference.no_truncation()
    model = convert(folder_around(tmp_path, reference))
    # XLM-R's tokenizer.json takes U+0085 for a space, which SentencePiece does not.
    fragments = [one for one in FRAGMENTS if one != "\x85" or "xlm" not in name]
    assert_same_ids(puna, model, reference, fragments)
    assert ("other ids" in convert.notes) == ("bert-" not in name and "MiniLM" not in name)


@pytest.mark.parametrize("name", ["nfkc", "whitespace", "dialect"])
def test_a_tokenizer_of_no_known_family_is_refused(refused, tmp_path, name):
    folder = folder_around(tmp_path, build(SHAPES[name], ADDED))
    assert "tokenizer.json" in refused("quantize", folder, tmp_path / "out.gguf", "--type", "F32")


def test_a_tokenizer_that_differs_on_rare_text_is_reported(convert, tmp_path):
    convert(folder_around(tmp_path, build(SHAPES["strip-first"], ADDED)))
    assert "other ids for some texts, such as ' leading and trailing '" in convert.notes


def test_a_chat_keeps_its_template_and_its_sampling(puna, convert, tmp_path):
    folder = chat_model(tmp_path / "model")
    sampling = {"do_sample": True, "temperature": 0.5, "top_k": 7, "max_new_tokens": 99}
    (folder / "generation_config.json").write_text(json.dumps(sampling))
    model = convert(folder)
    replies = [puna("run", one, "Hi", "-n", 20, "--seed", 1, "-t", 1) for one in [folder, model]]
    assert replies[0].stdout == replies[1].stdout != ""
    keys = keys_of(model)
    assert (keys["general.sampling.temp"][1], keys["general.sampling.top_k"][1]) == (0.5, 7)
    assert "does not keep max_new_tokens" in convert.notes


@pytest.mark.parametrize("architecture", ["llama3", "mixtral", "deepseek-v3", "qwen35"])
def test_a_folder_is_calibrated_as_its_gguf_is(puna, convert, tmp_path, architecture):
    folder = chat_model(tmp_path / "model", architecture)
    text = tmp_path / "text.txt"
    text.write_text("The plum is sweet, and the pear is not. " * 3)
    matrices = []
    for model in [folder, convert(folder)]:
        puna("imatrix", model, "-f", text, "-o", tmp_path / "matrix.gguf", "-c", 32, "-t", 1)
        matrices.append((tmp_path / "matrix.gguf").read_bytes())
    assert matrices[0] == matrices[1]


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_the_output_cannot_replace_a_file_of_the_folder(refused, tmp_path, name):
    file = chat_model(tmp_path) / name
    before = file.read_bytes()
    assert "the model itself" in refused("quantize", tmp_path, file, "--type", "F32")
    assert file.read_bytes() == before
