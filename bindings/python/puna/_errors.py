"""An exception class for each status of the C interface."""


class Error(Exception):
    """The base of Puna's errors."""


class InvalidError(Error, ValueError):
    """A bad argument, file or request."""


class CancelledError(Error):
    """The stream was closed, or the batch was aborted."""


class NoMemoryError(Error, MemoryError):
    """The system refused an allocation."""


class NoRoomError(Error):
    """The context or its cache is full."""


class UnsupportedError(Error):
    """The model's kind of state does not allow the edit, such as rewinding a recurrent model."""


class BusyError(Error):
    """The object is in another call."""


class InternalError(Error):
    """A damaged model, or a bug in Puna."""


class ClosedError(Error, ValueError):
    """The object is closed, or was made before a fork."""


BY_STATUS: dict[int, type[Error]] = {
    -1: InvalidError,
    -2: CancelledError,
    -3: NoMemoryError,
    -4: NoRoomError,
    -5: UnsupportedError,
    -6: BusyError,
    -8: InternalError,
}
