"""The options that engines, contexts and estimates have in common."""

from array import array
from collections.abc import Iterable, Mapping
from ctypes import c_void_p
from itertools import repeat
from typing import Any, Literal, TypeAlias, TypedDict

from . import _structs as c
from ._adapter import Adapter
from ._handle import pointer_of
from ._info import ModelHandle
from ._values import chosen

Adapters: TypeAlias = Mapping[Adapter, float] | Iterable[Adapter]


class ContextOptions(TypedDict, total=False):
    threads: int | None
    context_size: int | None
    batch_size: int | None
    output: Literal["usual", "logits", "embeddings"]
    pooling: str | None
    key_type: str | None
    value_type: str | None
    adapters: Adapters
    keeps_windows: bool


def context_options(model: ModelHandle, options: ContextOptions) -> c.ContextOptions:
    pointer_of(model, "model")
    for name in options.keys() - ContextOptions.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}")
    values: dict[str, Any] = {**model._defaults, **options}
    outputs = {"usual": 0, "logits": 1, "embeddings": 2}
    values["output"] = chosen("output", options.get("output", "usual"), outputs)
    return adapter_options(values.pop("adapters", ()), **values)


def adapter_options(adapters: Adapters, **others: object) -> c.ContextOptions:
    pairs = list(adapters.items() if isinstance(adapters, Mapping) else zip(adapters, repeat(1.0)))
    pointers = [pointer_of(adapter, "adapter") for adapter, _ in pairs]
    options = c.ContextOptions(
        adapters=(c_void_p * len(pointers))(*pointers),
        adapter_scales=array("f", (scale for _, scale in pairs)),
        adapter_count=len(pointers),
        **others,
    )
    options.kept += pointers
    return options
