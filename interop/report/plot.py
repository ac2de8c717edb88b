"""A verdict's charts as one picture: a PNG by itself, or an SVG for the page."""

import io
import textwrap
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib.style
from matplotlib.figure import Figure
from rich.cells import cell_len

from interop.base.verdict import ErrorMap, Verdict
from interop.report import fonts, layer_panels, panels, wording
from interop.report.curves import loss_table, step_shares
from interop.report.paths import without_folders
from interop.text.printable import printable, shortened

Chart = Literal["steps", "layers", "costs", "stages"]

WIDTH = 10
NAME_LENGTH = 24
TITLE_COLUMNS = 110

_SVG: dict[str, Any] = {
    "format": "svg",
    "metadata": dict.fromkeys(("Creator", "Date", "Format", "Type")),
}
_STYLE = {
    "axes.axisbelow": True,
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
    title = printable(without_folders(wording.verdict_line(verdict)))
    with _style(verdict, title) as escapes:
        figure = _figure(verdict, escapes, charts_of(verdict))
        _add_title(figure, title.translate(escapes))
        return _saved(figure, format="png", dpi=130)


def svg(verdict: Verdict, chart: Chart) -> bytes:
    """One alone. Letters are outlines, so the reader needs no font."""
    with _style(verdict) as escapes:
        return _saved(_figure(verdict, escapes, [chart]), **_SVG)


def error_svg(verdict: Verdict, errors: ErrorMap) -> bytes:
    with _style(verdict):
        figure = Figure(figsize=(WIDTH, 2.7), layout="constrained")
        layer_panels.error_map(figure, errors)
        return _saved(figure, **_SVG)


def charts_of(verdict: Verdict) -> list[Chart]:
    """Those that have something to show."""
    charts: list[Chart] = []
    if _has_steps(verdict):
        charts.append("steps")
    if wording.shows_bounds(verdict):
        charts.append("layers")
    if verdict.quantization and verdict.quantization.layers:
        charts.append("costs")
    has_pipeline = {"preprocess", "postprocess"} & {*verdict.checked_stages}
    if has_pipeline or (verdict.checked_stages and not charts):
        charts.append("stages")
    return charts


def _has_steps(verdict: Verdict) -> bool:
    if verdict.checked_predictions:
        return bool(verdict.checked_steps)
    return bool(verdict.checked_stages or len(loss_table(verdict).steps))


@contextmanager
def _style(verdict: Verdict, title: str = "") -> Iterator[dict[int, str]]:
    """With fonts for the user's names. Gives escapes for the letters that no font has."""
    texts = [title, *verdict.engines, *(layer.name for layer in verdict.layers)]
    texts += [own.layer for own in verdict.quantization.layers] if verdict.quantization else []
    families, escapes = fonts.cover(map(printable, texts))
    # From the defaults, since a user's matplotlibrc could send the names through LaTeX.
    with matplotlib.style.context(["default", {**_STYLE, "font.family": families}]):
        yield escapes


def _saved(figure: Figure, **options: Any) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, **options)
    return picture.getvalue()


def _figure(verdict: Verdict, escapes: dict[int, str], wanted: Collection[Chart]) -> Figure:
    def label(name: str) -> str:
        return shortened(printable(name).translate(escapes), NAME_LENGTH)

    has_shares = bool(step_shares(verdict))
    heights = [3.2, 2.2] if "steps" in wanted else []
    if "steps" in wanted and has_shares:
        heights.append(3.0)
    heights += [3.8 for chart in wanted if chart in ("layers", "costs")]
    if "stages" in wanted:
        heights.append(0.7 + 0.4 * len(verdict.checked_stages))
    figure = Figure(figsize=(WIDTH, sum(heights)), layout="constrained")
    if not heights:
        return figure
    charts = [*figure.subplots(len(heights), height_ratios=heights, squeeze=False).flat]
    if "stages" in wanted:
        panels.stages(charts.pop(), verdict)
    if "costs" in wanted:
        layer_panels.quantization(charts.pop(), verdict, label)
    if "layers" in wanted:
        layer_panels.layers(charts.pop(), verdict.layers, label)
    if "steps" in wanted:
        table = loss_table(verdict)
        reference, port = (label(without_folders(name)) for name in verdict.engines)
        panels.losses(charts[0], table, (reference, port))
        panels.difference(charts[1], table)
        ends = [*table.steps[:1].tolist(), *table.steps[-1:].tolist()]
        if has_shares:
            panels.shares(charts[2], verdict)
            ends += [0, max(map(len, verdict.shares.values())) - 1]
        for axes in charts:
            panels.finish(axes, verdict, min(ends, default=0), max(ends, default=0))
    return figure


def _add_title(figure: Figure, title: str) -> None:
    # Wide letters, such as kanji, leave room for fewer on a line.
    columns = TITLE_COLUMNS * len(title) // cell_len(title)
    lines = textwrap.fill(title, columns, max_lines=4, placeholder=" ...")
    figure.set_figheight(figure.get_figheight() + 0.7)
    figure.suptitle(lines, x=0.01, ha="left", fontsize=11.5, parse_math=False)
