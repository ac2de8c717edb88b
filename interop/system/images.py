"""Opens an image file that came from a user."""

import warnings
from pathlib import Path

from PIL import Image

_PROGRAMS = ("EPS", "WMF")
"""Pillow draws these formats by running them."""


def open_image(path: Path) -> Image.Image:
    """It reads only the header. Raises OSError if the file is no image."""
    Image.init()
    with warnings.catch_warnings(action="ignore"):
        return Image.open(path, formats=[name for name in Image.ID if name not in _PROGRAMS])
