"""Long calls run on a thread of their own, so that the caller can take Ctrl-C at once.

Their callbacks are handed back to the caller. ctypes would print and drop an exception that is
raised in one, and a KeyboardInterrupt can come before any `try` has begun.
"""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TypeAlias

from ._structs import ProgressCallback

Progress: TypeAlias = Callable[[str, float], object]

# Python handles a signal only between waits.
WAIT_SECONDS = 0.05
_UNWIND_SECONDS = 0.25


class Worker(threading.Thread):
    """`stop` asks the work to end. At exit, Python waits `exit_timeout` seconds for that."""

    def __init__(
        self,
        work: Callable[[], object],
        stop: Callable[[], object] = lambda: None,
        exit_timeout: float | None = None,
    ) -> None:
        super().__init__(name="puna", daemon=True)
        self._work = [work]
        self._interrupt = stop
        self.exit_timeout = exit_timeout
        self._is_cancelled = False
        self._failures: list[BaseException] = []
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._done_jobs: SimpleQueue[None] = SimpleQueue()

    def run(self) -> None:
        try:
            self._work.pop()()
        except BaseException as failure:
            self._failures.append(failure.with_traceback(None))
        self._jobs.put(None)

    def cancel(self) -> None:
        self._is_cancelled = True
        self._done_jobs.put(None)
        self._interrupt()

    def call(self, waits_for_end: bool = False) -> None:
        """Runs the work. After Ctrl-C, the work may still be ending when this raises."""
        try:
            self.start()
            while job := self._next_job():
                job()
                self._done_jobs.put(None)
        except BaseException:
            self.cancel()
            if self.is_alive():
                self.join(None if waits_for_end else _UNWIND_SECONDS)
            raise
        if self._failures:
            raise self._failures.pop()

    def _next_job(self) -> Callable[[], object] | None:
        while True:
            try:
                return self._jobs.get(timeout=WAIT_SECONDS)
            except Empty:
                continue

    @staticmethod
    def hand_back(job: Callable[[], object] | None) -> bool:
        """From a callback, runs `job` on the caller's thread. Returns True if cancelled."""
        worker = threading.current_thread()
        assert isinstance(worker, Worker)
        if job and not worker._is_cancelled:
            worker._jobs.put(job)
            worker._done_jobs.get()
        return worker._is_cancelled


def progress_callback(progress: Progress | None) -> object:
    def advance(_: object, stage: bytes, fraction: float) -> bool:
        if progress is None:
            return Worker.hand_back(None)
        return Worker.hand_back(lambda: progress(stage.decode(errors="replace"), fraction))

    return ProgressCallback(advance)


def end_workers() -> None:
    workers = [one for one in threading.enumerate() if isinstance(one, Worker) and one.is_alive()]
    for worker in workers:
        worker.cancel()
    start = time.monotonic()
    for worker in workers:
        worker.join(worker.exit_timeout and max(0, start + worker.exit_timeout - time.monotonic()))
