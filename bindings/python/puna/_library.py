"""Loads libpuna and declares its functions. Those that give a status raise when they fail."""

import ctypes
import json
import os
import threading
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NoReturn

from . import _structs as c
from ._errors import BY_STATUS, Error

FOLDER = Path(os.environ.get("PUNA_LIBRARY_DIR") or Path(__file__).with_name("lib")).absolute()
exiting = threading.Event()


def fail(error: Error) -> NoReturn:
    # A daemon thread that prints a traceback while Python ends can abort the process.
    if exiting.is_set() and threading.current_thread() is not threading.main_thread():
        raise SystemExit
    raise error


def fail_with(status: int, last_error: Any) -> NoReturn:
    fail(BY_STATUS.get(status, Error)(last_error().decode(errors="replace")))


class Buffer(ctypes.Structure):
    """Memory that the library allocates, and that goes with this object."""

    _fields_ = (("data", c_void_p), ("size", c_size_t))

    def __init__(self) -> None:
        self._free = lib.puna_buffer_free

    def __del__(self) -> None:
        self._free(self)

    def read(self) -> bytes:
        return ctypes.string_at(self.data, self.size)

    def json(self) -> Any:
        return json.loads(self.read())


def open_library(name: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(FOLDER / name))
    except OSError as error:
        raise ImportError(
            f"{error}; install Puna again, or set PUNA_LIBRARY_DIR to a folder with {name}"
        ) from None


def checked(function: Any, last_error: Any, *arguments: Any) -> Callable[..., int]:
    function.argtypes = arguments
    last_error.restype = c_char_p

    def call(*values: Any) -> int:
        status: int = function(*values)
        if status < 0:
            del values  # or the traceback would keep a closed model in memory
            fail_with(status, last_error)
        return status

    return call


_HANDLE = _ARRAY = c_void_p
_NEW, _BUFFER, _SIZE = POINTER(c_void_p), POINTER(Buffer), POINTER(c_size_t)
_CONTEXT_OPTIONS = POINTER(c.ContextOptions)
_WITH_STATUS: dict[str, tuple[Any, ...]] = {
    "system_info": (_BUFFER,),
    "model_load": (c_char_p, POINTER(c.ModelOptions), _NEW),
    "model_lock": (_HANDLE,),
    "model_get_info": (_HANDLE, POINTER(c.ModelInfo)),
    "model_metadata": (_HANDLE, c_char_p, _BUFFER),
    "model_estimate": (_HANDLE, _CONTEXT_OPTIONS, POINTER(c.Memory)),
    "tokenize": (_HANDLE, c_char_p, c_size_t, c_uint32, _BUFFER),
    "tokenize_batch": (_HANDLE, c_char_p, _ARRAY, c_size_t, c_uint32, _ARRAY, _BUFFER),
    "detokenize": (_HANDLE, _ARRAY, c_size_t, c_uint32, _BUFFER),
    "token_get_info": (_HANDLE, c_int32, POINTER(c.TokenInfo)),
    "render_chat": (_HANDLE, c_char_p, _BUFFER, _BUFFER),
    "render_template": (c_char_p, c_char_p, _BUFFER),
    "adapter_load": (_HANDLE, c_char_p, _NEW),
    "adapter_metadata": (_HANDLE, c_char_p, _BUFFER),
    "engine_create": (_HANDLE, _CONTEXT_OPTIONS, POINTER(c.EngineOptions), _NEW),
    "request_start": (_HANDLE, c_int32, POINTER(c.RequestOptions), _NEW),
    "request_next": (_HANDLE, c_int32, POINTER(c.Event)),
    "context_create": (_HANDLE, _CONTEXT_OPTIONS, _NEW),
    "context_set_threads": (_HANDLE, c_int32),
    "context_set_adapters": (_HANDLE, _ARRAY, _ARRAY, c_size_t),
    "context_set_abort": (_HANDLE, c_void_p, c_void_p),
    "context_get_info": (_HANDLE, POINTER(c.ContextInfo)),
    "decode": (_HANDLE, POINTER(c.Batch)),
    "encode": (_HANDLE, POINTER(c.Batch)),
    "get_results": (_HANDLE, POINTER(c.Results)),
    "get_pooled": (_HANDLE, c_int32, _BUFFER),
    "sequence_remove": (_HANDLE, c_int32, c_int32, c_int32),
    "sequence_copy": (_HANDLE, c_int32, c_int32, c_int32, c_int32),
    "sequence_shift": (_HANDLE, c_int32, c_int32, c_int32, c_int32),
    "sequence_keep": (_HANDLE, c_int32),
    "sequence_get_info": (_HANDLE, c_int32, POINTER(c.SequenceInfo)),
    "state_save": (_HANDLE, c_int32, _ARRAY, c_size_t, _SIZE),
    "state_restore": (_HANDLE, c_int32, _ARRAY, c_size_t, _SIZE),
    "state_save_file": (_HANDLE, c_int32, c_char_p, c_char_p, c_size_t),
    "state_restore_file": (_HANDLE, c_int32, c_char_p, _BUFFER),
    "grammar_create": (_HANDLE, c_int32, c_char_p, _ARRAY, c_size_t, _NEW),
    "grammar_clone": (_HANDLE, _NEW),
    "grammar_mask": (_HANDLE, POINTER(c_void_p), _SIZE),
    "grammar_accept": (_HANDLE, c_int32),
    "grammar_accept_text": (_HANDLE, c_char_p, c_size_t),
    "sampler_create": (_HANDLE, c_uint64, _NEW),
    "sampler_clone": (_HANDLE, _NEW),
    "sampler_add": (_HANDLE, c_char_p),
    "sampler_add_biases": (_HANDLE, _ARRAY, _ARRAY, c_size_t),
    "sampler_add_grammar": (_HANDLE, _HANDLE),
    "sampler_add_custom": (_HANDLE, c.SamplerCallback, c_void_p),
    "sampler_start": (_HANDLE, _ARRAY, c_size_t),
    "sample": (_HANDLE, _ARRAY, c_size_t, POINTER(c_int32)),
    "sampler_apply": (_HANDLE, _ARRAY, _SIZE, POINTER(c_int32)),
    "sampler_accept": (_HANDLE, c_int32),
    "quantize": (c_char_p, c_char_p, POINTER(c.QuantizeOptions), _BUFFER),
}
_FREED = ("model", "adapter", "engine", "request", "context", "sampler", "grammar")
_WITHOUT_RESULT: dict[str, tuple[Any, ...]] = {
    "buffer_free": (_BUFFER,),
    "set_log": (c_void_p, c_void_p),
    "request_cancel": (_HANDLE,),
    **{f"{kind}_free": (_HANDLE,) for kind in _FREED},
}


def _declare(library: ctypes.CDLL) -> ctypes.CDLL:
    for name, arguments in _WITH_STATUS.items():
        function = checked(library[f"puna_{name}"], library.puna_last_error, *arguments)
        setattr(library, f"puna_{name}", function)
    for name, arguments in _WITHOUT_RESULT.items():
        plain = getattr(library, f"puna_{name}")
        plain.argtypes, plain.restype = arguments, None
    library.puna_version.restype = c_char_p
    return library


lib = _declare(open_library("libpuna.so.1"))
