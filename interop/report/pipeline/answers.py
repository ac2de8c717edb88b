"""What the judge of answers says, besides its causes."""

import math

from interop.base.remarks import Doubt, Effect, Remark, Unchecked
from interop.report.summaries import Sentences
from interop.text.amounts import counted
from interop.text.names import listed, quoted


def _values(distance: float) -> str:
    if math.isinf(distance):
        return "some values are not finite"
    size = f"{distance:,.0f}" if 10 <= distance < 1e6 else f"{distance:.2g}"
    return f"the values move by up to {size}" if distance else "the values do not change"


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
        extreme = "up" if length > 1 else "down"
        how_long = f"{extreme} to {length:.3g} times as long"
        return f"the embeddings keep their direction, and are {how_long}"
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


def _parts(names: list[str]) -> str:
    return "an array without a name" if names == [""] else listed(names)


def _unpaired(missing: list[str], extra: list[str]) -> str:
    if missing and extra:
        return (
            f"postprocess gives {_parts(missing)} and the port {_parts(extra)}, which could not be "
            "paired; record the answers under the same names"
        )
    if missing:
        return (
            f"postprocess gives {_parts(missing)}, which the port's answers lack; record that too"
        )
    return (
        f"the port's answers have {_parts(extra)}, which postprocess does not give; return that "
        "too, or leave it out of the run"
    )


def _kinds_differ(name: str, has_texts: bool) -> str:
    port, reference = ("texts", "numbers") if has_texts else ("numbers", "texts")
    where = f" for {quoted(name)}" if name else ""
    return f"the port answers with {port}{where}, and postprocess with {reference}; give the same"


SENTENCES: dict[type[Remark], Sentences] = {
    Doubt: {
        "answers-unpaired": _unpaired,
        "answer-kinds-differ": _kinds_differ,
        "answers-not-in-rows": (
            "the port's answers do not say which of the {rows} rows each belongs to; record a list "
            "with an entry for each row"
        ),
        "answers-empty": (
            "every answer is empty, zero or not finite on both sides, which shows nothing; use "
            "sources for which the program finds something"
        ),
        "outputs-constant": (
            "each output holds one value throughout, which hides most faults in the code after "
            "the network; record the outputs for real sources"
        ),
        "answers-unresolved": (
            "rounding alone decides most of the answers, or may move them by over 5%; use trained "
            "weights and real sources, or check the port in a finer precision"
        ),
    },
    Unchecked: {
        "padding-in-answers": "whether the answers leave padding out, since no batch has any"
    },
    Effect: {
        "boxes": _boxes,
        "cosine": _cosine,
        "decisions": _decisions,
        "elements": _elements,
        "values": _values,
    },
}
