"""The charts of a verdict's layers: the bound used, the cost of quantization, where one is off."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from interop.base.arrays import Array
from interop.base.verdict import ErrorMap, LayerReport, Verdict
from interop.report.panels import GREY, RED, SKY

NAMED_LAYERS = 40
"""Up to this many layers, each has its name on the axis. Of more, only some wrong ones do."""

_LOWEST, _HIGHEST = 1e-2, 1e8
_LEAST_ERROR, _MOST_ERROR = 1e-4, 1e2
_COSTLIEST = 6
_REDS = LinearSegmentedColormap.from_list("over", ["#f6b9a8", RED, "#5c0a0a"]).with_extremes(
    under="#eef3f8"
)


def layers(axes: Axes, reports: tuple[LayerReport, ...], label: Callable[[str], str]) -> None:
    axes.set_title("Share of the rounding bound, layer by layer (above 1, the layer is wrong)")
    axes.set_yscale("log")
    shares = np.array([np.nan if report.share is None else report.share for report in reports])
    heights, places = np.clip(shares, 1.3 * _LOWEST, _HIGHEST), np.arange(len(reports))
    few = len(reports) <= NAMED_LAYERS
    for chosen, colour, name in ((shares <= 1, SKY, "agrees"), (shares > 1, RED, "wrong")):
        if chosen.any():
            edge: dict[str, Any] = {"edgecolor": colour, "linewidth": 0.6 * (colour == RED)}
            axes.bar(
                places[chosen], heights[chosen], 0.8 if few else 1, color=colour, label=name, **edge
            )
    if (unseen := np.isnan(shares)).any():
        marks = np.full(unseen.sum(), 1.3 * _LOWEST)
        axes.plot(places[unseen], marks, ".", color=GREY, markersize=3, label="not recorded")
    axes.axhline(1, color=RED, linewidth=1)
    axes.set_ylim(_LOWEST, 3 * np.nanmax([*heights, 1]))
    names = [label(report.name) for report in reports]
    _finish(axes, names, notable=places[shares > 1], is_wrong=shares > 1)


def quantization(axes: Axes, verdict: Verdict, label: Callable[[str], str]) -> None:
    assert verdict.quantization is not None
    reports, whole = verdict.quantization.layers, verdict.quantization.output_error
    axes.set_title("What quantization costs, layer by layer (root mean square, of the signal's)")
    axes.set_yscale("log")
    places = np.arange(len(reports))
    blamed = {own.layer for own in verdict.wrong_layers if own.cause.id != "weights-rounded"}
    is_wrong = np.array([report.layer in blamed for report in reports])
    errors = np.clip([report.error for report in reports], 1.3 * _LEAST_ERROR, _MOST_ERROR)
    effects = np.array([np.nan if report.effect is None else report.effect for report in reports])
    effects = np.clip(effects, 1.3 * _LEAST_ERROR, _MOST_ERROR)
    if (is_measured := ~np.isnan(effects)).any():
        name = "at the outputs,\nfrom this layer"
        axes.bar(places[is_measured], effects[is_measured], 0.8, color=SKY, label=name)
    for chosen, colour, name in ((~is_wrong, GREY, "in its own result"), (is_wrong, RED, "wrong")):
        if chosen.any():
            axes.plot(places[chosen], errors[chosen], "o", color=colour, markersize=4, label=name)
    whole = float(np.clip(whole, 1.3 * _LEAST_ERROR, _MOST_ERROR))
    axes.axhline(whole, color=GREY, linewidth=1, linestyle="--", label="at the outputs,\nin all")
    axes.set_ylim(_LEAST_ERROR, 2 * np.nanmax([whole, *errors, *effects]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    costliest = np.argsort(-np.nan_to_num(effects))[:_COSTLIEST]
    names = [label(report.layer) for report in reports]
    _finish(axes, names, np.concatenate([places[is_wrong], costliest]), is_wrong)


def _finish(axes: Axes, names: list[str], notable: Array, is_wrong: Array) -> None:
    """What both charts by layer have: the layers' axis, a plain grid and a legend."""
    axes.set_xlim(-1, len(names))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.grid(False, axis="x")
    named = places = list(range(len(names)))
    if len(names) > NAMED_LAYERS:
        named = []
        for place in [*notable.tolist(), *places[:: len(names) // 8], places[-1]]:
            if all(abs(place - other) > len(names) / NAMED_LAYERS for other in named):
                named.append(place)
        axes.set_xlabel(f"{len(names):,} layers, in the order computed")
    labels = [names[place] for place in named]
    axes.set_xticks(
        named, labels, rotation=50, ha="right", rotation_mode="anchor", parse_math=False
    )
    for text, place in zip(axes.get_xticklabels(), named, strict=True):
        text.set(fontsize=8, color=RED if is_wrong[place] else GREY)
    axes.legend(loc="upper left", bbox_to_anchor=(1.005, 1), borderaxespad=0)


def error_map(figure: Figure, errors: ErrorMap) -> None:
    """The worst element at each position, and in each channel."""
    grid, by_channel = (
        np.clip(shares, _LOWEST, _HIGHEST) for shares in (errors.grid, errors.by_channel)
    )
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    rows, columns = errors.grid_shape
    picture = left.imshow(
        grid,
        _REDS,
        LogNorm(1, max(grid.max(), 10)),
        aspect="equal"
        if errors.grid_axes[0] == "height" and rows < 4 * columns < 16 * rows
        else "auto",
        interpolation="nearest",
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
    )
    left.set(ylabel=errors.grid_axes[0], xlabel=errors.grid_axes[1])
    left.set_title("Worst share at each place")
    left.grid(False)
    figure.colorbar(picture, extend="min").ax.yaxis.set_minor_locator(NullLocator())
    width = errors.channels / len(by_channel)
    centres = (np.arange(len(by_channel)) + 0.5) * width - 0.5
    right.bar(centres, by_channel, 0.85 * width, color=np.where(by_channel > 1, RED, SKY))
    right.axhline(1, color=RED, linewidth=1)
    right.set(yscale="log", xlabel="channel", ylim=(_LOWEST, 3 * max(by_channel.max(), 1)))
    right.set_title("Worst share in each channel")
    right.yaxis.set_minor_locator(NullLocator())
    right.grid(False, axis="x")
    for axis in (left.xaxis, left.yaxis, right.xaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
