"""Judges the inputs that a port made from texts."""

from interop.numerics.precision import Precision
from interop.pipeline import plain
from interop.pipeline.findings import Findings
from interop.pipeline.rows import Rows


def judge(rows: Rows, precision: Precision) -> Findings:
    return plain.judge(rows, precision)
