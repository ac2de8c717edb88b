"""What the page draws of a fault before or after the network: one source, as each side has it."""

from dataclasses import dataclass
from typing import NamedTuple

from interop.base.arrays import Array

LONGEST_SIDE = 512
"""Of a picture in an exhibit, in pixels."""


@dataclass(frozen=True, eq=False)
class ImagePair:
    """Both are bytes of shape (height, width, 3), on one scale. Their sizes may differ."""

    source: str
    reference: Array
    port: Array


class Token(NamedTuple):
    id: int
    piece: str | None
    """None if the reference does not show what text the id stands for."""


@dataclass(frozen=True)
class TokenPair:
    text: str
    reference: tuple[Token, ...]
    port: tuple[Token, ...]


@dataclass(frozen=True, eq=False)
class SoundPair:
    """Both are spectrograms of shape (bands, frames), or both are waveforms."""

    source: str
    reference: Array
    port: Array


@dataclass(frozen=True, eq=False)
class BoxPair:
    """Each box is a row of left, top, right and bottom, in the pixels of `image`."""

    source: str
    image: Array
    """Bytes of shape (height, width, 3)."""
    reference: Array
    port: Array


Exhibit = ImagePair | TokenPair | SoundPair | BoxPair
