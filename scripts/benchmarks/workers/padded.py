"""What ONNX Runtime and CTranslate2 leave to their caller: tokenizing, batching and pooling."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from .clock import TimedEncoder


def save_tokenizer(name: str, folder: Path) -> None:
    tokenizer = tokenizers.Tokenizer.from_pretrained(name)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / "tokenizer.json"))


class PaddedEncoder(TimedEncoder):
    def __init__(self, folder: Path, batch_tokens: int) -> None:
        super().__init__()
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.batch_tokens = batch_tokens

    def forward(self, ids: Any, types: Any, mask: Any, ranks: bool) -> Any:
        """Returns each token's hidden state, or if it `ranks`, each text's logit."""
        raise NotImplementedError

    def batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """Texts of like length go together, longest first, so that there is little padding."""
        order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        while order:
            count = max(1, self.batch_tokens // lengths[order[0]])
            yield order[:count]
            order = order[count:]

    def encode(self, texts: list[str], query: str) -> object:
        encodings = self.tokenizer.encode_batch_fast(
            [(query, t) for t in texts] if query else texts
        )
        results: dict[int, Any] = {}
        for batch in self.batches([len(encoding) for encoding in encodings]):
            ids, types, mask = np.zeros((3, len(batch), len(encodings[batch[0]])), np.int32)
            for row, encoding in enumerate(encodings[index] for index in batch):
                used = np.s_[row, : len(encoding)]
                ids[used], types[used], mask[used] = encoding.ids, encoding.type_ids, 1
            output = self.forward(ids, types, mask, bool(query))
            if query:
                output = 1 / (1 + np.exp(-output[:, 0]))
            else:
                output = np.einsum("btw,bt->bw", output, mask.astype(np.float32))
                output /= np.linalg.norm(output, axis=1, keepdims=True)
            results.update(zip(batch, output, strict=True))
        return np.stack([results[index] for index in range(len(texts))])
