"""Runs open language models. docs/user/python.md in Puna's source is the guide."""

from ._adapter import Adapter
from ._context import Context, ContextInfo, SequenceInfo
from ._engine import Engine
from ._errors import (
    BusyError,
    CancelledError,
    ClosedError,
    Error,
    InternalError,
    InvalidError,
    NoMemoryError,
    NoRoomError,
    UnsupportedError,
)
from ._fields import ChatFields, GenerateFields, SamplerFields
from ._grammar import Grammar
from ._hub import resolve
from ._info import Memory, ModelInfo, TokenInfo, Traits
from ._model import Model
from ._options import ContextOptions
from ._quantize import QuantizeReport, quantize
from ._reply import Chunk, Reply
from ._sampler import Candidates, Sampler
from ._stream import Stream
from ._system import SystemInfo, system_info, version
from ._templates import Prompt, render_template
from ._tools import ToolCall

__version__ = version()

__all__ = [
    "Adapter",
    "BusyError",
    "CancelledError",
    "Candidates",
    "ChatFields",
    "Chunk",
    "ClosedError",
    "Context",
    "ContextInfo",
    "ContextOptions",
    "Engine",
    "Error",
    "GenerateFields",
    "Grammar",
    "InternalError",
    "InvalidError",
    "Memory",
    "Model",
    "ModelInfo",
    "NoMemoryError",
    "NoRoomError",
    "Prompt",
    "QuantizeReport",
    "Reply",
    "Sampler",
    "SamplerFields",
    "SequenceInfo",
    "Stream",
    "SystemInfo",
    "TokenInfo",
    "ToolCall",
    "Traits",
    "UnsupportedError",
    "quantize",
    "render_template",
    "resolve",
    "system_info",
]
