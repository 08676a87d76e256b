"""CTranslate2. Converting a model needs torch and transformers."""

from pathlib import Path
from statistics import median
from typing import Any

import ctranslate2
import numpy as np
import tokenizers

from ..session import made_once, short_name
from .clock import seconds
from .padded import PaddedEncoder, save_tokenizer


def converted(name: str, folder: str, kind: str) -> Path:
    def make(path: Path) -> None:
        from transformers import AutoConfig, AutoModelForSequenceClassification

        ctranslate2.converters.TransformersConverter(name).convert(str(path), quantization=kind)
        save_tokenizer(name, path)
        # The converter keeps a cross-encoder's pooler, but not its classifier.
        if "Classification" in AutoConfig.from_pretrained(name).architectures[0]:
            layer = AutoModelForSequenceClassification.from_pretrained(name).classifier
            arrays = {key: value.numpy() for key, value in layer.state_dict().items()}
            np.savez(path / "classifier.npz", **arrays)

    return made_once(Path(folder) / f"{short_name(name).lower()}-ctranslate2-{kind}", make)


class Encoder(PaddedEncoder):
    def __init__(self, name: str, folder: str, threads: int, kind: str, batch_tokens: int) -> None:
        path = converted(name, folder, kind)
        super().__init__(path, batch_tokens)
        self.model = ctranslate2.Encoder(str(path), compute_type=kind, intra_threads=threads)
        classifier = path / "classifier.npz"
        self.classifier = dict(np.load(classifier)) if classifier.exists() else {}

    def forward(self, ids: Any, types: Any, mask: Any, ranks: bool) -> Any:
        view, lengths = ctranslate2.StorageView.from_array, mask.sum(axis=1, dtype=np.int32)
        output = self.model.forward_batch(view(ids), view(lengths), types.tolist())
        if not ranks:
            return np.array(output.last_hidden_state)
        return (
            np.array(output.pooler_output) @ self.classifier["weight"].T + self.classifier["bias"]
        )


class Generator:
    def __init__(self, name: str, folder: str, threads: int) -> None:

        path = converted(name, folder, "int8")
        self.model = ctranslate2.Generator(str(path), compute_type="int8", intra_threads=threads)
        self.token = tokenizers.Tokenizer.from_file(str(path / "tokenizer.json")).id_to_token
        self.prefill(2)

    def prefill(self, tokens: int) -> float:
        """Tokens per second, up to the first token of the reply."""
        prompt = [self.token(1000 + index) for index in range(tokens)]

        def work() -> object:
            return self.model.generate_batch([prompt], max_length=1, include_prompt_in_result=False)

        return tokens / median(seconds(work) for _ in range(5 if tokens <= 32 else 1))
