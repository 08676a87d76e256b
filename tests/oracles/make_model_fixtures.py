"""Records what the references compute for the cases in model_cases, in tests/data/models.

    LLAMA_CPP=path/to/llama.cpp python make_model_fixtures.py [NAME or MODULE]...

NAME.json has a folder's settings and shapes, and transformers' results in float32. NAME.gguf.json
has the keys and shapes that llama.cpp's converter writes for that folder, and llama.cpp's results.
Weights come from a seed in both. The converted folder itself is also run, and its errors are
printed.

Needs: pip install torch transformers llama-cpp-python
"""

import importlib
import json
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "e2e"))

import llama_cpp_oracle  # noqa: E402, I001  (first, since it chooses the gguf package)
import gguf  # noqa: E402
import model_cases  # noqa: E402
import numpy as np  # noqa: E402
import tiny_models  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from model_cases import Case, Settings  # noqa: E402

QUESTION = "Name three rivers in Europe, and say which countries they cross."


def expectations(ids: list[int], logits: Any) -> Settings:
    best = torch.as_tensor(logits).log_softmax(-1).topk(5)
    return {
        "ids": ids,
        "top_ids": best.indices.tolist(),
        "top_log_probabilities": best.values.double().round(decimals=4).tolist(),
    }


def save(name: str, fixture: Settings) -> None:
    lines = (
        f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}"
        for key, value in fixture.items()
    )
    (tiny_models.FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def load(auto_class: str, source: Path | str) -> Any:
    model, report = getattr(transformers, auto_class).from_pretrained(
        source,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise RuntimeError(f"transformers made up {report['missing_keys']}")
    return model


def describe_folder(case: Case, folder: Path) -> Settings:
    """The settings and tensors of the case's folder."""
    stored: Settings = {
        "config": dict(case.config),
        "shapes": case.shapes,
        "spreads": case.spreads,
        "values": {},
    }
    if case.shapes is None and case.auto_class:
        (folder / "config.json").write_text(json.dumps(case.config))
        model = getattr(transformers, case.auto_class).from_config(
            transformers.AutoConfig.from_pretrained(folder)
        )
        model.float().save_pretrained(folder)
        stored["config"].setdefault("architectures", [type(model).__name__])
        saved = tiny_models.load_file(folder / "model.safetensors")
        stored["shapes"] = {key: list(tensor.shape) for key, tensor in saved.items()}
        stored["values"] = {
            key: tensor.tolist() for key, tensor in saved.items() if tensor.dtype.kind == "i"
        }
    return stored


def describe_gguf(path: Path) -> Settings:
    """Tables and tiny tensors keep their values, and the others their mean and deviation."""
    reader = gguf.GGUFReader(path)
    stored: Settings = {"keys": {}, "shapes": {}, "spreads": {}, "values": {}}
    for key, entry in reader.fields.items():
        if key == "general.architecture" or not key.startswith(("GGUF.", "general.")):
            stored["keys"][key] = [[kind.name for kind in entry.types], entry.contents()]
    for tensor in reader.tensors:
        data = tensor.data
        stored["shapes"][tensor.name] = list(data.shape)
        if data.size <= 16 or data.dtype.kind == "i" or tensor.name.startswith("rope_"):
            stored["values"][tensor.name] = data.tolist()
        else:
            stored["spreads"][tensor.name] = [
                round(float(data.mean()), 2),
                round(float(data.std()), 3),
            ]
    return stored


def puna_error(model: Path, expected: Settings, scratch: Path) -> str:
    ids = ",".join(map(str, expected["ids"]))
    command = [
        str(ROOT / "build" / "puna"),
        "logits",
        str(model),
        "--ids",
        ids,
        "-o",
        str(scratch / "o.npy"),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return f"({done.stderr.strip()})"
    return f"{tiny_models.log_probability_error(np.load(scratch / 'o.npy'), expected):.4f}"


def record(name: str, case: Case, scratch: Path) -> None:
    folder = scratch / "folder"
    folder.mkdir()
    stored = describe_folder(case, folder)
    tiny_models.write_folder(folder, stored["config"], tiny_models.tensors_of(stored))
    vocabulary = case.config.get("text_config", case.config)["vocab_size"]
    ids = np.random.RandomState(0).randint(vocabulary, size=case.tokens).tolist()
    report = [name]
    if case.auto_class:
        with torch.no_grad():
            expected = expectations(
                ids, load(case.auto_class, folder)(torch.tensor([ids])).logits[0]
            )
        save(name, stored | expected)
        report.append(f"folder against transformers {puna_error(folder, expected, scratch)}")
    if case.gguf:
        converted = scratch / "converted.gguf"
        (case.convert or llama_cpp_oracle.convert)(folder, converted, **case.converter_options)
        theirs = expectations(ids, llama_cpp_oracle.logits(converted, ids))
        report.append(f"converted against llama.cpp {puna_error(converted, theirs, scratch)}")
        if case.auto_class:
            report.append(f"against transformers {puna_error(converted, expected, scratch)}")
        stored = describe_gguf(converted)
        seeded = tiny_models.write_stored_gguf(scratch / "seeded.gguf", stored)
        theirs = expectations(ids, llama_cpp_oracle.logits(seeded, ids))
        save(f"{name}.gguf", stored | theirs)
        report.append(f"seeded GGUF {puna_error(seeded, theirs, scratch)}")
    print("; ".join(report), flush=True)


def record_smollm2() -> None:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model, tokenizer = (
        load("AutoModelForCausalLM", name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}],
        add_generation_prompt=True,
        return_tensors="pt",
        return_dict=True,
    )
    ids = model.generate(**prompt, do_sample=False, max_new_tokens=60)[0].tolist()
    answer = tokenizer.decode(ids[prompt["input_ids"].shape[1] :], skip_special_tokens=True)
    with torch.no_grad():
        expected = expectations(ids, model(torch.tensor([ids])).logits[0])
    save("real/smollm2-135m", {"question": QUESTION, "answer": answer} | expected)


def record_gpt2() -> None:
    name, prompt = "openai-community/gpt2", "The three longest rivers in Europe are"
    model = load("AutoModelForCausalLM", name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    start = tokenizer(prompt, return_tensors="pt")
    ids = model.generate(**start, do_sample=False, max_new_tokens=40)[0].tolist()
    continuation = tokenizer.decode(ids[start["input_ids"].shape[1] :])
    with torch.no_grad():
        expected = expectations(ids, model(torch.tensor([ids])).logits[0])
    save("real/gpt2", {"prompt": prompt, "continuation": continuation} | expected)


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    wanted = set(sys.argv[1:])
    for module in pkgutil.iter_modules(model_cases.__path__):
        for name, case in importlib.import_module(f"model_cases.{module.name}").CASES.items():
            if not wanted or wanted & {name, module.name}:
                with tempfile.TemporaryDirectory() as scratch:
                    record(name, case, Path(scratch))
    if not wanted or "smollm2" in wanted:
        record_smollm2()
    if not wanted or "real-gpt2" in wanted:
        record_gpt2()


if __name__ == "__main__":
    main()
