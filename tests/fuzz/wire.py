"""The length-delimited fields of protocol buffers, with no schema."""

from collections.abc import Callable, Iterable, Iterator


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def pack_files(files: Iterable[bytes]) -> bytes:
    """One input for a target that reads several files."""
    return b"".join(field(1, file) for file in files)


def read_varint(message: bytes, at: int) -> tuple[int, int]:
    if message[at] < 128:
        return message[at], at + 1
    rest, end = read_varint(message, at + 1)
    return rest << 7 | message[at] & 127, end


def fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, its content, and all its bytes. A number has no content."""
    at = 0
    while at < len(message):
        tag, start = read_varint(message, at)
        length, start = read_varint(message, start) if tag & 7 in (0, 2) else (4 if tag & 7 == 5 else 8, start)
        end = start + (length if tag & 7 else 0)
        yield tag >> 3, message[start:end], message[at:end]
        at = end


def contents(message: bytes, wanted: int) -> list[bytes]:
    return [content for number, content, _ in fields(message) if number == wanted]


def rewrite(message: bytes, changes: dict[int, Callable[[bytes], bytes | None]]) -> bytes:
    """Applies a function to the content of the fields of each number. None removes the field."""
    result = b""
    for number, content, whole in fields(message):
        if number not in changes:
            result += whole
        elif (changed := changes[number](content)) is not None:
            result += field(number, changed)
    return result
