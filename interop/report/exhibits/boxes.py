"""Both sides' boxes, drawn on the source."""

import numpy as np

from interop.base.arrays import Array
from interop.base.exhibits import BoxPair
from interop.report.exhibits.images import as_bytes
from interop.report.exhibits.pictures import Panel, drawing, raster, stroke
from interop.report.panels import BLUE
from interop.text.amounts import counted

YELLOW = "#ffd400"
DRAWN_BOXES = 100
MARGIN = 0.25
"""How far the picture follows a box beyond the image, as a share of its longer side."""


def panels(pair: BoxPair) -> list[Panel]:
    height, width = pair.image.shape[:2]
    longest = max(width, height, 1)
    corner = np.array([width, height])
    # An edge that is moved here stays out of sight.
    reference, port = (
        np.clip(_corners(boxes), -longest, 2 * longest) for boxes in (pair.reference, pair.port)
    )
    points = np.vstack([[0, 0], corner, *reference, *port])
    points = np.clip(points, -MARGIN * longest, corner + MARGIN * longest)
    begin, end = points.min(axis=0) - longest / 100, points.max(axis=0) + longest / 100
    across, down = end - begin
    shapes = ""
    if pair.image.size:
        link = raster(as_bytes(pair.image))
        shapes = f'<image href="{link}" width="{width}" height="{height}" opacity=".75"/>'
    # The port's line is the thinner, so that both show where they coincide.
    shapes += stroke(_path(reference), colour="#fff", width=5)
    shapes += stroke(_path(reference), colour=BLUE, width=3.5)
    shapes += stroke(_path(port), colour="#000", width=3, dashes="7 5")
    shapes += stroke(_path(port), colour=YELLOW, width=1.8, dashes="7 5")
    caption = (
        f"solid blue is the reference, with {_count(pair.reference, corner)}; "
        f"dashed yellow is the port, with {_count(pair.port, corner)}"
    )
    link = drawing(shapes, (begin[0], begin[1], across, down), stretches=False)
    return [Panel(title="boxes", caption=caption, link=link, width=min(across / down, 1))]


def _corners(boxes: Array) -> Array:
    """Two points for each box that is drawn."""
    corners = boxes.reshape(-1, 2, 2)
    return corners[np.isfinite(corners).all(axis=(1, 2))][:DRAWN_BOXES]


def _path(corners: Array) -> str:
    return "".join(
        f"M{left:.1f} {top:.1f}H{right:.1f}V{bottom:.1f}H{left:.1f}Z"
        for (left, top), (right, bottom) in corners
    )


def _count(boxes: Array, corner: Array) -> str:
    """With whatever the picture cannot show well."""
    corners = boxes.reshape(-1, 2, 2).astype(np.float64)
    finite = corners[np.isfinite(corners).all(axis=(1, 2))]
    low, high = finite.min(axis=1), finite.max(axis=1)
    remarks = {
        "with NaN or infinity": len(corners) - len(finite),
        "outside the image": ((low > corner) | (high < 0)).any(axis=1).sum(),
        "smaller than a pixel": (high <= low + 1).all(axis=1).sum(),
        "not drawn": max(len(finite) - DRAWN_BOXES, 0),
    }
    said = ", ".join(f"{count:,} {what}" for what, count in remarks.items() if count)
    return counted(len(corners), "box", "es") + (f" ({said})" if said else "")
