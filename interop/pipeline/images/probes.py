"""Images on which each way of preparing one gives other numbers."""

from io import BytesIO
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from interop.base.arrays import Array

_PATCHES = 40
_PIXELS_PER_IMPULSE = 150


def files() -> dict[str, bytes]:
    small = Image.fromarray(chart(width=75, height=52))
    photograph = Image.fromarray(chart(width=283, height=251))
    deep = np.asarray(small.convert("L"), np.uint16) * 256 + np.asarray(small)[..., 0]
    translucent = small.copy()
    translucent.putalpha(Image.fromarray(_opacity(width=75, height=52)))
    images = {
        "chart.png": _encoded(chart(width=421, height=317)),
        "chart-portrait.png": _encoded(chart(width=263, height=350)),
        "chart-small.png": _encoded(small),
        "impulses.png": _encoded(_impulses(width=331, height=290)),
        "ramp.png": _encoded(_ramps(width=256, height=256).astype(np.uint8)),
        "shape-tall.png": _encoded(chart(width=37, height=301)),
        "shape-tiny.png": _encoded(chart(width=11, height=9)),
        "shape-wide.png": _encoded(chart(width=602, height=45)),
        "with-16-bits.png": _encoded(deep),
        "with-alpha.png": _encoded(translucent),
        "with-grey.png": _encoded(small.convert("L")),
        "with-palette.png": _encoded(small.quantize(64)),
        "jpeg-420.jpg": _encoded(photograph, "JPEG", quality=85, subsampling="4:2:0"),
        "jpeg-444.jpg": _encoded(photograph, "JPEG", quality=85, subsampling="4:4:4"),
    }
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        # Many libraries read EXIF from a JPEG only.
        turned = _encoded(small, "JPEG", quality=90, subsampling="4:4:4", exif=exif)
        images[f"orientation-{orientation}.jpg"] = turned
    return {f"images/{name}": content for name, content in images.items()}


def chart(*, width: int, height: int) -> Array:
    """Ramps show where a pixel came from, and edges and impulses show the kernel."""
    random = np.random.RandomState(width * height)  # Its stream never changes.
    pixels = 48 + _ramps(width=width, height=height) * 5 // 8
    for _ in range(_PATCHES):
        top, left = random.randint(height), random.randint(width)
        down, across = 1 + random.randint(height // 4), 1 + random.randint(width // 4)
        patch = pixels[max(top - down, 0) : top + down, max(left - across, 0) : left + across]
        patch += random.randint(-40, 41, size=3)
    count = 1 + width * height // _PIXELS_PER_IMPULSE
    impulses = random.randint(height, size=count), random.randint(width, size=count)
    pixels[impulses] = random.randint(256, size=(count, 3))
    return pixels.clip(0, 255).astype(np.uint8)


def _ramps(*, width: int, height: int) -> Array:
    """Red rises to the right, green rises downwards, and blue is a cone off the centre."""
    down, across = np.mgrid[:height, :width]
    red, green = across * 255 // (width - 1), down * 255 // (height - 1)
    blue = 255 - np.hypot(red - 90, green - 70).astype(int)
    return np.stack([red, green, blue], axis=2)


def _impulses(*, width: int, height: int) -> Array:
    """The ground is grey, so that a kernel's negative lobes are not clipped."""
    random = np.random.RandomState(0)
    pixels = np.full((height, width, 3), 96, np.uint8)
    count = width * height // 100
    rows, columns = random.randint(height, size=count), random.randint(width, size=count)
    pixels[rows, columns, random.randint(3, size=count)] = 255
    return pixels


def _opacity(*, width: int, height: int) -> Array:
    """Clear, translucent and opaque bands."""
    bands = np.array([255, 0, 96, 255, 176], np.uint8)
    return np.tile(bands[np.arange(width) * len(bands) // width], (height, 1))


def _encoded(image: Array | Image.Image, format: str = "PNG", **options: Any) -> bytes:
    content = BytesIO()
    whole = image if isinstance(image, Image.Image) else Image.fromarray(image)
    whole.save(content, format, **options)
    return content.getvalue()
