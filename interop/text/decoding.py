"""Reads a file as text, in whichever encoding an editor, a spreadsheet or a shell gave it."""

import codecs
import os
import re
from pathlib import Path

from interop.errors import InputError

# UTF-32 goes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"\x1f\x8b": "compressed with gzip",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array",
}
# Western text read as Shift-JIS gives lone kanji among Latin letters, and hardly ever these.
_JAPANESE = re.compile(
    "[\u3040-\u30ff\uff01-\uff5e]|[\uff66-\uff9f]{3}|(?<![A-Za-z])[\u4e00-\u9fff]++(?![A-Za-z])"
)
_BLOCK = 2**20


def read_text(path: Path, *, max_bytes: int, lenient: bool = False) -> str:
    """The file's text, without byte-order marks. `lenient` lets damaged characters through."""
    data = _read_bytes(path, max_bytes)
    for signature, kind in _NOT_TEXT.items():
        if data.startswith(signature):
            raise InputError(f"{path}: the file is {kind}; save it as plain text")
    encoding = _declared_encoding(data) or _guessed_encoding(data)
    try:
        text = data.decode(encoding, "replace" if lenient else "strict")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{path}, line {line}: the text is not valid {encoding}; save the file as UTF-8"
        ) from None
    if not lenient and "\0" in text:
        raise InputError(f"{path}: the file holds binary data; save it as plain text")
    # Joined files have marks in the middle. DOS tools end a file with Ctrl-Z.
    return text.replace("\ufeff", "").replace("\0", "").removesuffix("\x1a")


def _read_bytes(path: Path, max_bytes: int) -> bytearray:
    data = bytearray()
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe, so count while reading too
            while size <= max_bytes and (block := file.read(_BLOCK)):
                data += block
                size = max(size, len(data))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if size > max_bytes:
        raise InputError(f"{path}: the file is over the limit of {max_bytes // 2**20:,} MiB")
    return data


def _declared_encoding(data: bytearray) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte that goes with each digit and Latin letter.
    even, odd = data[0:4096:2], data[1:4096:2]
    if odd.count(0) > len(odd) / 4 > even.count(0):
        return "utf-16-le"
    if even.count(0) > len(even) / 4 > odd.count(0):
        return "utf-16-be"
    return None


def _guessed_encoding(data: bytearray) -> str:
    """UTF-8 if most of what is not ASCII fits it, else Shift-JIS or Windows Western."""
    if data.isascii():
        return "utf-8"
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    if 2 * damaged <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    try:
        return "cp932" if _JAPANESE.search(data.decode("cp932")) else "cp1252"
    except UnicodeDecodeError:
        return "cp1252"
