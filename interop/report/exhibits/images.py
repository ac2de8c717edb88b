"""Both sides' images, and their difference."""

import numpy as np
from PIL import Image

from interop.base.arrays import Array
from interop.base.exhibits import ImagePair
from interop.report.exhibits.pictures import Panel, raster

COARSE_SIDE = 100
BRIGHTEST = 99
"""This percentile of the differences is made white, so that a few outliers do not hide the rest."""


def panels(pair: ImagePair) -> list[Panel]:
    reference, port = as_bytes(pair.reference), as_bytes(pair.port)
    longest = max(*reference.shape[:2], *port.shape[:2])

    def panel(title: str, pixels: Array, caption: str) -> Panel:
        if not pixels.size:
            return Panel(title=title, caption="empty")
        return Panel(
            title=title,
            caption=caption,
            link=raster(pixels),
            width=pixels.shape[1] / longest,
            is_coarse=longest <= COARSE_SIDE,
        )

    sides = [
        panel("reference", reference, f"drawn at {_size(reference)}"),
        panel("port", port, f"drawn at {_size(port)}"),
    ]
    if not (reference.size and port.size):
        return sides
    stretched = ""
    if port.shape != reference.shape:
        height, width = reference.shape[:2]
        port = np.asarray(Image.fromarray(port).resize((width, height)))
        stretched = f", with the port's stretched to {_size(reference)}"
    difference = np.abs(port.astype(int) - reference)
    if not difference.any():
        return [*sides, Panel(title="difference", caption=f"none shows in 8 bits{stretched}")]
    factor = int(255 / np.percentile(difference[difference > 0], BRIGHTEST))
    amplified = f"amplified {factor} times" if factor > 1 else "not amplified"
    caption = f"{amplified}{stretched}; black is none, and the largest is {difference.max()} of 255"
    return [*sides, panel("difference", as_bytes(difference * factor), caption)]


def as_bytes(pixels: Array) -> Array:
    return np.clip(np.nan_to_num(pixels), 0, 255).astype(np.uint8)


def _size(pixels: Array) -> str:
    return f"{pixels.shape[1]}×{pixels.shape[0]}"
