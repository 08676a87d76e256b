"""Puna, through its Python package."""

from pathlib import Path

import puna

from .clock import TimedEncoder, seconds


class Encoder(TimedEncoder):
    def __init__(self, name: str, threads: int) -> None:
        super().__init__()
        self.model = puna.Model(name, threads=threads)

    def encode(self, texts: list[str], query: str) -> object:
        return self.model.rerank(query, texts) if query else self.model.embed(texts)


class Decoder:
    """Each method returns tokens per second, without the prompt."""

    def __init__(self, name: str, threads: int) -> None:
        self.model = puna.Model(name, threads=threads)

    def stream(self, prompt: str, tokens: int) -> float:
        with puna.Engine(self.model, draft="none") as engine:
            reply = engine.stream_generate(
                prompt, max_tokens=tokens, temperature=0, ignore_eos=True
            )
            next(reply)  # the first token comes with the prompt, as `puna run` counts it too
            return (tokens - 1) / seconds(lambda: [chunk.text for chunk in reply])

    def steps(self, prompt: str, tokens: int) -> float:
        with puna.Context(self.model) as context:
            context.decode(self.model.tokenize(prompt))
            return tokens / seconds(lambda: [context.decode([token]) for token in range(tokens)])


class Tokenizer:
    def __init__(self, folder: str, threads: int) -> None:
        self.folder, self.threads = folder, threads

    def seconds(self, file: str) -> float:
        text = Path(file).read_text(encoding="utf-8")
        with puna.Model(self.folder, threads=self.threads, weights="none") as model:
            return seconds(lambda: model.tokenize(text))
