"""The charts of a verdict, each drawn on one of matplotlib's axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, NullLocator, StrMethodFormatter

from interop.base.arrays import Array
from interop.base.verdict import Verdict
from interop.report import wording
from interop.report.curves import Column, LossTable, step_shares, worst_shares

BLUE, ORANGE, GREEN, PURPLE, SKY = "#0072b2", "#e07b00", "#009e73", "#8e5ea2", "#56b4e9"
GREY, RED = "#57606a", "#c62828"
STAGE_COLOURS = {
    "weights": GREY,
    "data": PURPLE,
    "layer": SKY,
    "output": BLUE,
    "loss": BLUE,
    "gradient": ORANGE,
    "update": GREEN,
}

MAX_BUCKETS = 1000
MAX_PEAKS = 250
DOTTED_POINTS = 40
"""A series of up to this many points shows each as a dot."""
LARGEST = 1e100
"""Values are drawn within this factor of 1: matplotlib's ticks overflow near float64's ends."""
SMALLEST_SHARE, LARGEST_SHARE = 1e-4, 1e8


def losses(axes: Axes, table: LossTable, names: tuple[str, str]) -> None:
    axes.set_title("Loss")
    sides: list[tuple[Column, str, dict[str, Any]]] = [
        (table.reference, f"{names[0]} (reference)", {"color": BLUE, "linewidth": 2.6}),
        (table.port, f"{names[1]} (port)", {"color": ORANGE, "linewidth": 1.6, "linestyle": "--"}),
    ]
    both = np.concatenate([table.reference.values, table.port.values])
    finite = both[np.isfinite(both)]
    if not finite.size:
        _say(axes, "no finite losses" if both.size else "no losses")
    elif 0 < finite.min() < finite.max() / 30:
        axes.set_yscale("log")
    for number, (column, name, style) in enumerate(sides):
        steps, values = table.steps[column.present], column.values[column.present]
        if len(steps) <= min(DOTTED_POINTS, len(table.steps) / 4):
            style["linestyle"] = ""  # Lines between far points would cut across the other curve.
        _line(axes, steps, values, label=f" {name}", **style)
        _mark_non_finite(axes, steps[~np.isfinite(values)], style["color"], number)


def difference(axes: Axes, table: LossTable) -> None:
    axes.set_title("Absolute difference of the losses")
    steps = table.steps[table.difference.present]
    sizes = np.abs(table.difference.values[table.difference.present])
    finite = np.isfinite(sizes)
    if not finite.any():
        _say(axes, "no step has a finite loss on both sides")
    elif not sizes[finite].any():
        everywhere = finite.all() and table.difference.present.all()
        _say(axes, "zero at every step" if everywhere else "zero wherever both have a finite loss")
    else:
        axes.set_yscale("log")
        steps_apart, apart = _thinned(steps[sizes != 0], sizes[sizes != 0])
        size = 8 if len(apart) <= DOTTED_POINTS else 4
        axes.plot(steps_apart, apart, ".", color=GREY, markersize=size, label="|port − reference|")
        _mark_edge(axes, steps[sizes == 0], 0.025, "|", GREEN, "equal")
        low, high = np.nanmin(apart), np.nanmax(apart)
        if high < 2 * low:  # matplotlib would zoom in on the last bits of equal differences.
            axes.set_ylim(low / 4, high * 4)


def shares(axes: Axes, verdict: Verdict) -> None:
    axes.set_title("Share of the rounding bound (above 1, rounding cannot explain the step)")
    axes.set_yscale("log")
    for stage, worst in step_shares(verdict).items():
        values, colour = verdict.shares[stage], STAGE_COLOURS[stage]
        label = stage if worst else f"{stage} (exact)"
        _line(axes, *_peaks(np.maximum(values, SMALLEST_SHARE)), color=colour, label=label)
        _mark_edge(axes, np.flatnonzero(np.isinf(values)), 0.96, "^", colour, f"{stage}: infinite")
    axes.axhline(1, color=RED, linewidth=1, label="bound")
    axes.set_ylim(top=max(axes.get_ylim()[1], 3))


def stages(axes: Axes, verdict: Verdict) -> None:
    """A bar for each stage. One whose shapes differ is wrong, and may have no share."""
    axes.set_title("Share of the bound, stage by stage (above 1, the stage is wrong)")
    axes.set_xscale("log")
    worst = worst_shares(verdict)
    findings = (finding for finding in (verdict.finding, verdict.after_start) if finding)
    wrong = {finding.divergence.stage for finding in findings}
    wrong |= {fault.stage for fault in verdict.pipeline_faults}
    lengths = []
    for stage in verdict.checked_stages:
        share = worst.get(stage, 0)
        label = "no fault"
        if share > 1:
            label = f"wrong: {wording.share(share)}"
        elif stage in wrong:
            label, share = "wrong", 1
        elif stage in worst:
            label = wording.share(share) if share else "exact"
        lengths.append(min(max(share, 1.3 * SMALLEST_SHARE), LARGEST_SHARE))
        bar = axes.barh(stage, lengths[-1], 0.6, color=RED if share > 1 or stage in wrong else SKY)
        axes.bar_label(bar, [label], padding=5, bbox={"color": "white", "pad": 1})
    axes.axvline(1, color=RED, linewidth=1)
    axes.set(xlim=(SMALLEST_SHARE, 30 * max(*lengths, 1)), ylim=(len(lengths) - 0.4, -0.6))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(False, axis="y")


def finish(axes: Axes, verdict: Verdict, first: int, last: int) -> None:
    """What every chart has: the step axis, the first divergence and a legend."""
    if verdict.finding and wording.unit(verdict, verdict.finding.divergence) == "step":
        step = verdict.finding.divergence.step
        axes.axvline(step, color=RED, linestyle=":", label=f"diverged at step {step:,}")
    margin = max((last - first) * 0.015, 0.3)
    axes.set_xlim(first - margin, max(last, first + 1) + margin)
    axes.set_xlabel("step")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    low, high = axes.get_ylim()
    if axes.get_yscale() == "log" and high > 10 * low:
        axes.yaxis.set_minor_formatter(NullFormatter())
    if axes.get_legend_handles_labels()[0]:
        legend = axes.legend(loc="upper left", bbox_to_anchor=(1.005, 1), borderaxespad=0)
        for text in legend.get_texts():
            # Names come with a space before them, as matplotlib hides a label that starts with _.
            text.set(text=text.get_text().strip(), parse_math=False)


def _line(axes: Axes, steps: Array, values: Array, **style: Any) -> None:
    few = np.isfinite(values).sum() <= DOTTED_POINTS
    size = 2.6 * style.setdefault("linewidth", 1.2)
    axes.plot(*_thinned(steps, values), marker="o" if few else "", markersize=size, **style)


def _thinned(steps: Array, values: Array) -> tuple[Array, Array]:
    """The series as it can be drawn. A long one keeps the lowest and highest of each stretch."""
    values = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
    values = np.sign(values) * np.clip(np.abs(values), 1 / LARGEST, LARGEST)
    if len(values) <= 2 * MAX_BUCKETS:
        return steps, values
    kept = {0, len(values) - 1}
    for rows in np.array_split(np.arange(len(values)), MAX_BUCKETS):
        if np.isnan(values[rows]).all():
            kept.add(rows[0])
        else:
            kept.update(rows[[np.nanargmin(values[rows]), np.nanargmax(values[rows])]])
    return steps[sorted(kept)], values[sorted(kept)]


def _peaks(values: Array) -> tuple[Array, Array]:
    """The step and value of the largest share in each stretch, so that no stage hides another."""
    finite = np.where(np.isfinite(values), values, -np.inf)
    stretches = np.array_split(np.arange(len(values)), min(len(values), MAX_PEAKS))
    steps = np.array([rows[np.argmax(finite[rows])] for rows in stretches])
    # Where a stage starts to fail matters more than where it is worst.
    steps = np.union1d(steps, np.flatnonzero(values > 1)[:1])
    return steps, values[steps]


def _mark_non_finite(axes: Axes, steps: Array, colour: str, row: int) -> None:
    if steps.size:
        _mark_edge(axes, steps, 0.96 - 0.05 * row, "x", colour, f"NaN or inf, from {steps[0]:,}")


def _mark_edge(
    axes: Axes, steps: Array, height: float, marker: str, colour: str, label: str
) -> None:
    """Mark steps whose value has no place on the scale, at a fixed share of the chart's height."""
    if not steps.size:
        return
    _, firsts = np.unique(steps * 100 // max(steps[-1], 1), return_index=True)
    axes.set_ymargin(0.14)
    axes.plot(
        steps[firsts],
        np.full(len(firsts), height),
        marker,
        color=colour,
        markersize=4,
        label=label,
        transform=axes.get_xaxis_transform(),
    )


def _say(axes: Axes, message: str) -> None:
    axes.text(0.5, 0.5, message, color=GREY, ha="center", va="center", transform=axes.transAxes)
    axes.set_yticks([])
