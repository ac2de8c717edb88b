"""The last word on a quantized port, once its layers have been judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from interop.base.remarks import Agreement, Difference, Doubt, Note
from interop.base.verdict import (
    Cause,
    Divergence,
    Finding,
    Quantization,
    QuantizedLayer,
    Verdict,
    WrongLayer,
)
from interop.numerics.coverage import CEILING
from interop.numerics.precision import QUANTIZED

_MOST = 0.8
"""The costliest layers are named until they hold this share of the squared error."""


@dataclass(frozen=True)
class Intent:
    """What the user has said of a port."""

    is_quantized: bool = False
    accepted_error: float = CEILING
    """At the outputs."""


def diverged(verdict: Verdict, finding: Finding, wrong: Sequence[WrongLayer] = ()) -> Verdict:
    """With this finding first. Unless `wrong` names layers, those of the verdict stay."""
    return replace(
        verdict,
        reason=Difference("in-batch", at=finding.divergence, wrong=wrong),
        finding=finding,
        wrong_layers=tuple(wrong) or verdict.wrong_layers,
        arithmetic=None,
    )


def concluded(verdict: Verdict, quantization: Quantization, intent: Intent) -> Verdict:
    """`verdict` says whether the port computes rightly, with its own weights and ranges."""
    error, ceiling = quantization.output_error, intent.accepted_error
    # Both notes would advise another --precision.
    remarks = tuple(
        Note(own.id, **own.facts, is_quantized=True) if own.id == "half-cache" else own
        for own in verdict.remarks
        if own.id != "lower-precision"
    )
    verdict = replace(verdict, quantization=quantization, remarks=remarks)
    if verdict.agrees and not error <= ceiling:
        layers = [own.layer for own in costliest(quantization)]
        doubt = Doubt("quantization-error", error=error, ceiling=ceiling, layers=layers)
        verdict = replace(verdict, reason=doubt)
    elif verdict.agrees:
        verdict = replace(verdict, reason=Agreement("quantized", whole=verdict.reason, error=error))
    if intent.is_quantized:
        return replace(verdict, precision=QUANTIZED, agrees_at=None)
    if verdict.finding:
        return replace(verdict, caveat="quantized", agrees_at=None)
    return _not_meant_to_be(verdict, quantization)


def costliest(quantization: Quantization) -> list[QuantizedLayer]:
    """The fewest layers that cause most of the error at the outputs, the worst first.

    None are named if most of it may come from those whose effect was not measured.
    """
    measured = [(own.effect**2, own) for own in quantization.layers if own.effect]
    is_partial = any(own.effect is None for own in quantization.layers)
    if is_partial and sum(squared for squared, _ in measured) < quantization.output_error**2 / 2:
        return []
    measured.sort(key=lambda pair: pair[0], reverse=True)
    left, found = _MOST * sum(squared for squared, _ in measured), list[QuantizedLayer]()
    for squared, own in measured:
        if not found or left > 0:
            found.append(own)
            left -= squared
    return found


def _not_meant_to_be(verdict: Verdict, quantization: Quantization) -> Verdict:
    remedy = "if it is meant to be, check it with --precision quantized"
    wrong = [
        WrongLayer(own.layer, None, Cause("weights-rounded", f"{own.layer} is quantized; {remedy}"))
        for own in quantization.layers
    ]
    at = Divergence(0, "layer", wrong[0].layer) if wrong else Divergence(0, "weights")
    cause = wrong[0].cause if wrong else Cause("weights-rounded", f"it is quantized; {remedy}")
    note = Note("if-quantized", outcome=verdict.outcome, reason=verdict.reason)
    agrees_at = QUANTIZED if verdict.agrees else None
    verdict = diverged(verdict.with_remarks(note), Finding(at, cause), wrong)
    return replace(verdict, caveat="quantized", layers=(), shares={}, agrees_at=agrees_at)
