"""Judges inputs of which nothing more is known: integers exactly, and floats to their rounding."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.base.verdict import Cause, Mismatch
from interop.numerics.coverage import CEILING
from interop.numerics.precision import Precision
from interop.pipeline.elements import shares_of, sizes_of
from interop.pipeline.findings import Fault, Findings
from interop.pipeline.rows import Place, Row, Rows
from interop.text.names import quoted

_ROUNDINGS = 8
"""Parsing, a shift and a scale, on each side, in any order."""
_PARSINGS = 4
"""A number and the mean that is taken from it, on each side."""
_STEP = 2**-12
_NUMBERS = (re.compile(r"(?<![\w.])\d+(\.\d+)?(?![\w.])"), re.compile(r"\d+\.\d+"))
"""All of them, or only the fractions if the reference wants its whole numbers whole."""


def judge(rows: Rows, precision: Precision, names: Collection[str] | None = None) -> Findings:
    """With `names`, only those inputs."""
    faults: dict[Place, Fault] = {}
    worst, compared, covered = 0.0, 0, 0
    for row in rows:
        for name, actual in row.actual.items():
            if names is not None and name not in names:
                continue
            expected, mismatch = row.expected[name], None
            if np.squeeze(actual).shape == np.squeeze(expected).shape:
                actual = actual.reshape(expected.shape)
                limits = _limits(expected, precision)
                shares = shares_of(expected, actual, limits)
                if (shares > 1).any():
                    limits = limits + _cancellation(row, name, rows, precision)
                    shares = shares_of(expected, actual, limits)
                worst = max(worst, float(shares.max(initial=0)))
                compared += int(np.count_nonzero(expected))
                covered += int(np.count_nonzero(limits < CEILING * np.abs(expected.astype(float))))
                if not (shares > 1).any():
                    continue
                mismatch = Mismatch.at_worst(shares, expected, actual, limits)
            cause = unknown(row, name, how_it_differs(expected, actual, mismatch))
            fault = Fault(cause=cause, places=[row.place], tensor=name or None, mismatch=mismatch)
            faults.setdefault(row.place, fault)
    return Findings(
        faults=[replace(first, places=list(faults)) for first in list(faults.values())[:1]],
        share=worst,
        coverage=covered / compared if compared else 1.0,
    )


def with_other_inputs(
    findings: Findings, rows: Rows, precision: Precision, names: Collection[str]
) -> Findings:
    """Adds those that the judge of a kind of source has left aside."""
    if not names:
        return findings
    others = judge(rows, precision, names)
    has_unknown = any(fault.cause.id == "unknown" for fault in findings.faults)
    return replace(
        findings,
        faults=findings.faults if has_unknown else [*findings.faults, *others.faults],
        share=max(findings.share, others.share),
        coverage=min(findings.coverage, others.coverage),
    )


def agree(expected: Array, actual: Array, precision: Precision) -> bool:
    if expected.shape != actual.shape:
        return False
    return bool((shares_of(expected, actual, _limits(expected, precision)) <= 1).all())


def _cancellation(row: Row, name: str, rows: Rows, precision: Precision) -> Array:
    """How far an input moves as the numbers in a text are rounded, as in (1013.2 - 1013) / 5.

    Only a move that turns round with the step counts. A word that is no longer found does not.
    """
    expected = row.expected[name]
    if isinstance(row.source, str) and expected.dtype.kind == "f":
        for numbers in _NUMBERS:
            with suppress(InputError, KeyError):
                up, down = (
                    rows.preprocess.alone(_scaled(row.source, numbers, 1 + step))[name]
                    for step in (_STEP, -_STEP)
                )
                if up.shape == down.shape == expected.shape:
                    rise, fall = up.astype(float) - expected, expected - down.astype(float)
                    slopes = np.where(np.abs(rise - fall) < np.abs(rise) / 4, np.abs(rise), 0)
                    return _PARSINGS * precision.rounding * slopes / _STEP
    return np.zeros(expected.shape)


def _scaled(text: str, numbers: re.Pattern[str], factor: float) -> str:
    return numbers.sub(lambda found: f"{float(found[0]) * factor:.12f}", text)


def _limits(expected: Array, precision: Precision) -> Array:
    if expected.dtype.kind != "f":
        return np.zeros(expected.shape)
    sizes = sizes_of(expected)
    # A value near zero may be the difference of two that are of the row's usual size.
    usual = np.median(sizes) if sizes.size else 0.0
    return _ROUNDINGS * precision.rounding * (sizes + usual)


def unknown(row: Row, name: str, how: str) -> Cause:
    called = f"input {quoted(name)}" if name else "input"
    return Cause("unknown", f"for {quoted(row.name)}, the port's {called} {how}")


def how_it_differs(expected: Array, actual: Array, mismatch: Mismatch | None) -> str:
    """Without a mismatch, in its shape."""
    if mismatch is None:
        return f"has shape {actual.shape}, and Python's {expected.shape}"
    at = list(mismatch.index)
    return f"is {mismatch.actual:.7g} at {at}, and Python's {mismatch.expected:.7g}"
