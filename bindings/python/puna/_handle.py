"""The life of the library's objects: closing, collection, exit and fork."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from ctypes import c_void_p
from typing import TYPE_CHECKING, NoReturn
from weakref import WeakValueDictionary

from ._errors import ClosedError, Error
from ._library import exiting, fail, lib
from ._worker import end_workers

if TYPE_CHECKING:
    from typing_extensions import Self


class Pointer(c_void_p):
    """Frees its object when the last reference goes. Each call holds one, so none is cut short."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._free = getattr(lib, f"puna_{kind}_free")
        self._process = os.getpid()
        self.kept: list[object] = []  # Python objects that the C object points to

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        if getpid() == self._process:
            self._free(self)


_handles: WeakValueDictionary[int, Handle] = WeakValueDictionary()


class Handle:
    def __init__(self, pointer: Pointer) -> None:
        self._owned: Pointer | None = pointer
        self._is_inherited = False
        # Serialises threads, where the library takes one call at a time or lends its memory.
        self._lock = threading.RLock()
        _handles[id(self)] = self

    @property
    def _pointer(self) -> Pointer:
        if (pointer := self._owned) is not None:
            return pointer
        if self._is_inherited:
            name = type(self).__name__.lower()
            fail(ClosedError(f"the {name} was made before a fork; make another in this process"))
        fail(self._closed_error())

    def _call(self, function: Callable[..., object], *arguments: object) -> Self:
        with self._lock:
            function(self._pointer, *arguments)
        return self

    def _clone_with(self, pointer: Pointer) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        Handle.__init__(clone, pointer)
        return clone

    def _closed_error(self) -> Error:
        return ClosedError(f"the {type(self).__name__.lower()} is closed")

    def close(self) -> None:
        """Frees it, as garbage collection would. What was made from it goes on working."""
        self._owned = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a puna.{type(self).__name__} cannot be copied or pickled")


def pointer_of(handle: Handle, kind: str) -> Pointer:
    """C would take any object's pointer for that of a "model", say, and crash."""
    if not isinstance(handle, Handle) or handle._pointer.kind != kind:
        raise TypeError(f"a puna.{kind.title()} is needed, not {type(handle).__name__}")
    return handle._pointer


def _living() -> list[Handle]:
    return [handle for reference in _handles.valuerefs() if (handle := reference()) is not None]


def _disown() -> None:
    for handle in _living():
        handle._owned, handle._is_inherited, handle._lock = None, True, threading.RLock()


def _shut_down() -> None:
    """No thread may compute or call back while the interpreter and the library are taken down."""
    exiting.set()
    handles = _living()
    for handle in handles:
        handle.close()
    end_workers()
    for handle in handles:
        if handle._lock.acquire(timeout=1):
            handle._lock.release()
    lib.puna_set_log(None, None)


os.register_at_fork(after_in_child=_disown)
atexit.register(_shut_down)
