"""An array of pixels as a small file inside the page."""

import base64
import io
from dataclasses import dataclass

from PIL import Image

from interop.base.arrays import Array

LOSSLESS_BYTES = 30_000
"""A picture that needs more as a PNG becomes a JPEG."""


@dataclass(frozen=True, kw_only=True)
class Panel:
    title: str
    caption: str
    link: str | None = None
    """None if there is nothing to draw. The caption then says why."""
    width: float = 1.0
    """As a share of the widest panel beside it, so that all have one scale."""
    is_coarse: bool = False
    """Whether it has so few pixels that each is drawn as a square."""


def embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def raster(pixels: Array) -> str:
    """Of bytes of shape (height, width, 3)."""
    image = Image.fromarray(pixels)
    png = io.BytesIO()
    image.save(png, "PNG")
    if png.tell() <= LOSSLESS_BYTES:
        return embedded(png.getvalue(), "png")
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=80)
    return embedded(jpeg.getvalue(), "jpeg")


def drawing(shapes: str, view: tuple[float, float, float, float], *, stretches: bool) -> str:
    """An SVG. `view` is its left, top, width and height."""
    box = " ".join(f"{value:g}" for value in view)
    fit = "none" if stretches else "xMidYMid"
    root = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" preserveAspectRatio="{fit}">'
    return embedded(f"{root}{shapes}</svg>".encode(), "svg+xml")


def stroke(path: str, *, colour: str, width: float, dashes: str = "none") -> str:
    """A line that is as wide on a phone as on a desk."""
    return (
        f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
        f'stroke-dasharray="{dashes}" stroke-linejoin="round" vector-effect="non-scaling-stroke"/>'
    )
