"""What the judge of answers says, besides its causes."""

import math

from interop.base.remarks import Effect, Remark
from interop.report.summaries import Sentences
from interop.text.amounts import counted


def _values(distance: float) -> str:
    if math.isinf(distance):
        return "some values are not finite"
    return f"the values move by up to {distance:.2g}" if distance else "the values do not change"


def _decisions(what: str, changed: int, total: int, noun: str, distance: float | None) -> str:
    if changed:
        return f"the {what} changes for {changed:,} of {counted(total, noun)}"
    same = f"the {what.replace('some', 'each')} stays the same for {counted(total, noun)}"
    return f"{same}, and {_values(distance)}" if distance else same


def _cosine(cosine: float, length: float) -> str:
    if cosine < 1 - 1e-6:
        digits = max(2, 1 - math.floor(math.log10(1 - cosine)) - (cosine < 0.99))
        return f"the embeddings' cosine falls to {cosine:.{digits}f}"
    if abs(length - 1) > 1e-3:
        return f"the embeddings keep their direction, and are up to {length:.3g} times as long"
    return "the embeddings' cosine stays at 1"


def _are(count: int) -> str:
    return "is" if count == 1 else "are"


def _boxes(lost: int, new: int, total: int, moved: int) -> str:
    boxes = counted(total, "box", "es")
    if lost:
        gained = f", and {new:,} {_are(new)} new" if new else ""
        return f"{lost:,} of {boxes} {_are(lost)} lost{gained}"
    if new:
        return f"{counted(new, 'box', 'es')} {_are(new)} new, beside the {total:,} that should be"
    shifted = f", though {moved:,} of {total:,} {_are(moved)} a little off" if moved else ""
    return f"no box is lost and none is new{shifted}"


def _elements(changed: int, total: int) -> str:
    if changed:
        return f"the class changes at {changed:,} of {counted(total, 'position')}"
    return f"the class stays the same at {counted(total, 'position')}"


SENTENCES: dict[type[Remark], Sentences] = {
    Effect: {
        "boxes": _boxes,
        "cosine": _cosine,
        "decisions": _decisions,
        "elements": _elements,
        "values": _values,
    },
}
