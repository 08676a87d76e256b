"""One request's events, for a thread or for a task."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _structs as c
from ._errors import BusyError, CancelledError, Error
from ._handle import Handle, Pointer
from ._library import lib
from ._values import Floats, c_json, copied
from ._worker import WAIT_SECONDS, Worker

if TYPE_CHECKING:
    import asyncio

GENERATE, CHAT, EMBED, RERANK = range(4)
_END, _WAITING = 1, 2


class Event(NamedTuple):
    json: bytes
    values: Floats | None


class Request(Handle):
    def __init__(self, engine: Handle, kind: int, body: Mapping[str, object]) -> None:
        pointer = Pointer("request")
        lib.puna_request_start(engine._pointer, kind, c.RequestOptions(json=c_json(body)), pointer)
        self._event = c.Event()
        self._has_ended = False
        self._queue: asyncio.Queue[Event | BaseException | None] | None = None
        super().__init__(pointer)

    def close(self) -> None:
        lib.puna_request_cancel(self._owned)
        super().close()

    def _closed_error(self) -> Error:
        return CancelledError("the request was cancelled")

    def next(self) -> Event | None:
        """The next event, or None at the end. Interrupting the wait cancels the request."""
        if self._queue is not None:
            raise BusyError("the stream is being read with `async for`")
        return self._receive()

    def _receive(self) -> Event | None:
        # Only the main thread takes signals. Others sleep until there is news.
        is_main = threading.current_thread() is threading.main_thread()
        milliseconds = int(WAIT_SECONDS * 1000) if is_main else -1
        event = self._event
        pointer: Pointer | None
        try:
            with self._lock:
                while not self._has_ended:
                    pointer = self._pointer  # which owns the event, even if another thread closes
                    status = lib.puna_request_next(pointer, milliseconds, event)
                    if status == _END:
                        self._has_ended = True
                        self.close()
                    elif status != _WAITING and event.rows:
                        return Event(b"", copied(event.values, np.float32, event.rows, event.width))
                    elif status != _WAITING:
                        return Event(event.json, None)
        except BaseException:
            pointer = None  # or the traceback would keep the model loaded
            self.close()
            raise
        return None

    async def anext(self) -> Event | None:
        """As `next`. If the task is cancelled, so is the request."""
        if self._queue is None:
            self._queue = self._start_pump()
        try:
            item = await self._queue.get()
        except BaseException:
            self.close()
            raise
        if not isinstance(item, Event):
            self._queue.put_nowait(item)  # for whoever asks next
        if isinstance(item, BaseException):
            raise item
        return item

    def _start_pump(self) -> asyncio.Queue[Any]:
        """A thread for each request, since the loop's executor has too few to let them batch."""
        import asyncio

        queue: asyncio.Queue[Event | BaseException | None] = asyncio.Queue()
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        # The task may be cancelled while it waits for something else.
        def follow(done: asyncio.Task[Any]) -> None:
            if done.cancelled():
                self.close()

        def finish(last: BaseException | None) -> None:
            queue.put_nowait(last)
            if task:
                task.remove_done_callback(follow)

        def pump() -> None:
            last = None
            try:
                while event := self._receive():
                    loop.call_soon_threadsafe(queue.put_nowait, event)
            except Exception as failure:
                last = failure
                self.close()
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(finish, last)

        Worker(pump).start()
        if task:
            task.add_done_callback(follow)
        return queue
