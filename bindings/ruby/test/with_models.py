"""Runs a command with tiny models in PUNA_MODELS, and with a mock hub that serves one of them."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "tests" / "e2e"))

import tiny_adapters
import tiny_encoders
import tiny_models
from mock_hub import Fault, MockHub
from serving import chat_model, scripted_model

CALL = ['<tool_call>[{"name": ', '"weather", "arguments": {"city": ', '"Cus', 'co"}}]</tool_call>']


def write_models(folder):
    chat_model(folder / "chat")
    scripted_model(folder / "caller", CALL)
    scripted_model(folder / "greeter", ["<think>", "hm", "</think>", b"Ol\xc3", b"\xa1 ", "mundo"])
    tiny_models.tiny_folder(folder / "llama3", "llama3")
    tiny_adapters.tiny_adapter(folder / "lora", "llama")
    for name in ("bert", "bert-rank", "flan-t5"):
        tiny_encoders.tiny_model(folder / name, name)
    inputs = {"texts": tiny_encoders.TEXTS, "pairs": tiny_encoders.PAIRS}
    (folder / "inputs.json").write_text(json.dumps(inputs))


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_models(folder)
        hub = MockHub()
        hub.add("o/chat", {path.name: path.read_bytes() for path in (folder / "chat").iterdir()})
        hub.add("o/stalls", {"m-Q4_K_M.gguf": bytes(1000)})
        hub.fail("m-Q4_K_M.gguf", Fault(cut_after=500, hold=True))
        env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("HF_", "HUGGING", "TRANSFORMERS_"))
        }
        env |= {"HF_ENDPOINT": hub.url, "HF_HOME": f"{name}/hf", "no_proxy": "127.0.0.1"}
        env |= {"PUNA_MODELS": name, "PUNA_CACHE": f"{name}/cache"}
        try:
            return subprocess.run(sys.argv[1:], env=env, check=False, timeout=900).returncode
        finally:
            hub.close()


if __name__ == "__main__":
    sys.exit(main())
