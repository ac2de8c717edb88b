"""Blames a file's weights for the wrong layers that no other cause explains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from interop.base.verdict import Cause, Divergence, Finding, Mismatch, Verdict, WrongLayer
from interop.port_files.quantized import Constant
from interop.quantized.verdicts import diverged
from interop.quantized.weights.differences import OTHER_WEIGHTS
from interop.quantized.weights.restoring import Restored


def with_other_weights(
    verdict: Verdict, constants: Sequence[tuple[Constant, Restored]], layers: Mapping[str, str]
) -> Verdict:
    """`layers` has the model's layer for each record."""
    traced = {restored.layer for own, restored in constants if own.channel_axis is not None}
    for constant, restored in constants:
        if restored.mismatch:
            blamed = _blamed(verdict, {restored.layer, layers.get(constant.site, "")})
            if all(own.cause.id == "unknown" for own in blamed):
                verdict = _over_a_step(verdict, blamed, constant, restored.layer, restored.mismatch)
        is_unrelated = constant.channel_axis is not None and restored.original is None
        for layer, cause in restored.suspected.items():
            blamed = [] if is_unrelated and layer in traced else _blamed(verdict, {layer})
            if all(own.cause.id == "unknown" for own in blamed):
                cause = replace(cause, summary=f"{layer.partition('#')[0]} {cause.summary}")
                verdict = _with_cause(verdict, blamed, cause)
    return verdict


def _blamed(verdict: Verdict, layers: set[str]) -> list[WrongLayer]:
    """A shared layer's calls have the same weights, and a file has them in any order."""
    shared = {layer.partition("#")[0] for layer in layers if layer}
    return [
        own
        for own in verdict.wrong_layers
        if any(layer.partition("#")[0] in shared for layer in (own.layer, *own.span))
    ]


def _over_a_step(
    verdict: Verdict, blamed: list[WrongLayer], constant: Constant, layer: str, mismatch: Mismatch
) -> Verdict:
    """Such a kernel is a fault, even if the data does not show it."""
    cause = Cause(
        OTHER_WEIGHTS,
        f"{layer} has other weights than the reference: {mismatch.count:,} of the "
        f"{mismatch.size:,} in {constant.name!r} are over a step off; quantize the "
        "reference's own, and look at the scales and zero points",
    )
    verdict = _with_cause(verdict, blamed, cause)
    if verdict.finding and verdict.finding.divergence.stage == "weights":
        return verdict
    return diverged(verdict, Finding(Divergence(0, "weights", layer, mismatch), cause))


def _with_cause(verdict: Verdict, blamed: list[WrongLayer], cause: Cause) -> Verdict:
    finding = verdict.finding
    if finding and any(own.cause == finding.cause for own in blamed):
        finding = replace(finding, cause=cause)
    wrong = (replace(own, cause=cause) if own in blamed else own for own in verdict.wrong_layers)
    return replace(verdict, finding=finding, wrong_layers=tuple(wrong))
