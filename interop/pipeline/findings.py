"""What a judge of one stage gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from interop.base.arrays import Tensors
from interop.base.exhibits import Exhibit
from interop.base.remarks import Doubt, Effect, Remark
from interop.base.verdict import Cause, Mismatch
from interop.pipeline.rows import Place, Row


@dataclass(frozen=True, eq=False, kw_only=True)
class Fault:
    """One cause, however many rows show it."""

    cause: Cause
    places: Sequence[Place]
    """The rows that show it, in order. There is at least one."""
    tensor: str | None = None
    """The input or answer that it shows in, if that has a name."""
    mismatch: Mismatch | None = None
    """In the first of those rows, with an index into that row."""
    exhibit: Exhibit | None = None
    alone: Callable[[Row], Tensors] | None = None
    """Before the network: a row's inputs with this fault and no other, from which its effect is
    measured. The default is the port's own."""
    effect: Effect | None = None
    """After the network, where the judge has both sides' answers."""
    may_be_harmless: bool = False
    """Whether some models ignore it, as one that masks zeros ignores how many there are. It is
    allowed if the model's outputs stay the same in all of its rows."""

    def inputs_of(self, row: Row) -> Tensors:
        return self.alone(row) if self.alone else row.actual


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    faults: Sequence[Fault] = ()
    """In causal order, with at most one of each id."""
    allowed: Sequence[Fault] = ()
    """Differences that are no fault. Each gets a warning, with its effect."""
    share: float = 0.0
    """The largest error, as a share of its bound."""
    coverage: float = 1.0
    """The share of the compared elements in which a 5% error would have shown."""
    doubt: Doubt | None = None
    """Why the stage cannot pass, even if it has no fault."""
    unmet: Sequence[str] = ()
    """The kinds of hard input that the run never met, such as "EXIF orientations"."""
    spared_inputs: Sequence[str] = ()
    """Those that the port may leave out, as it may the mask of ids without padding."""
    remarks: Sequence[Remark] = ()
