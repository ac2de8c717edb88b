"""Judges a wrong layer again, allowing for the weights in it that could not be restored exactly."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array, Arrays
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Node
from interop.layers.causes.candidates import GENERAL
from interop.layers.causes.search import explain
from interop.layers.judge import judge
from interop.layers.pins import Match
from interop.layers.walk import Walked
from interop.numerics.noise import Noise
from interop.numerics.precision import Precision
from interop.port_files.quantized import FloatCopy, QuantizedFile
from interop.quantized.errors import channel_sizes
from interop.quantized.weights.restoring import Restoration

_UNSURE = "\0unsure"


def jitter(
    file: QuantizedFile,
    restoration: Restoration,
    exact: FloatCopy,
    inputs: Arrays,
    pinned: Collection[str],
) -> tuple[dict[str, Array], dict[str, Array]]:
    """How far the untraced weights may move these records and the outputs, each from the pins."""
    random, moved = np.random.default_rng(0), restoration.values
    for name, restored in restoration.constants.items():
        if restored.uncertainty is not None:
            shares = random.uniform(-1, 1, restored.values.shape)
            if shares.size == max(shares.shape, default=1):  # One for each channel, as of a bias.
                shares = np.sign(shares)
            slips = restored.uncertainty * shares
            moved[name] = (restored.values + slips).astype(np.float32)
    records, outputs = exact.results(inputs, pinned)
    held = {site.name: records[site.name] for site in file.sites if site.name in pinned}
    other = file.float_copy(moved, restoration.clamps)
    other_records, other_outputs = other.results(inputs, pinned, held)
    return _gaps(other_records, records), _gaps(other_outputs, outputs)


def _gaps(one: Mapping[str, Array], other: Mapping[str, Array]) -> dict[str, Array]:
    alike = [name for name in one if one[name].shape == other[name].shape]
    return {name: np.nan_to_num(one[name].astype(float) - other[name]) for name in alike}


def is_excused(walked: Walked, match: Match, moves: Array, precision: Precision) -> bool:
    """Whether such moves explain it. If not, it may gain the cause that they had hidden."""
    faults = match.explanation.faults if match.explanation else ()
    if not moves.any() or any(fault.id not in (*GENERAL, "weights-rounded") for fault in faults):
        return False
    moves = match.option.layout.convert(moves, match.shape)
    axis = walked.evaluator.graph.channel_axis(moves.ndim)
    deviation = np.maximum(channel_sizes(moves, axis), np.abs(moves)) if moves.ndim else abs(moves)
    evaluator, layer = _with_noise(walked.evaluator, match.layer.tensor, deviation), match.layer
    layer = layer._replace(tensor=layer.tensor + _UNSURE)
    judgement = judge(evaluator, layer.tensor, match.values(), precision)
    if judgement.passes:
        match.judgement = replace(judgement, limits=match.judgement.limits)
        return True
    if not faults:
        match.explanation = explain(evaluator, layer, match.values(), judgement, precision)
    return False


def _with_noise(evaluator: Evaluator, tensor: str, deviation: Array) -> Evaluator:
    def compute(inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
        [x] = inputs
        if noise is None:
            return [x]
        return [x + deviation * np.random.default_rng(noise.seed).uniform(-1, 1, x.shape)]

    graph = evaluator.graph
    node = Node((tensor,), (tensor + _UNSURE,), compute, only_moves=True)
    place = graph.producers[tensor] + 1
    noisy = Evaluator(replace(graph, nodes=[*graph.nodes[:place], node, *graph.nodes[place:]]))
    noisy.pins = {name: load for name, load in evaluator.pins.items() if name != tensor}
    return noisy
