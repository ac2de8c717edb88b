"""Phrases and tables that the reports share. Everything here is plain text."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

from interop.base.remarks import (
    Agreement,
    Caution,
    Difference,
    Doubt,
    Effect,
    Note,
    Remark,
    Unchecked,
)
from interop.base.verdict import Divergence, Mismatch, TensorReport, Verdict, WrongLayer
from interop.report import quantization
from interop.report.pipeline import answers, sources, stages
from interop.report.remarks import EFFECTS, NOT_CHECKED, NOTES, WARNINGS
from interop.report.summaries import AGREEMENTS, DIFFERENCES, DOUBTS, Sentences, along
from interop.text.amounts import counted
from interop.text.percent import percent

SENTENCES: dict[type[Remark], Sentences] = {
    Agreement: AGREEMENTS,
    Difference: DIFFERENCES,
    Doubt: DOUBTS,
    Unchecked: NOT_CHECKED,
    Caution: WARNINGS,
    Note: NOTES,
    Effect: EFFECTS,
}
for _part in (stages, sources, answers, quantization):
    for _kind, _sentences in _part.SENTENCES.items():
        SENTENCES[_kind] = SENTENCES[_kind] | _sentences
_MANY_LAYERS = 3
_SCOPES = {None: "", "inference": "in inference, ", "reference": "on the Python side, "}
_PRECISIONS = {"float32": "", "quantized": ", as a quantized port"}
_CAVEATS = {
    None: "",
    "no-data": "; the data was not checked",
    "quantized": "; the port is quantized",
}


def say(remark: Remark) -> str:
    sentence = SENTENCES[type(remark)][remark.id]
    facts = {
        name: say(fact) if isinstance(fact, Remark) else fact for name, fact in remark.facts.items()
    }
    fill = sentence.format if isinstance(sentence, str) else sentence
    return _SCOPES[remark.scope] + fill(**facts)


def summary(verdict: Verdict) -> str:
    return say(verdict.reason) + _CAVEATS[verdict.caveat]


def _said(kind: type[Remark], verdict: Verdict) -> tuple[str, ...]:
    return tuple(say(remark) for remark in verdict.remarks if isinstance(remark, kind))


not_checked = partial(_said, Unchecked)
warnings = partial(_said, Caution)
notes = partial(_said, Note)


def verdict_line(verdict: Verdict) -> str:
    reference, port = verdict.engines
    return f"{verdict.outcome}: {summary(verdict)} ({reference} vs {port})"


def place(verdict: Verdict, divergence: Divergence) -> str:
    noun = "layer" if divergence.stage == "layer" else "tensor"
    tensor = "" if divergence.tensor is None else f", {noun} {divergence.tensor}"
    step = f"{unit(verdict, divergence)} {divergence.step}{along(divergence)}"
    return f"{step}, stage {divergence.stage}{tensor}"


def unit(verdict: Verdict, divergence: Divergence) -> str:
    """What `divergence.step` counts: the steps of training, or the batches of inference."""
    if divergence.stage in ("loss", "gradient", "update"):
        return "step"
    if divergence.stage not in ("weights", "data"):
        return "batch"
    # Both have these two stages. A whole program's reason holds the network's own verdict.
    network = verdict.reason.facts.get("network")
    own = network if isinstance(network, Verdict) else verdict
    only_predicts = own.checked_predictions and not own.checked_steps
    return "batch" if only_predicts or own.reason.scope == "inference" else "step"


def mismatch_rows(mismatch: Mismatch) -> list[tuple[str, str]]:
    """A label and a value for the count, the worst index, both values and the limit."""
    expected, actual = float(mismatch.expected), float(mismatch.actual)
    rows = []
    if mismatch.index or mismatch.size > 1:
        part = percent(mismatch.count / max(mismatch.size, 1))
        rows.append(("mismatched elements", f"{mismatch.count:,} of {mismatch.size:,} ({part})"))
    if mismatch.index:
        rows.append(("worst at index", str(tuple(map(int, mismatch.index)))))
    # Nine digits tell any two float32 values apart; a float64 port may need them all.
    digits = 17 if expected != actual and f"{expected:.9g}" == f"{actual:.9g}" else 9
    return [
        *rows,
        ("reference", f"{expected:.{digits}g}"),
        ("port", f"{actual:.{digits}g}"),
        ("difference", f"{abs(actual - expected):.3g} (up to {mismatch.limit:.3g} allowed)"),
    ]


def mismatch_line(mismatch: Mismatch) -> str:
    """The same on one line."""
    rows = dict(mismatch_rows(mismatch))
    at = f" at {rows['worst at index']}" if mismatch.index else ""
    count = f"; {mismatch.count:,} of {mismatch.size:,} are off" if mismatch.size > 1 else ""
    return f"{rows['port']}{at}, where the reference has {rows['reference']}{count}"


def checked(verdict: Verdict) -> str:
    steps, batches = verdict.checked_steps, verdict.checked_predictions
    counts = [counted(steps, "step")] if steps else []
    if batches:
        counts.append(f"{counted(batches, 'batch', 'es')} of inference")
    if not (counts and verdict.checked_stages):
        return "nothing"
    precision = _PRECISIONS.get(verdict.precision, f", in {verdict.precision}")
    return f"{', '.join(verdict.checked_stages)} over {' and '.join(counts)}{precision}"


def shows_bounds(verdict: Verdict) -> bool:
    """Whether its layers' shares are worth showing. A wrong range is in none of them."""
    shares = [layer.share for layer in verdict.layers if layer.share is not None]
    has_wrong_range = bool(verdict.quantization and verdict.wrong_layers)
    return bool(shares) and (max(shares) > 1 or not has_wrong_range)


def layer_count(verdict: Verdict) -> str:
    shares = [layer.share for layer in verdict.layers if layer.share is not None]
    wrong = sum(used > 1 for used in shares)
    counts = f"{len(shares):,} of {len(verdict.layers):,} recorded, {wrong or 'none'} out of bounds"
    if within := [used for used in shares if used <= 1]:
        return f"{counts}; {'the others' if wrong else 'they'} used up to {share(max(within))}"
    return counts


def wrong_layer(wrong: WrongLayer) -> str:
    span = f"{wrong.span[0]} to " if wrong.span else ""
    port = f" (the port's {wrong.port})" if wrong.port not in (None, wrong.layer) else ""
    where = f", off {wrong.error_map.place}" if wrong.error_map else ""
    return f"{span}{wrong.layer}{port}{where}"


def by_mistake(wrong_layers: Sequence[WrongLayer]) -> list[list[WrongLayer]]:
    """Many layers with the very same mistake are one group. Any other is a group of its own."""
    alike = Counter(_mistake(wrong) for wrong in wrong_layers if wrong.cause.id != "unknown")
    groups: dict[object, list[WrongLayer]] = {}
    for place, wrong in enumerate(wrong_layers):
        is_shared = alike[_mistake(wrong)] >= _MANY_LAYERS
        groups.setdefault(_mistake(wrong) if is_shared else place, []).append(wrong)
    return list(groups.values())


def _mistake(wrong: WrongLayer) -> str:
    """Its cause, without what is said of this layer alone."""
    summary = wrong.cause.summary.removeprefix(f"{wrong.layer} ").partition(" (a fault in ")[0]
    return f"{wrong.cause.id}: each {summary}"


def shared_mistake(verdict: Verdict, group: Sequence[WrongLayer]) -> str:
    """Such as "all 13 LayerNorms: norm-epsilon-differs: each uses ε = 1e-5, and ..."."""
    kinds = {layer.name: layer.kind for layer in verdict.layers}
    kind, *others = {kinds.get(wrong.layer, "") for wrong in group}
    noun = "layers" if others or not kind else f"{kind} layers" if kind[-1] == "s" else f"{kind}s"
    if not others and len(group) == list(kinds.values()).count(kind):
        return f"all {len(group)} {noun}: {_mistake(group[0])}"
    return f"{len(group)} {noun}, from {group[0].layer} to {group[-1].layer}: {_mistake(group[0])}"


def coverage(verdict: Verdict) -> str:
    """Rounded down, so that only a whole stage shows as 100%."""
    shares = verdict.coverage.items()
    return ", ".join(f"{stage} {math.floor(1000 * share) / 10:g}%" for stage, share in shares)


def resolution(verdict: Verdict) -> str:
    return ", ".join(f"{stage} {value:.0e}" for stage, value in verdict.resolution.items())


def share(value: float | None) -> str:
    """A share of the rounding bound: a percentage within it, a multiple beyond it."""
    if value is None or math.isnan(value):
        return "not checked"
    if value <= 1:
        return percent(value)
    if math.isinf(value):
        return "infinite"
    return f"{value:,.0f}×" if 100 <= value < 1e9 else f"{value:.3g}×"


def shape(sizes: tuple[int, ...]) -> str:
    return str(tuple(map(int, sizes)))


def matching(tensor: TensorReport) -> str:
    return f"by {tensor.matched_by}" + (", outputs first" if tensor.outputs_first else "")


def matching_matters(verdict: Verdict) -> bool:
    """Whether the port names or lays out any tensor differently from the model."""
    return any(
        tensor.port_name != tensor.name
        or tensor.port_shape != tensor.shape
        or tensor.matched_by != "name"
        or tensor.outputs_first
        for tensor in verdict.tensors
    )
