from collections.abc import Mapping
from typing import Any

from ._handle import Handle, Pointer, pointer_of
from ._info import Metadata, ModelHandle
from ._library import lib
from ._values import StrPath, c_path
from ._worker import Worker


class Adapter(Handle):
    """A LoRA adapter, from a GGUF file or a PEFT folder, for a model's engines and contexts."""

    def __init__(self, model: ModelHandle, path: StrPath) -> None:
        pointer = Pointer("adapter")
        Worker(
            lambda: lib.puna_adapter_load(pointer_of(model, "model"), c_path(path), pointer)
        ).call()
        super().__init__(pointer)

    @property
    def metadata(self) -> Mapping[str, Any]:
        return Metadata(self, lib.puna_adapter_metadata)
