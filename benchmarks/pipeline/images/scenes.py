"""Files that stand in for a user's photographs and drawings."""

from io import BytesIO
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageDraw

from interop.base.arrays import Array

KINDS = ("png", "drawing", "jpeg 444", "jpeg 420", "turned", "alpha", "grey", "palette", "deep")


def photograph(random: np.random.Generator, width: int, height: int) -> Array:
    """Its spectrum falls as a natural scene's does, and it has objects with edges."""
    frequencies = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    noise = np.fft.rfft2(random.normal(size=(4, height, width)))
    fields = np.fft.irfft2(noise / (frequencies + 0.01) ** random.uniform(1, 1.5), (height, width))
    fields /= fields.std()
    texture = np.moveaxis(fields[0] + 0.5 * fields[1:], 0, 2) * random.uniform(15, 35)
    return (0.7 * drawing(random, width, height) + 35 + texture).clip(0, 255).astype(np.uint8)


def drawing(random: np.random.Generator, width: int, height: int) -> Array:
    """Flat colours, some of them saturated, with hard edges."""
    colours = [tuple(row) for row in random.integers(-60, 316, (13, 3)).clip(0, 255).tolist()]
    image = Image.new("RGB", (width, height), colours[0])
    pen = ImageDraw.Draw(image)
    for colour in colours[1:]:
        corners = np.sort(random.integers(0, (width, height), (2, 2)), axis=0)
        (pen.ellipse if random.random() < 0.5 else pen.rectangle)(corners.ravel().tolist(), colour)
    return np.asarray(image)


def scene(random: np.random.Generator, kind: str, width: int, height: int) -> tuple[str, bytes]:
    """A file's name and bytes."""
    image = Image.fromarray((drawing if kind == "drawing" else photograph)(random, width, height))
    options: dict[str, Any] = {}
    if kind.startswith("jpeg") or kind == "turned":
        options = {"quality": int(random.integers(70, 96)), "subsampling": 2 * ("444" not in kind)}
    if kind == "turned":
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = int(random.choice([3, 6, 8]))
    elif kind == "alpha":
        image.putalpha(Image.fromarray(drawing(random, width, height)[..., 0]))
    elif kind == "grey":
        image = image.convert("L")
    elif kind == "palette":
        image = image.quantize(100)
    elif kind == "deep":
        low_bytes = random.integers(0, 256, (height, width), np.uint16)
        image = Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 256 + low_bytes)
    content = BytesIO()
    image.save(content, "JPEG" if options else "PNG", **options)
    return f"{kind} {width}x{height}.{'jpg' if options else 'png'}", content.getvalue()


def scenes(*kinds: str) -> dict[str, bytes]:
    """One of each kind, by turns landscape and portrait."""
    random = np.random.default_rng(0)
    sizes = [(131, 97), (86, 123), (150, 101), (77, 90)]
    return dict(scene(random, kind, *sizes[at % len(sizes)]) for at, kind in enumerate(kinds))
