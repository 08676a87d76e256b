"""Records what the references compute for encoder_cases.py, in tests/data/encoders.

    LLAMA_CPP=path/to/llama.cpp python make_encoder_fixtures.py [NAME or "real"]...

NAME.json has a folder's files and shapes, and the results of sentence-transformers or transformers.
NAME.gguf.json has what llama.cpp's converter writes for it, and llama.cpp's results. real.json has
the results of models from the hub.

Needs: pip install torch transformers sentence-transformers llama-cpp-python
"""

import json
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

from make_model_fixtures import describe_gguf, expectations

# isort: split
# That import has put llama.cpp and the tests on the path.
import conversion
import gguf
import llama_cpp
import llama_cpp_oracle
import numpy as np
import sentence_transformers
import tiny_encoders
import tiny_models
import tokenizers
import torch
import transformers
from encoder_cases import CASES, EncoderCase, Settings
from tiny_encoders import PAIRS, TEXTS, WORDS

SOURCE_IDS, TARGET_IDS = (np.random.RandomState(n).randint(40, size=n).tolist() for n in [141, 135])
REAL_TEXTS = ["green tea", "Naïve café owners in 東京 don't charge $3.50!"]
REAL_PAIRS = [
    ["How many people live in Berlin?", "Berlin has a population of 3,520,031 inhabitants."],
    ["How many people live in Berlin?", "New York City is famous for its museums."],
]
QUESTION = "Translate to German: The house is wonderful, and the garden is very large."


def rounded(rows: Any) -> Any:
    return np.asarray(rows, np.float64).round(4).tolist()


def save(name: str, fixture: Settings) -> None:
    lines = (f'"{key}": {json.dumps(one, separators=(",", ":"))}' for key, one in fixture.items())
    (tiny_encoders.FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def describe_folder(case: EncoderCase, folder: Path) -> Settings:
    config, shapes = dict(case.config), case.shapes or {}
    if case.saved_by:
        tiny_encoders.write_files(folder, {"config.json": config})
        model = getattr(transformers, case.saved_by)(
            transformers.AutoConfig.from_pretrained(folder)
        )
        model.float().save_pretrained(folder)
        config.setdefault("architectures", [case.saved_by])
        saved = tiny_models.load_file(folder / "model.safetensors")
        shapes = {name: list(tensor.shape) for name, tensor in saved.items()} | shapes
    stored = {"config": config, "shapes": shapes, "spreads": case.spreads, "values": {}}
    return stored | {"files": case.files}


def encode(folder: Path, inputs: list[Any]) -> list[Any]:
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    return [tokenizer.encode(*([one] if isinstance(one, str) else one)) for one in inputs]


def run_transformers(case: EncoderCase, folder: Path) -> Settings:
    assert case.saved_by
    kind = getattr(transformers, case.saved_by)
    if "Classification" in case.saved_by:
        model, scores = kind.from_pretrained(folder), []
        for pair in encode(folder, PAIRS):
            types = {"token_type_ids": torch.tensor([pair.type_ids])}
            has_types = case.config["model_type"] == "bert"
            scores.append(model(torch.tensor([pair.ids]), **types if has_types else {}).logits[0])
        return {"scores": rounded(scores)}
    embedder = sentence_transformers.SentenceTransformer(str(folder), device="cpu")
    results = {"embeddings": rounded(embedder.encode(TEXTS, batch_size=1))}
    if "Generation" in case.saved_by:
        model = kind.from_pretrained(folder)
        logits = model(torch.tensor([SOURCE_IDS]), decoder_input_ids=torch.tensor([TARGET_IDS]))
        results |= {"source_ids": SOURCE_IDS} | expectations(TARGET_IDS, logits.logits[0])
    return results


def convert(folder: Path, output: Path) -> Path:
    config = json.loads((folder / "config.json").read_text())
    kind = conversion.get_model_class(config["architectures"][0])
    # The tiny vocabulary has no "yes" or "no".
    reranker = {"is_rerank": True, "is_tied_embeddings": True}
    reranker_ids = {"token_true_id": 4, "token_false_id": 5}
    kind._find_rerank_config = lambda self: self.__dict__.update(reranker | reranker_ids)
    converter = kind(folder, gguf.LlamaFileType.ALL_F32, output)

    def set_vocabulary() -> None:
        writer = converter.gguf_writer
        writer.add_tokenizer_model("bert")
        writer.add_token_list(WORDS[:4] + ["\u2581" + word for word in WORDS[4:]])
        writer.add_token_types([3] * 4 + [1] * 36)
        writer.add_token_type_count(config.get("type_vocab_size", 2))
        special = {"unknown": 0, "padding": 1, "bos": 2, "eos": 3, "seperator": 3, "mask": 0}
        for name, token in special.items():
            writer.add_uint32(f"tokenizer.ggml.{name}_token_id", token)

    converter.set_vocab = set_vocabulary
    converter.write()
    return output


def run_llama_cpp(path: Path, ids: list[int], pooling: int, target: Any = None) -> Any:
    """The pooled result or, with a target, the decoder's logits."""
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    assert model
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = settings.n_batch = settings.n_ubatch = 256
    settings.n_threads = settings.n_threads_batch = 1
    settings.type_k = settings.type_v = gguf.GGMLQuantizationType.F32
    settings.flash_attn_type, settings.pooling_type = 0, pooling
    settings.embeddings = target is None
    context = llama_cpp.llama_init_from_model(model, settings)
    batch = llama_cpp.llama_batch_init(256, 0, 1)

    def feed(tokens: list[int], run: Any) -> None:
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i], batch.logits[i] = token, i, True
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
        assert run(context, batch) == 0

    has_encoder = llama_cpp.llama_model_has_encoder(model)
    feed(ids, llama_cpp.llama_encode if has_encoder else llama_cpp.llama_decode)
    if target:
        feed(target, llama_cpp.llama_decode)
        result = np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), (len(target), 40))
    else:
        width = llama_cpp.llama_model_n_cls_out if pooling == 4 else llama_cpp.llama_model_n_embd
        pooled = llama_cpp.llama_get_embeddings_seq(context, 0)
        result = np.ctypeslib.as_array(pooled, (width(model),))
    result = result.copy()
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return result


def llama_cpp_results(name: str, path: Path, folder: Path) -> Settings:
    if name == "flan-t5":
        logits = run_llama_cpp(path, SOURCE_IDS, 0, TARGET_IDS)
        return {"source_ids": SOURCE_IDS} | expectations(TARGET_IDS, logits)
    if name == "qwen3-reranker":
        field = gguf.GGUFReader(path).fields["tokenizer.chat_template.rerank"]
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        prompts = [field.contents().format(query=query, document=text) for query, text in PAIRS]
        encoded = tokenizer.encode_batch(prompts, add_special_tokens=False)
        return {"probabilities": rounded([run_llama_cpp(path, one.ids, 4) for one in encoded])}
    if name.endswith("rank"):
        return {"scores": rounded([run_llama_cpp(path, p.ids, 4) for p in encode(folder, PAIRS)])}
    # A GGUF's WordPiece lowercases.
    encoded = encode(folder, [text.lower() if "seeded" in path.name else text for text in TEXTS])
    rows = np.array([run_llama_cpp(path, one.ids, 1 if "t5" in name else -1) for one in encoded])
    return {"embeddings": rounded(rows / np.linalg.norm(rows, axis=1, keepdims=True))}


def record(name: str, case: EncoderCase, scratch: Path) -> None:
    folder = scratch / "folder"
    stored = describe_folder(case, folder)
    tiny_encoders.write_folder(folder, stored)
    if case.saved_by and name != "qwen3-reranker":
        save(name, stored | run_transformers(case, folder))
    if not case.gguf:
        return
    # jina's code variant has the gate's rows second, which llama.cpp's converter overlooks.
    tensors = tiny_models.tensors_of(stored)
    for key in [key for key in tensors if "up_gated_layer" in key]:
        tensors[key] = np.roll(tensors[key], len(tensors[key]) // 2, axis=0)
    tiny_models.write_folder(folder, stored["config"], tensors)
    converted = convert(folder, scratch / "converted.gguf")
    if not case.saved_by:
        save(name, stored | llama_cpp_results(name, converted, folder))
    stored = describe_gguf(converted)
    seeded = tiny_models.write_stored_gguf(scratch / "seeded.gguf", stored)
    save(f"{name}.gguf", stored | llama_cpp_results(name, seeded, folder))


def record_real() -> None:
    real: Settings = {"texts": REAL_TEXTS, "pairs": REAL_PAIRS, "question": QUESTION}
    for name in ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"]:
        real[name] = rounded(sentence_transformers.SentenceTransformer(name).encode(REAL_TEXTS))
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    ranker = sentence_transformers.CrossEncoder(name, activation_fn=torch.nn.Identity())
    real[name] = rounded(ranker.predict(REAL_PAIRS)[:, None])
    name = "google/flan-t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    source = tokenizer(QUESTION, return_tensors="pt").input_ids
    target = model.generate(source, do_sample=False, max_new_tokens=60)
    real[name] = expectations(target[0].tolist(), model(source, decoder_input_ids=target).logits[0])
    real[name]["source_ids"] = source[0].tolist()
    real[name]["answer"] = tokenizer.decode(target[0], skip_special_tokens=True)
    save("real", real)


def main() -> None:
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    llama_cpp.llama_log_set(llama_cpp_oracle.log_errors, None)
    llama_cpp.llama_backend_init()
    for name in sys.argv[1:] or [*CASES, "real"]:
        print(name, flush=True)
        if name == "real":
            record_real()
        else:
            with tempfile.TemporaryDirectory() as scratch:
                record(name, CASES[name], Path(scratch))


if __name__ == "__main__":
    main()
