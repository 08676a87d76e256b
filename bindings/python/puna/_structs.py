"""The structs of puna.h and puna_hub.h, under the same names."""

import ctypes
from array import array
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

import numpy as np

from ._errors import InvalidError
from ._values import address, c_text

LogCallback = CFUNCTYPE(None, c_void_p, c_int32, c_char_p)
ProgressCallback = CFUNCTYPE(c_int32, c_void_p, c_char_p, c_double)
SamplerCallback = CFUNCTYPE(c_int32, c_void_p, c_void_p, POINTER(c_size_t), c_void_p, c_size_t)
CANDIDATE = np.dtype([("token", np.int32), ("logit", np.float32), ("probability", np.float32)])


class Struct(ctypes.Structure):
    """It sets its own size, takes None for a default, and keeps alive what it points to."""

    def __init__(self, **values: Any) -> None:
        self.size = ctypes.sizeof(self)
        self.kept = list(values.values())
        for name, value in values.items():
            if value is None:
                continue
            if isinstance(value, str):
                value = c_text(value, name)
            elif isinstance(value, array | np.ndarray):
                value = address(value)
            setattr(self, name, value)
            if isinstance(value, int | np.integer) and (getattr(self, name) or 0) != value:
                raise InvalidError(f"{name} is {value}, which is out of range")


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    named = [(name, kind) for kind, names in groups for name in names.split()]
    return [("size", c_size_t), *named]


class ModelOptions(Struct):
    _fields_ = _fields(
        (c_int32, "weights threads"),
        (c_uint64, "memory"),
        (c_char_p, "devices chat_template chat_template_file tokenizer_family overrides"),
        (ProgressCallback, "progress"),
        (c_void_p, "progress_data"),
        (c_int32, "gpu_layers cpu_expert_layers"),
        (c_uint64, "gpu_memory"),
        (c_char_p, "gpu_shares"),
    )


class ModelInfo(Struct):
    _fields_ = _fields(
        (c_char_p, "architecture chat_template"),
        (c_uint64, "parameters file_bytes"),
        (c_uint32, "traits"),
        (c_int32, "vocabulary embedding_width layers context_length window"),
        (c_int32, "bos eos decoder_start infill_prefix infill_suffix infill_middle"),
        (c_int32, "infill_pad infill_repo infill_separator"),
    )


class TokenInfo(Struct):
    _fields_ = _fields(
        (c_void_p, "piece"), (c_size_t, "piece_size"), (c_int32, "is_control ends_reply")
    )


class ContextOptions(Struct):
    _fields_ = _fields(
        (c_int32, "threads context_size batch_size output"),
        (c_char_p, "pooling key_type value_type"),
        (POINTER(c_void_p), "adapters"),
        (c_void_p, "adapter_scales"),
        (c_size_t, "adapter_count"),
        (c_int64, "keeps_windows"),
    )


class Memory(Struct):
    _fields_ = _fields((c_uint64, "weights working cache"))


class EngineOptions(Struct):
    _fields_ = _fields(
        (c_int32, "parallel kv_tokens"), (c_char_p, "draft"), (c_void_p, "draft_model")
    )


class RequestOptions(Struct):
    _fields_ = _fields((c_char_p, "json text"), (c_void_p, "texts"), (c_size_t, "text_count"))


class Event(Struct):
    _fields_ = _fields(
        (c_char_p, "json"),
        (c_void_p, "text"),
        (c_size_t, "text_size"),
        (c_void_p, "values"),
        (c_size_t, "rows width"),
    )


class Batch(Struct):
    _fields_ = _fields(
        (c_size_t, "rows"),
        (c_void_p, "tokens embeddings positions sequence_counts sequences wanted types"),
    )


class Results(Struct):
    _fields_ = _fields((c_void_p, "values batch_rows"), (c_size_t, "rows width"))


class SequenceInfo(Struct):
    _fields_ = _fields((c_size_t, "count"), (POINTER(c_int32), "tokens positions"))


class ContextInfo(Struct):
    _fields_ = _fields(
        (c_int32, "threads context_size batch_size output"),
        (c_char_p, "pooling"),
        (POINTER(c_int32), "sequences"),
        (c_size_t, "sequence_count"),
        (c_uint64, "cache_bytes cache_limit prompt_tokens decoded_tokens"),
        (c_double, "prompt_seconds decode_seconds"),
    )


class QuantizeOptions(Struct):
    _fields_ = _fields(
        (c_char_p, "type"),
        (c_uint64, "target_bytes shard_bytes memory"),
        (POINTER(c_char_p), "tensor_types"),
        (c_size_t, "tensor_type_count"),
        (c_char_p, "imatrix calibration_text"),
        (c_int32, "calibration_chunks fast dry_run threads"),
        (ProgressCallback, "progress"),
        (c_void_p, "progress_data"),
    )


class HubOptions(Struct):
    _fields_ = _fields(
        (c_int32, "tokenizer_only threads"),
        (ProgressCallback, "progress"),
        (c_void_p, "progress_data"),
        (LogCallback, "log"),
        (c_void_p, "log_data"),
    )
