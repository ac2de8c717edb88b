"""Both sides' spectrograms or waveforms, and their difference."""

from collections.abc import Callable

import matplotlib
import numpy as np

from interop.base.arrays import Array
from interop.base.exhibits import SoundPair
from interop.report.exhibits.pictures import Panel, drawing, raster, stroke
from interop.report.panels import BLUE, GREY, LARGEST, ORANGE, RED
from interop.text.amounts import counted

COLUMNS = 400
ROWS = 256
WAVE_HEIGHT = 200


def panels(pair: SoundPair) -> list[Panel]:
    reference, port = _drawable(pair.reference), _drawable(pair.port)
    shared = tuple(slice(min(sizes)) for sizes in zip(reference.shape, port.shape, strict=True))
    difference = np.abs(port[shared] - reference[shared])
    length = max(reference.shape[-1], port.shape[-1])

    def panel(title: str, values: Array, scale: tuple[float, float], caption: str) -> Panel:
        if not values.size:
            return Panel(title=title, caption="empty")
        if count := np.isnan(values).sum():
            caption += f"; red marks {counted(count, 'value')} of NaN or infinity"
        low, high = scale
        levels = (values - low) / (high - low) if high > low else values * 0
        draw = _waveform if values.ndim == 1 else _spectrogram
        width = values.shape[-1] / length
        return Panel(title=title, caption=caption, link=draw(levels, title), width=width)

    scale = _range(np.concatenate([reference.ravel(), port.ravel()]))
    result = [
        panel("reference", reference, scale, _described(reference)),
        panel("port", port, scale, f"on the same scale; {_described(port)}"),
    ]
    if difference.size:
        where = "" if reference.shape == port.shape else ", in the part that both have"
        if difference.any():
            largest = _range(difference)[1]
            caption = f"on its own scale, from 0 to {largest:.3g}{where}"
            if difference.ndim == 2:
                caption += "; black is none"
            result.append(panel("difference", difference, (0, largest), caption))
        else:
            result.append(Panel(title="difference", caption=f"none{where}"))
    return result


def _drawable(values: Array) -> Array:
    """NaN stands for infinity too."""
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        wide = values.astype(np.float64)
    return np.where(np.isfinite(wide), np.clip(wide, -LARGEST, LARGEST), np.nan)


def _range(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (finite.min(), finite.max()) if finite.size else (0, 0)


def _described(values: Array) -> str:
    size = counted(values.shape[-1], "sample" if values.ndim == 1 else "frame")
    if values.ndim == 2:
        size = f"{counted(len(values), 'band')}, {size}"
    low, high = _range(values)
    return f"{size} drawn, from {low:.3g} to {high:.3g}"


def _reduced(values: Array, reduce: Callable[..., Array], most: int, axis: int = -1) -> Array:
    """Each stretch becomes its extreme, so that neither a click nor a NaN is lost."""
    count = values.shape[axis]
    starts = np.linspace(0, count, min(count, most), endpoint=False).astype(int)
    return reduce(values, starts, axis=axis)


def _spectrogram(levels: Array, title: str) -> str:
    peaks = _reduced(_reduced(levels, np.maximum.reduceat, COLUMNS), np.maximum.reduceat, ROWS, 0)
    colours = matplotlib.colormaps["gray" if title == "difference" else "viridis"]
    return raster(colours.with_extremes(bad=RED)(peaks[::-1], bytes=True)[..., :3])


def _waveform(levels: Array, title: str) -> str:
    heights = np.round(WAVE_HEIGHT * (1 - levels))
    tops = _reduced(heights, np.minimum.reduceat, COLUMNS)
    bottoms = _reduced(heights, np.maximum.reduceat, COLUMNS)
    points, gaps = [], []
    for column, (top, bottom) in enumerate(zip(tops, bottoms, strict=True)):
        if np.isnan(top):
            gaps.append(f"M{column} 0V{WAVE_HEIGHT}")
        else:
            points.append(f"{column} {top:g} {column} {bottom:g}")
    colour = {"reference": BLUE, "port": ORANGE, "difference": GREY}[title]
    shapes = stroke("M" + " ".join(points), colour=colour, width=1.5)
    shapes += stroke("".join(gaps), colour=RED, width=2)
    return drawing(shapes, (-0.5, -5, len(tops), WAVE_HEIGHT + 10), stretches=True)
