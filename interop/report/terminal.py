"""A verdict as text for a terminal or a test's failure message."""

import math
import textwrap
from collections import Counter
from typing import Literal

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Finding, Verdict
from interop.report import faults, quantization, wording
from interop.report.curves import Column, LossTable, loss_table
from interop.report.table import table
from interop.text.printable import printable, shortened

Losses = Literal["none", "few", "usual", "all"]
"""How many rows of losses to show. `few` leaves the rest of the report on one screen."""

WHOLE_ROWS = 100
"""The `usual` table is whole up to this many rows."""
END_ROWS = 5
SPREAD_ROWS = 10
CONTEXT_ROWS = 3
NAME_LENGTH = 28
STRIP_LENGTH = 80
WRONG_LAYERS = 12
MARKS = {".": "agrees", "o": "over half its bound", "X": "out of bounds", "_": "not recorded"}


def render(verdict: Verdict, *, losses: Losses = "usual") -> str:
    """The whole report. The last line is the verdict."""
    lines = [*warnings(verdict), printable(wording.verdict_line(verdict))]
    return details(verdict, losses=losses) + "\n".join(lines)


def warnings(verdict: Verdict) -> list[str]:
    return [printable(f"warning: {warning}") for warning in wording.warnings(verdict)]


def details(verdict: Verdict, *, losses: Losses = "usual") -> str:
    """Everything above the verdict line, with a blank line after each section."""
    finding = faults.own_finding(verdict)
    first = _finding(verdict, "first divergence", finding)
    before = faults.lines(verdict, "preprocess")
    sections = [
        _losses(verdict, losses) if losses != "none" else [],
        _matching(verdict),
        *((first, before) if finding and faults.comes_first(finding) else (before, first)),
        _layers(verdict),
        _finding(verdict, "apart from the start, first divergence", verdict.after_start),
        quantization.lines(verdict.quantization),
        faults.lines(verdict, "postprocess"),
        [
            *(f"note: {note}" for note in wording.notes(verdict)),
            *([f"recorded: {verdict.recorded_at}"] if verdict.recorded_at else []),
            f"checked: {wording.checked(verdict)}",
            *([f"resolution: {wording.resolution(verdict)}"] if verdict.resolution else []),
            *([f"coverage: {wording.coverage(verdict)}"] if verdict.coverage else []),
            *(f"not checked: {phrase}" for phrase in wording.not_checked(verdict)),
        ],
    ]
    return "".join("\n".join(map(printable, lines)) + "\n\n" for lines in sections if lines)


def _losses(verdict: Verdict, wanted: Losses) -> list[str]:
    losses = loss_table(verdict)
    if not len(losses.steps):
        return []
    marks = {
        finding.divergence.step: f"<- {label}: {finding.divergence.stage}"
        for label, finding in (("then", verdict.after_start), ("diverged", verdict.finding))
        if finding is not None and finding.divergence.stage not in ("preprocess", "postprocess")
    }
    rows = _rows_to_show(losses, list(marks), wanted)
    names = [shortened(name, NAME_LENGTH) for name in verdict.engines]
    body = [
        [f"{step:03d}", reference, port, difference, marks.get(step, "")]
        for step, reference, port, difference in zip(
            losses.steps[rows].tolist(),
            _loss_cells(losses.reference, rows),
            _loss_cells(losses.port, rows),
            _difference_cells(losses.difference, rows),
            strict=True,
        )
    ]
    for gap in reversed(np.flatnonzero(np.diff(rows) > 1).tolist()):
        body.insert(gap + 1, ["...", "", "", "", ""])
    lines = table([["iter", *names, "difference", ""], *body], ">>>><").splitlines()
    if len(rows) < len(losses.steps):
        lines.append(f"({len(rows)} of {len(losses.steps):,} rows; --all-rows shows them all)")
    return lines


def _rows_to_show(losses: LossTable, marked: list[int], wanted: Losses) -> Array:
    """Both ends, and the rows round each divergence, overflow or early end."""
    count = len(losses.steps)
    if wanted == "all" or (wanted == "usual" and count <= WHOLE_ROWS):
        return np.arange(count)
    events = np.searchsorted(losses.steps, marked).tolist()
    for curve in (losses.reference, losses.port):
        events += np.flatnonzero(curve.present & ~np.isfinite(curve.values))[:1].tolist()
        events += np.flatnonzero(curve.present)[-1:].tolist()
    rows = {*range(count)[:END_ROWS], *range(count)[-END_ROWS:]}
    # One log may hold only every hundredth step, so some rows are of those that both sides have.
    shared = np.flatnonzero(losses.difference.present)
    if wanted == "few":
        rows.update(shared[:END_ROWS].tolist())
    elif len(shared):
        rows.update(shared[np.arange(SPREAD_ROWS) * len(shared) // SPREAD_ROWS].tolist())
    for event in events:
        rows.update(range(max(event - CONTEXT_ROWS, 0), min(event + CONTEXT_ROWS + 1, count)))
    rows.update([row + 1 for row in rows if row + 2 in rows])  # "..." would save no line.
    return np.array(sorted(rows))


def _loss_cells(column: Column, rows: Array) -> list[str]:
    """Losses with their points in line, and no more digits than a log gave them."""
    values = column.values[rows].tolist()
    plain = _format([value for value in values if _is_plain(value)], "f", 8)
    scientific = _format([value for value in values if not _is_plain(value)], "e", 6)
    return [
        format(value, plain if _is_plain(value) else scientific) if has else "-"
        for value, has in zip(values, column.present[rows], strict=True)
    ]


def _format(values: list[float], kind: str, most: int) -> str:
    """The format with the fewest decimals, up to `most`, that shows every value exactly."""
    finite = list(filter(math.isfinite, values))
    formats = [f".{decimals}{kind}" for decimals in range(1, most + 1)]
    exact = (spec for spec in formats if all(float(format(v, spec)) == v for v in finite))
    return next(exact, formats[-1])


def _is_plain(value: float) -> bool:
    return value == 0 or 1e-4 <= abs(value) < 1e6


def _difference_cells(column: Column, rows: Array) -> list[str]:
    return [
        "-" if not has else "0" if value == 0 else "nan" if math.isnan(value) else f"{value:+.1e}"
        for value, has in zip(column.values[rows].tolist(), column.present[rows], strict=True)
    ]


def _matching(verdict: Verdict) -> list[str]:
    if not wording.matching_matters(verdict):
        return []
    rows = [
        [
            tensor.name,
            wording.shape(tensor.shape),
            tensor.port_name,
            wording.shape(tensor.port_shape),
            wording.matching(tensor),
        ]
        for tensor in verdict.tensors
    ]
    heading = ["model's tensor", "shape", "port's tensor", "shape", "matched"]
    return table([heading, *rows]).splitlines()


def _layers(verdict: Verdict) -> list[str]:
    """A strip with a mark for each layer, and then the wrong ones."""
    shares = [layer.share for layer in verdict.layers]
    lines = []
    if wording.shows_bounds(verdict) and sum(share is not None for share in shares) > 1:
        strip = "".join(
            "_" if share is None else "X" if share > 1 else "o" if share > 0.5 else "."
            for share in shares
        )
        rows = textwrap.wrap(strip, STRIP_LENGTH)
        legend = ", ".join(f"{mark} {says}" for mark, says in MARKS.items() if mark in strip)
        lines = [f"layers: {wording.layer_count(verdict)}"]
        lines += [f"  {row}" for row in (*rows, f"({legend})")]
    groups = wording.by_mistake(verdict.wrong_layers)
    for wrong, *others in groups[:WRONG_LAYERS]:
        if others:
            lines += [f"wrong: {wording.shared_mistake(verdict, [wrong, *others])}"]
            continue
        lines += [f"wrong: {wording.wrong_layer(wrong)}"]
        if not (verdict.finding and wrong.cause == verdict.finding.cause):
            lines += [f"  {wrong.cause.id}: {wrong.cause.summary}"]
    if more := Counter(wrong.cause.id for group in groups[WRONG_LAYERS:] for wrong in group):
        counts = ", ".join(f"{count} {id}" for id, count in more.items())
        lines.append(
            f"and {more.total()} more wrong layers ({counts}); --json and --html list them"
        )
    return lines


def _finding(verdict: Verdict, title: str, finding: Finding | None) -> list[str]:
    if finding is None:
        return []
    divergence, cause = finding.divergence, finding.cause
    lines = [f"{title}: {wording.place(verdict, divergence)}"]
    if divergence.mismatch is not None:
        rows = wording.mismatch_rows(divergence.mismatch)
        lines += table([[f"{label}:", value] for label, value in rows], indent="  ").splitlines()
    lines.append(f"cause: {cause.id}: {cause.summary}")
    if cause.alternatives:
        lines.append(f"  the run cannot tell this from: {', '.join(cause.alternatives)}")
    return lines
