"""What people do with llama-cpp-python. `puna` itself, and NumPy, give the expected values."""

import json
import pickle
import subprocess

import llama_cpp
import numpy as np
import pytest
import tiny_models
from stand_ins import PUNA

QUESTION = "What is the capital of France? Answer in one sentence."
CHAT = [{"role": "user", "content": QUESTION}]


def puna(*arguments, text=""):
    command = [PUNA, *map(str, arguments)]
    return subprocess.run(command, input=text, check=True, capture_output=True, text=True).stdout


def load(path, **options):
    return llama_cpp.Llama(str(path), verbose=False, n_threads=1, n_threads_batch=1, **options)


def complete(model, prompt, **options):
    return model(prompt, **{"max_tokens": 12, "temperature": 0} | options)["choices"][0]["text"]


@pytest.fixture(scope="module")
def model(smol):
    return load(smol)


def test_completion_is_that_of_puna_run(model, smol):
    expected = puna("run", smol, "Once upon a time", "--raw", "--temp", 0, "-n", 12)
    assert complete(model, "Once upon a time").strip() == expected.strip()


def test_streamed_chat_is_that_of_puna_run(model, smol):
    chunks = model.create_chat_completion(CHAT, temperature=0, max_tokens=40, stream=True)
    choices = [chunk["choices"][0] for chunk in chunks]
    text = "".join(choice["delta"].get("content", "") for choice in choices)
    assert text == puna("run", smol, QUESTION, "--temp", 0, "-n", 40).strip()
    assert "Paris" in text and len(choices) > 3
    assert choices[-1]["finish_reason"] == "stop"


def test_a_schema_shapes_the_reply(model):
    fields = {"city": {"enum": ["Paris", "Lima"]}, "big": {"type": "boolean"}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    reply = model.create_chat_completion(
        CHAT, response_format={"type": "json_object", "schema": schema}, temperature=0
    )
    found = json.loads(reply["choices"][0]["message"]["content"])
    assert found["city"] == "Paris" and isinstance(found["big"], bool)


def test_a_bad_grammar_is_an_error_and_not_free_text(model):
    with pytest.raises(RuntimeError):
        complete(model, "Hello", grammar=llama_cpp.LlamaGrammar.from_string("root ::= missing"))


def test_state_moves_to_another_instance(model, smol):
    model.reset()
    model.eval(model.tokenize(b"The secret word is giraffe."))
    other = load(smol)
    other.load_state(pickle.loads(pickle.dumps(model.save_state())))
    logits = []
    for one in model, other:
        one.eval(one.tokenize(b" The secret word is"))
        logits.append(llama_cpp.llama_get_logits(one.ctx)[: one.n_vocab()])
    assert logits[0] == logits[1]
    assert other.detokenize([int(np.argmax(logits[1]))]) == b" giraffe"


def test_embeddings_are_those_of_puna_embed(mini_lm):
    texts = ["A cat sits on the mat.", "Stocks fell sharply."]
    lines = puna("embed", mini_lm, "-f", "/dev/stdin", text="\n".join(texts)).splitlines()
    # That context is longer than the model has positions for.
    found = load(mini_lm, embedding=True, n_ctx=2048).embed(texts, normalize=True)
    np.testing.assert_allclose(found, [json.loads(line) for line in lines], atol=1e-6)


def test_one_instance_embeds_and_completes(model, smol):
    both = load(smol, embedding=True)
    before = both.embed("Hello there")
    assert complete(both, "Once upon a time") == complete(model, "Once upon a time")
    assert both.embed("Hello there") == before
    assert np.shape(before) == (2, 576)


@pytest.mark.parametrize("name", ["llama-linear-rope", "qwen2-yarn"])
def test_rope_parameters_do_what_the_keys_do(name, tmp_path):
    stored = tiny_models.fixture(f"{name}.gguf")
    keys = stored["keys"]
    prefix = f"{keys['general.architecture'][1]}.rope."

    def logits(file, **options):
        path = tiny_models.write_stored_gguf(tmp_path / file, stored)
        model = load(path, logits_all=True, **options)
        model.eval(stored["ids"])
        return model.scores[: model.n_tokens]

    def take(key, usual=None):
        return keys.pop(prefix + key, (None, usual))[1]

    expected = logits("with.gguf")
    options = {
        "rope_freq_base": take("freq_base", 0),
        "rope_freq_scale": 1 / take("scaling.factor"),
        "rope_scaling_type": {"linear": 1, "yarn": 2}[take("scaling.type")],
        "yarn_orig_ctx": take("scaling.original_context_length", 0),
    }
    np.testing.assert_array_equal(logits("given.gguf", **options), expected)
    assert np.abs(logits("without.gguf") - expected).max() > 0.1
