"""A verdict's charts as one picture: a PNG by itself, or an SVG for the page."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from rich.cells import cell_len

from interop.base.verdict import ErrorMap, Verdict
from interop.report import fonts, layer_panels, panels, wording
from interop.report.curves import loss_table, step_shares
from interop.report.paths import without_folders
from interop.text.printable import printable, shortened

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
        by_layer, by_step = wording.shows_bounds(verdict), has_steps(verdict)
        has_pipeline = {"preprocess", "postprocess"} & {*verdict.checked_stages}
        by_cost = has_costs(verdict)
        has_others = by_layer or by_step or by_cost
        by_stage = bool(has_pipeline or (verdict.checked_stages and not has_others))
        figure = _figure(
            verdict, escapes, by_layer=by_layer, by_step=by_step, by_stage=by_stage, by_cost=by_cost
        )
        _add_title(figure, title.translate(escapes))
        return _saved(figure, format="png", dpi=130)


def svg(verdict: Verdict, *, by_layer: bool = False) -> bytes:
    """The charts by step, or by layer, alone. Letters are outlines, so the reader needs no font."""
    with _style(verdict) as escapes:
        return _saved(_figure(verdict, escapes, by_layer=by_layer, by_step=not by_layer), **_SVG)


def cost_svg(verdict: Verdict) -> bytes:
    with _style(verdict) as escapes:
        return _saved(
            _figure(verdict, escapes, by_layer=False, by_step=False, by_cost=True), **_SVG
        )


def error_svg(verdict: Verdict, errors: ErrorMap) -> bytes:
    with _style(verdict):
        figure = Figure(figsize=(WIDTH, 2.7), layout="constrained")
        layer_panels.error_map(figure, errors)
        return _saved(figure, **_SVG)


def has_costs(verdict: Verdict) -> bool:
    return bool(verdict.quantization and verdict.quantization.layers)


def has_steps(verdict: Verdict) -> bool:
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


def _figure(
    verdict: Verdict,
    escapes: dict[int, str],
    *,
    by_layer: bool,
    by_step: bool,
    by_stage: bool = False,
    by_cost: bool = False,
) -> Figure:
    def label(name: str) -> str:
        return shortened(printable(name).translate(escapes), NAME_LENGTH)

    has_shares = bool(step_shares(verdict))
    heights = [3.2, 2.2] if by_step else []
    if by_step and has_shares:
        heights.append(3.0)
    if by_layer:
        heights.append(3.8)
    if by_cost:
        heights.append(3.8)
    if by_stage:
        heights.append(0.7 + 0.4 * len(verdict.checked_stages))
    figure = Figure(figsize=(WIDTH, sum(heights)), layout="constrained")
    if not heights:
        return figure
    charts = [*figure.subplots(len(heights), height_ratios=heights, squeeze=False).flat]
    if by_stage:
        panels.stages(charts.pop(), verdict)
    if by_cost:
        layer_panels.quantization(charts.pop(), verdict, label)
    if by_layer:
        layer_panels.layers(charts.pop(), verdict.layers, label)
    if by_step:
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
