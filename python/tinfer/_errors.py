"""One exception class for each of the library's error codes."""

from typing import ClassVar


class Error(RuntimeError):
    """Any failure of tinfer. Its message runs from the file through the node to the cause."""

    code: ClassVar[int]
    """The exit status that the `tinfer` command gives for such a failure."""


class UsageError(Error, ValueError):
    """An option or argument that makes no sense."""

    code = 2


class InvalidError(Error, ValueError):
    """A bad model, input or file."""

    code = 3


class UnsupportedError(Error, NotImplementedError):
    """Valid, but not something that tinfer implements."""

    code = 4


class LimitError(Error):
    """Past a stated limit."""

    code = 5


class CancelledError(Error):
    """A run that `RunOptions.terminate` stopped."""

    code = 6


_CLASSES = {error.code: error for error in Error.__subclasses__()}


def from_code(code: int, message: str) -> Error:
    return _CLASSES.get(code, Error)(message)
