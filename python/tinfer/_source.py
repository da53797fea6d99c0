"""Where a model comes from, and keeping hold of that so that its session can be pickled."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from tinfer._errors import InvalidError

# A file up to this size is kept in memory, so that many small models do not use up the process's descriptors.
_SMALL_BYTES = 1 << 20


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | _Message
"""A path, the content of a file, or an `onnx.ModelProto`."""


def path_or_content(model: ModelSource) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        path = os.fsdecode(model)
        if "\0" in path:
            raise InvalidError(f"the path {path!r} holds a null character")
        return Path(path).read_bytes() if Path(path).is_fifo() else path  # A pipe can be read only once.
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"expected a model's path or bytes, got {type(model).__name__}")


class _HeldFile:
    """A file's content as it is now, even once the file has been moved, removed or renamed over."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._content: bytes | None = None
        try:
            self._descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise InvalidError(f"{path}: {error.strerror}") from error
        close = weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._size_and_time()
        if self._stamp[0] <= _SMALL_BYTES:
            self._content = self.read()
            close()

    def _size_and_time(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def read(self) -> bytes:
        if self._content is not None:
            return self._content
        # Threads and forked processes share the descriptor's position, so this does not use it.
        step = 1 << 30
        size = self._stamp[0]
        content = b"".join(os.pread(self._descriptor, min(step, size - at), at) for at in range(0, size, step))
        if self._size_and_time() != self._stamp:
            raise pickle.PicklingError(f"{self._path} has been written over since the session loaded it")
        return content


class HeldModel:
    def __init__(self, source: str | bytes, external_files: Mapping[str, str]) -> None:
        if isinstance(source, str) and os.path.isdir(source):
            source = os.path.join(source, "saved_model.pb")
        self._model = source if isinstance(source, bytes) else _HeldFile(source)
        self._external = {location: _HeldFile(path) for location, path in external_files.items()}

    def read(self) -> tuple[bytes, dict[str, bytes]]:
        """The model, and its external files by their places relative to it."""
        model = self._model if isinstance(self._model, bytes) else self._model.read()
        return model, {location: file.read() for location, file in self._external.items()}


@contextmanager
def restored(model: bytes, external: Mapping[str, bytes]) -> Iterator[str | bytes]:
    """A source for what `HeldModel.read` gave."""
    if not external:
        yield model
        return
    with tempfile.TemporaryDirectory(prefix="tinfer-") as name:
        folder = Path(name).resolve()
        path = folder / f"{folder.name}.onnx"
        path.write_bytes(model)
        for location, content in external.items():
            target = (folder / location).resolve()
            if not target.is_relative_to(folder):
                raise InvalidError(f"the external data {location!r} is outside the model's folder")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        yield str(path)
