"""A verdict's series by step: two loss curves side by side, and the shares of the bound."""

import csv
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import STAGES, Curve, Stage, Verdict


def steps_of(curve: Curve) -> Array:
    return np.arange(len(curve.losses)) if curve.steps is None else np.asarray(curve.steps, int)


@dataclass(frozen=True, eq=False)
class Column:
    values: Array
    present: Array
    """False at a step that has no value, which is not the same as a NaN."""


@dataclass(frozen=True, eq=False)
class LossTable:
    """One row for each step that either curve has, in order."""

    steps: Array
    reference: Column
    port: Column
    difference: Column
    """The port's loss minus the reference's."""


def loss_table(verdict: Verdict) -> LossTable:
    # Not np.union1d, whose import of numpy.ma takes longer than comparing two logs.
    both = np.sort(np.concatenate([steps_of(verdict.reference), steps_of(verdict.port)]))
    steps = both[np.diff(both, prepend=both[:1] - 1) > 0]
    reference, port = _column(verdict.reference, steps), _column(verdict.port, steps)
    with np.errstate(invalid="ignore", over="ignore"):
        difference = Column(port.values - reference.values, reference.present & port.present)
    return LossTable(steps, reference, port, difference)


def _column(curve: Curve, steps: Array) -> Column:
    column = Column(np.full(len(steps), np.nan), np.zeros(len(steps), bool))
    rows = np.searchsorted(steps, steps_of(curve))
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        column.values[rows] = curve.losses
    column.present[rows] = True
    return column


def worst_shares(verdict: Verdict) -> dict[Stage, float]:
    """The largest share of the rounding bound at each stage that has any, in causal order."""
    return {
        stage: float(np.nanmax(verdict.shares[stage]))
        for stage in STAGES
        if stage in verdict.shares and not np.isnan(verdict.shares[stage]).all()
    }


def step_shares(verdict: Verdict) -> dict[Stage, float]:
    """The same without the stages around the network, which have one share for the whole run."""
    worst = worst_shares(verdict)
    return {stage: worst[stage] for stage in worst if stage not in ("preprocess", "postprocess")}


def write_csv(verdict: Verdict, file: TextIO) -> None:
    """Every row of the table. Nine digits give back each float32 loss exactly."""
    table = loss_table(verdict)
    writer = csv.writer(file, lineterminator="\n")
    reference, port = verdict.engines
    # The fixed first word also keeps a spreadsheet from reading a name as a formula.
    writer.writerow(["iteration", f"reference ({reference})", f"port ({port})", "difference"])
    cells = (
        (
            f"{value:.9g}" if has else ""
            for value, has in zip(column.values, column.present, strict=True)
        )
        for column in (table.reference, table.port, table.difference)
    )
    writer.writerows(zip(table.steps, *cells, strict=True))
