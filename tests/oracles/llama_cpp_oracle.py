"""llama.cpp as a reference: its converter, and its logits.

LLAMA_CPP names its source folder, and the llama-cpp-python package supplies the library.
"""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

SOURCE = Path(os.environ["LLAMA_CPP"])
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]

import conversion  # noqa: E402
import gguf  # noqa: E402
import llama_cpp  # noqa: E402


def model_class(architecture: str) -> Any:
    return conversion.get_model_class(architecture)


def convert(folder: Path, output: Path, **options: Any) -> None:
    """Converts a folder that has no tokenizer."""
    config = json.loads((folder / "config.json").read_text())
    vocabulary = config.get("text_config", config)["vocab_size"]

    def set_no_vocabulary(converter: Any) -> None:
        converter.gguf_writer.add_tokenizer_model("none")
        converter.gguf_writer.add_vocab_size(vocabulary)

    logging.disable(logging.WARNING)
    converter = conversion.get_model_class(config["architectures"][0])(
        folder, gguf.LlamaFileType.ALL_F32, output, **options
    )
    converter.set_vocab = lambda: set_no_vocabulary(converter)
    converter.write()


@llama_cpp.llama_log_callback  # type: ignore[misc, untyped-decorator, unused-ignore]
def log_errors(level: int, text: bytes, _: Any) -> None:
    if level == 4:  # GGML_LOG_LEVEL_ERROR
        sys.stderr.write(text.decode(errors="replace"))


def logits(path: Path, ids: list[int]) -> Any:
    """With single precision throughout."""
    llama_cpp.llama_log_set(log_errors, None)
    llama_cpp.llama_backend_init()
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    if not model:
        raise RuntimeError(f"llama.cpp cannot load {path}")
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = settings.n_batch = settings.n_ubatch = len(ids)
    settings.n_threads = settings.n_threads_batch = 1
    settings.type_k = settings.type_v = gguf.GGMLQuantizationType.F32
    settings.flash_attn_type = 0
    context = llama_cpp.llama_init_from_model(model, settings)
    batch = llama_cpp.llama_batch_init(len(ids), 0, 1)
    batch.n_tokens = len(ids)
    for i, token in enumerate(ids):
        batch.token[i], batch.pos[i], batch.logits[i] = token, i, True
        batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
    if not context or llama_cpp.llama_decode(context, batch) != 0:
        raise RuntimeError(f"llama.cpp cannot run {path}")
    shape = (len(ids), llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model)))
    result = np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), shape).copy()
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return result
