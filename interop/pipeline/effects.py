"""How far a fault before the network moves the answers, by the reference's own model."""

from interop.base.remarks import Effect
from interop.pipeline.findings import Fault
from interop.pipeline.program import Program
from interop.pipeline.rows import Rows


def effect_of(fault: Fault, rows: Rows, program: Program) -> Effect | None:
    """None without a model."""
    return None
