"""A run's sources as the reference's code takes them: texts, and files on disk."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import soundfile
from PIL import Image

from interop.base.errors import InputError
from interop.runs.sources import StoredSource
from interop.system.images import open_image

Source = str | Path
Kind = Literal["text", "image", "sound", "file"]

MAX_PIXELS = 64_000_000
MAX_SAMPLES = 64_000_000
"""Over all channels: eleven minutes of stereo at 48 kHz."""

_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com.|lpt.) *(\..*)?", re.IGNORECASE)
"""On Windows, these name no file, in any folder."""
_LONGEST_NAME = 60
"""In characters, each of which may take four of the 255 bytes that a name has."""


def name_of(source: Source) -> str:
    return source if isinstance(source, str) else source.name


def unpack(sources: Sequence[StoredSource], folder: Path) -> list[Source]:
    """Each file gets a folder of its own, so that it can keep its name."""
    unpacked: list[Source] = []
    for row, source in enumerate(sources):
        if source.file_name is None:
            unpacked.append(source.content.decode())
            continue
        path = folder / str(row) / _safe_name(source.file_name)
        if not path.exists():
            path.parent.mkdir(parents=True)
            path.write_bytes(source.content)
        unpacked.append(path)
    return unpacked


def kind_of(source: Source) -> Kind:
    """By its header. A file that would unpack past the limits is refused before any code does."""
    if isinstance(source, str):
        return "text"
    try:
        with open_image(source) as image:
            _require_at_most(MAX_PIXELS, image.width * image.height, "pixels", source)
        return "image"
    except Image.DecompressionBombError:
        raise InputError(f"{source.name} has more than {MAX_PIXELS:,} pixels, the limit") from None
    except (OSError, ValueError):
        pass
    try:
        sound = soundfile.info(source)
    except soundfile.SoundFileError:
        return "file"
    _require_at_most(MAX_SAMPLES, sound.frames * sound.channels, "samples", source)
    return "sound"


def _require_at_most(limit: int, count: int, noun: str, source: Path) -> None:
    if count > limit:
        raise InputError(f"{source.name} has {count:,} {noun}, and the limit is {limit:,}")


def _safe_name(name: str) -> str:
    """A name that stays in its folder, on any system."""
    safe = _UNSAFE.sub("_", name)[-_LONGEST_NAME:].rstrip(". ")
    return safe if safe and not _DEVICE.fullmatch(safe) else f"_{safe}"
