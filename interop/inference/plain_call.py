"""Checks the float64 reference against the user's own call of the model.

Tracing can change what a model does, and so can float64. A port is neither blamed nor passed on a
reference that is not the user's model.
"""

from math import inf, prod, sqrt

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.remarks import Doubt
from interop.graph.evaluator import Evaluator
from interop.inference.filtered_outputs import filter_doubt
from interop.layers.judge import judge
from interop.layers.pins import Match
from interop.layers.walk import Walked
from interop.numerics.measured import MARGIN, Spread, distances
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32

_BESIDE_THE_ERROR = 0.01
"""A gap that is under this share of a wrong port's own error cannot be what made it wrong."""
_TAIL = 0.1
"""The last layers are those that hold this share of the recorded numbers."""
_TAIL_RERUNS = 2


def doubt_about_the_reference(walked: Walked, plain: Tensors) -> Doubt | None:
    """`plain` holds the outputs of that call, by name."""
    graph = walked.evaluator.graph.unrounded()
    is_as_walked = graph is walked.evaluator.graph and not walked.evaluator.pins
    evaluator = walked.evaluator if is_as_walked else Evaluator(graph)
    for name, match in walked.outputs.items():
        if name not in plain:
            return Doubt("copy-differs", output=name, mismatch=None)
        own = plain[name].astype(float)
        limits = _limits(walked, match)
        if own.size == limits.size and _agrees_with_the_port(walked, match, own, limits):
            continue
        # What is within the port's own bound cannot sway the verdict.
        exact = evaluator.value(graph.outputs[name])
        if own.size != exact.size:
            if filter_doubt(evaluator, name, own, graph.precision):
                continue
            return Doubt("copy-differs", output=name, mismatch=None)
        gaps = distances(own.ravel(), exact.ravel())
        if own.size == limits.size and (gaps <= limits).all():
            continue
        if walked.wrong and _is_dwarfed(gaps, distances(match.values().ravel(), exact.ravel())):
            continue
        if mismatch := judge(evaluator, graph.outputs[name], own, graph.precision).mismatch:
            return Doubt("copy-differs", output=name, mismatch=mismatch)
    return None


def _is_dwarfed(gaps: Array, errors: Array) -> bool:
    """Whether the port is plainly not the user's own call either, which spares the reruns."""
    return bool(gaps.max() < _BESIDE_THE_ERROR * errors.mean() < inf)


def _limits(walked: Walked, output: Match) -> Array:
    """The bound of the span that ends in this output."""
    last = next((match for match in walked.layers if match.layer is output.layer), output)
    assert last.judgement.limits is not None
    return last.judgement.limits.ravel()


def _agrees_with_the_port(walked: Walked, output: Match, plain: Array, limits: Array) -> bool:
    """Then it agrees with the reference too, if the port does, and a whole pass is spared.

    The roundings of the spans add up as if at random, in the port and in the plain call.
    """
    matches = (*walked.layers, *walked.outputs.values())
    if output.judgement.arithmetic.precision is not FLOAT32:
        return False
    if not all(match.judgement.passes for match in matches):
        return False
    gaps = distances(plain.ravel(), output.values().ravel())
    is_left = gaps > sqrt(2 * len(matches)) * limits
    return not is_left.any() or bool((gaps <= _tail_bound(walked, output))[is_left].all())


def _tail_bound(walked: Walked, output: Match) -> Array | float:
    """What the last few spans add together. The very last may only add a bias, or copy."""
    evaluator, tensor = Evaluator(walked.evaluator.graph.unrounded()), output.layer.tensor
    room = _TAIL * sum(prod(match.shape) for match in walked.layers)
    for match in reversed(walked.layers):
        room -= prod(match.shape)
        if room < 0 and match.layer.tensor != tensor:
            evaluator.pins[match.layer.tensor] = walked.evaluator.pins[match.layer.tensor]
    span = evaluator.span(tensor)
    if not span.pins or any(node.jumps for node in span.nodes):
        return 0.0
    exact = evaluator.value(tensor)
    if exact.shape != output.shape:
        return 0.0
    noises = (Noise(seed, output.judgement.arithmetic) for seed in range(_TAIL_RERUNS))
    reruns = (evaluator.computed(tensor, noise) for noise in noises)
    spread = Spread(exact, reruns, evaluator.graph.channel_axis(exact.ndim))
    return np.nan_to_num(MARGIN * spread.deviation().ravel(), posinf=0)
