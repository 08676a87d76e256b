from __future__ import annotations

from typing import TYPE_CHECKING, Generic

from ._reply import Chunk, Parsed, Reply, ReplyBuilder
from ._request import Request

if TYPE_CHECKING:
    from typing_extensions import Self


class Stream(Generic[Parsed]):
    """A reply as it is written, for `for` or `async for`. Closing or dropping it cancels it."""

    def __init__(self, request: Request, builder: ReplyBuilder[Parsed]) -> None:
        self._request = request
        self._builder = builder

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        try:
            while event := self._request.next():
                if chunk := self._builder.add(event.json):
                    return chunk
        except KeyboardInterrupt:
            self.close()  # an event may be lost, so it must not go on
            raise
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        while event := await self._request.anext():
            if chunk := self._builder.add(event.json):
                return chunk
        raise StopAsyncIteration

    def reply(self) -> Reply[Parsed]:
        """Waits for the remaining chunks, and returns the whole reply."""
        for _ in self:
            pass
        return self._builder.reply()

    async def areply(self) -> Reply[Parsed]:
        async for _ in self:
            pass
        return self._builder.reply()

    def close(self) -> None:
        """Any thread may call it. A reader then gets CancelledError."""
        self._request.close()

    def __del__(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
