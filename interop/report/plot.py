"""A verdict's charts as one picture: a PNG by itself, or an SVG for the page."""

import io
import textwrap
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from rich.cells import cell_len

from interop.report import fonts, panels, wording
from interop.report.curves import loss_table, worst_shares
from interop.report.paths import without_folders
from interop.verdict import Verdict

WIDTH = 10
NAME_LENGTH = 24
TITLE_COLUMNS = 110

_STYLE = {
    "axes.edgecolor": "#8c959f",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 10,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "svg.hashsalt": "tfmirror",  # The same verdict gives the same bytes.
}


def png(verdict: Verdict) -> bytes:
    """The charts under the verdict line."""
    verdict = without_folders(verdict)
    return _draw(verdict, wording.verdict_line(verdict), format="png", dpi=130)


def svg(verdict: Verdict) -> bytes:
    """The charts alone. Letters are outlines, so the reader needs no font."""
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    return _draw(verdict, "", format="svg", metadata=metadata)


def _draw(verdict: Verdict, title: str, **options: Any) -> bytes:
    texts = [wording.printable(text) for text in (title, *verdict.engines)]
    families, escapes = fonts.cover(texts)
    title, *names = (text.translate(escapes) for text in texts)
    reference, port = (wording.shortened(name, NAME_LENGTH) for name in names)
    picture = io.BytesIO()
    # From the defaults, since a user's matplotlibrc could send the names through LaTeX.
    with matplotlib.style.context(["default", {**_STYLE, "font.family": families}]):
        _figure(verdict, title, (reference, port)).savefig(picture, **options)
    return picture.getvalue()


def _figure(verdict: Verdict, title: str, names: tuple[str, str]) -> Figure:
    has_shares = bool(worst_shares(verdict))
    heights = [3.2, 2.2, 3.0] if has_shares else [3.2, 2.2]
    figure = Figure(figsize=(WIDTH, sum(heights) + 0.5 * bool(title)), layout="constrained")
    charts = figure.subplots(len(heights), height_ratios=heights)
    table = loss_table(verdict)
    panels.losses(charts[0], table, names)
    panels.difference(charts[1], table)
    ends = [*table.steps[:1].tolist(), *table.steps[-1:].tolist()]
    if has_shares:
        panels.shares(charts[2], verdict)
        ends += [0, max(map(len, verdict.shares.values())) - 1]
    for axes in charts:
        panels.finish(axes, verdict, min(ends, default=0), max(ends, default=0))
    if title:
        # Wide letters, such as kanji, leave room for fewer on a line.
        columns = TITLE_COLUMNS * len(title) // cell_len(title)
        lines = textwrap.fill(title, columns, max_lines=4, placeholder=" ...")
        figure.suptitle(lines, x=0.01, ha="left", fontsize=11.5, parse_math=False)
    return figure
