from __future__ import annotations

import ctypes
from collections.abc import Iterable
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError
from ._handle import Handle, Pointer, pointer_of
from ._info import ModelHandle
from ._library import lib
from ._schema import read_schema
from ._values import c_json, c_text, c_texts, copied, utf8, whole


class Grammar(Handle):
    """Tells which tokens may come next. Give one of `gbnf`, `regex`, `choices` and `schema`.

    With triggers, the text is unconstrained until one appears, and must match from its start.
    """

    def __init__(
        self,
        model: ModelHandle,
        gbnf: str | None = None,
        *,
        regex: str | None = None,
        choices: Iterable[str] | None = None,
        schema: object = None,
        triggers: Iterable[str] = (),
    ) -> None:
        if isinstance(choices, str):
            raise TypeError("choices must be a list of texts")
        sources = (
            gbnf,
            regex,
            None if choices is None else c_json(list(choices)),
            None if schema is None else c_json(read_schema(schema)[0]),
        )
        given = [(kind, source) for kind, source in enumerate(sources) if source is not None]
        if len(given) != 1:
            raise InvalidError("give one of gbnf, regex, choices and schema")
        kind, source = given[0][0], c_text(given[0][1], "the grammar")
        texts = c_texts(triggers, "a trigger")
        pointer = Pointer("grammar")
        lib.puna_grammar_create(
            pointer_of(model, "model"), kind, source, texts, len(texts), pointer
        )
        self._vocabulary = model.info.vocabulary
        super().__init__(pointer)

    def copy(self) -> Grammar:
        """An independent copy that has accepted the same text."""
        pointer = Pointer("grammar")
        self._call(lib.puna_grammar_clone, pointer)
        return self._clone_with(pointer)

    __copy__ = copy

    def mask(self) -> NDArray[np.bool_]:
        """A flag for each logit. An end token's is set exactly when the text so far matches."""
        words, count = ctypes.c_void_p(), ctypes.c_size_t()
        with self._lock:
            pointer = self._pointer  # which owns the words
            lib.puna_grammar_mask(pointer, words, count)
            bits = copied(words.value, np.uint8, 4 * count.value)
        return np.unpackbits(bits, count=self._vocabulary, bitorder="little").view(np.bool_)

    def accept(self, token_or_text: SupportsIndex | str | bytes) -> None:
        if isinstance(token_or_text, str | bytes):
            text = utf8(token_or_text)
            self._call(lib.puna_grammar_accept_text, text, len(text))
        else:
            self._call(lib.puna_grammar_accept, whole(token_or_text, "token"))
