"""Reads a file as text, in whichever encoding an editor, a spreadsheet or a shell gave it."""

import math
import os
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from interop.base.errors import InputError

_PLAIN = ["ascii", "utf_8"]
_ENCODINGS = [*_PLAIN, "utf_16", "utf_32", "cp932", "cp1252"]
_FILE_ENCODINGS = [*_ENCODINGS, "utf_16_le", "utf_16_be"]
# A log may be cut inside a character, or joined from several encodings. Latin-1 decodes any bytes
# and keeps the digits. UTF-16 without a mark would turn a bar's backspaces into Chinese.
_LOG_ENCODINGS = [*_ENCODINGS, "latin_1"]
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"\x1f\x8b": "compressed with gzip",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array",
}
_GUESSED = {"cp1252": "Windows-1252", "cp932": "Shift-JIS", "latin_1": "Latin-1"}
_BLOCK = 2**20


class Decoded(NamedTuple):
    text: str
    guess: str
    """To end a message about a name that was not found. It is empty if the text is Unicode."""


def decode(path: Path, *, max_bytes: int, lenient: bool = False) -> Decoded:
    """The file's text, without byte-order marks. `lenient` lets damaged characters through."""
    data = _read_bytes(path, max_bytes)
    for signature, kind in _NOT_TEXT.items():
        if data.startswith(signature):
            raise InputError(f"{path}: the file is {kind}; save it as plain text")
    readings = charset_normalizer.from_bytes(
        data,
        cp_isolation=_LOG_ENCODINGS if lenient else _FILE_ENCODINGS,
        threshold=math.inf,  # Tables and progress bars are text, however little they look like it.
        preemptive_behaviour=False,  # `encoding: latin-1` in a log says nothing of the log.
    )
    if not readings:
        raise InputError(f"{path}: the text is damaged or in a rare encoding; save it as UTF-8")
    reading = min(readings, key=_rank)
    text = str(reading)
    if not lenient and "\0" in text:
        raise InputError(f"{path}: the file holds binary data; save it as plain text")
    # Joined files have marks in the middle; ÿþ is UTF-16's among single bytes. DOS tools end a
    # file with Ctrl-Z.
    text = text.replace("\ufeff", "").replace("ÿþ", "").replace("\0", "").removesuffix("\x1a")
    encoding = _GUESSED.get(reading.encoding)
    guess = f". {path} was assumed to be {encoding}; if it is not, save it as UTF-8"
    return Decoded(text, guess if encoding else "")


def _rank(reading: charset_normalizer.CharsetMatch) -> tuple[bool, bool, bool]:
    """The library ranks readings as prose, by which a table of numbers can lose to a garbled one.
    So UTF-8 comes first and Windows-1252 second, where they decode the file."""
    is_western = "cp1252" in reading.could_be_from_charset
    return "\0" in str(reading), reading.encoding not in _PLAIN, not is_western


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
