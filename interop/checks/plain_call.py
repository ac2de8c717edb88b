"""Checks the float64 reference against the user's own call of the model.

Tracing can change what a model does, and so can float64. A port is neither blamed nor passed on a
reference that is not the user's model.
"""

from math import prod, sqrt

from interop.arrays import Array, Tensors
from interop.checks.layers.judge import judge
from interop.checks.layers.pins import Match
from interop.checks.layers.walk import Walked
from interop.models.evaluator import Evaluator
from interop.numerics.measured import distances
from interop.numerics.precision import FLOAT32


def doubt_about_the_reference(walked: Walked, plain: Tensors) -> str | None:
    """`plain` holds the outputs of that call, by name."""
    graph = walked.evaluator.graph
    evaluator = Evaluator(graph)
    for name, match in walked.outputs.items():
        subject = f"its output {name!r}" if name else "its output"
        if name not in plain or plain[name].size != prod(match.shape):
            return our_fault(f"{subject} has another shape")
        own = plain[name].astype(float)
        if _agrees_with_the_port(walked, match, own):
            continue
        if at := judge(evaluator, graph.outputs[name], own, graph.precision).mismatch:
            return our_fault(
                f"{subject} is {at.actual:.6g} at {list(at.index)}, where the copy has "
                f"{at.expected:.6g}"
            )
    return None


def our_fault(difference: str) -> str:
    return (
        "tfmirror's float64 copy of the model is not what the model's own call gives: "
        f"{difference}. That is no fault of the port, which cannot be judged against this model"
    )


def _agrees_with_the_port(walked: Walked, match: Match, plain: Array) -> bool:
    """Then it agrees with the reference too, if the port does, and a whole pass is spared.

    The roundings of the spans add up as if at random, in the port and in the plain call.
    """
    judgement, matches = match.judgement, (*walked.layers, *walked.outputs.values())
    if judgement.arithmetic.precision is not FLOAT32 or judgement.limits is None:
        return False
    if not all(other.judgement.passes for other in matches):
        return False
    last = next((other for other in walked.layers if other.layer is match.layer), match)
    limits = judgement.limits if last.judgement.limits is None else last.judgement.limits
    gaps = distances(plain.reshape(limits.shape), match.values().reshape(limits.shape))
    return bool((gaps <= sqrt(2 * len(matches)) * limits).all())
