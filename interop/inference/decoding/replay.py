"""Replays each mistake of a cache on the whole sequence, to find one that gives the outputs."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from interop.base.arrays import Array, named
from interop.base.errors import InputError
from interop.base.verdict import Cause
from interop.graph.evaluator import Evaluator
from interop.graph.faults import edit
from interop.graph.graph import Node
from interop.inference.batch import Settings
from interop.inference.decoding import mistakes
from interop.inference.decoding.chain import Chain, real_tokens_before
from interop.inference.decoding.dependence import positional
from interop.inference.decoding.outputs import Outputs, PickedNetwork, Picks
from interop.layers.judge import judge
from interop.layers.records import distance
from interop.numerics.coverage import MASKED

_EXPLAINS = 0.5
"""A mistake must be within the bound, and leave at most this share of the error."""
_TELLING = 1e-3
"""Where outputs hold NaN, the others must be this far off, as a share of their size."""


def cause_in_the_cache(
    settings: Settings, chain: Chain, outputs: Outputs, errors: dict[str, float]
) -> Cause | None:
    """`errors` has each output's distance from the right one."""
    tried, padding = set[int](), int((~chain.is_real).sum(1).max())
    # Few mistakes reach positions far ahead, which make each replay dearer.
    for reach in (padding + 1, chain.length):
        longer = _lengthened(settings, chain, reach)
        recorded = chain.recorded_positions
        if recorded is not None:
            recorded = np.concatenate([recorded, longer.positions[:, chain.length :]], 1)
        listed = mistakes.after_the_first_call(longer.counts, longer.positions, recorded)
        within = {
            place: mistake
            for place, mistake in enumerate(listed)
            if place not in tried and _reach(mistake, chain) <= reach
        }
        tried.update(within)
        with suppress(InputError):  # The model may take no longer sequence.
            replay = _Replay(settings, longer, outputs, errors, kept=0)
            if cause := replay.first_of(within.values()):
                return cause
    return None


def _reach(mistake: mistakes.Mistake, chain: Chain) -> int:
    """How far its positions are ahead of the right ones."""
    if mistake.ahead is not None:
        return int(mistake.ahead[: chain.length].max())
    if mistake.positions is None:
        return 0
    return int((mistake.positions[:, : chain.length] - chain.positions)[chain.is_real].max())


def cause_left_over(
    settings: Settings, chain: Chain, outputs: Outputs, errors: dict[str, float], before: Chain
) -> Cause | None:
    """If the port went on from the sequence before this one."""
    own, earlier = chain.joined, _with_inputs_of(chain, before)
    if earlier is None:
        return None
    joined = {name: np.concatenate([earlier[name], own[name]], 1) for name in own}
    both = replace(chain, joined=joined, counts=[before.length, *chain.counts])
    if chain.positions_name in joined:
        both = both.with_positions(real_tokens_before(both.is_real))
    with suppress(InputError):
        longer = _lengthened(settings, both, reach=0)
        extra = [(0, 0), (0, longer.length - both.length)]
        candidates = mistakes.left_over(
            before.length, longer.positions, np.pad(chain.positions, extra)
        )
        return _Replay(settings, longer, outputs, errors, kept=before.length).first_of(candidates)
    return None


def _with_inputs_of(chain: Chain, before: Chain) -> dict[str, Array] | None:
    """Those of the sequence before, if the two can be joined."""
    implied = {chain.mask_name: before.is_real, chain.positions_name: before.positions}
    earlier = implied | before.joined
    return earlier if before.rows == chain.rows and chain.joined.keys() <= earlier.keys() else None


def _lengthened(settings: Settings, chain: Chain, reach: int) -> Chain:
    """With slots at its end, which have the positions that a mistake may reach.

    Its length is then that of no weight's or input's axis, so that it tells the axes of slots.
    """
    arrays = (*settings.network.start.values(), *named(chain.inputs).values())
    taken = {size for values in arrays for size in values.shape}
    # Heads have a depth that no weight shows, and it is even.
    lengths = (length for length in count(chain.length + reach) if length % 2)
    extra = next(length for length in lengths if length not in taken) - chain.length
    joined = {
        name: np.concatenate([values, values[:, -1:].repeat(extra, 1)], 1)
        for name, values in chain.joined.items()
    }
    if chain.positions_name in joined:
        joined[chain.positions_name][:, chain.length :] += np.arange(1, extra + 1)
    return replace(chain, joined=joined, counts=[*chain.counts, extra])


class _Replay:
    def __init__(
        self,
        settings: Settings,
        chain: Chain,
        outputs: Outputs,
        errors: dict[str, float],
        kept: int,
    ) -> None:
        """The port's own sequence begins at the slot `kept`."""
        self._chain, self._outputs, self._errors = chain, outputs, dict(errors)
        self._precision = settings.precision
        picks = {name: Picks(own.rows, own.slots + kept) for name, own in outputs.picks.items()}
        network = PickedNetwork(settings.network, picks)
        graph = network.graph(network.shaped(chain.inputs), {})
        self._evaluator = evaluator = Evaluator(graph)
        self._positional = positional(evaluator, chain.tokens, chain.length)
        self._scores = [node.inputs[0] for node in graph.nodes if node.form == "softmax"]
        for name in (name for name, error in errors.items() if error == np.inf):
            right = evaluator.value(graph.outputs[name])
            error = distance(_without_nan(outputs.values[name], right), right)
            self._errors[name] = error if _TELLING < error < np.inf else 0

    def first_of(self, candidates: Iterable[mistakes.Mistake]) -> Cause | None:
        return next((mistake.cause for mistake in candidates if self._holds(mistake)), None)

    def _holds(self, mistake: mistakes.Mistake) -> bool:
        changed = self._evaluator.fork(self._overrides(mistake))
        tensors = {name: changed.graph.outputs[name] for name in self._errors}
        recorded = {
            name: _without_nan(self._outputs.values[name], changed.value(tensor))
            for name, tensor in tensors.items()
        }
        if not all(
            distance(recorded[name], changed.value(tensor)) < _EXPLAINS * self._errors[name]
            for name, tensor in tensors.items()
        ):
            return False
        return all(
            judge(changed, tensor, recorded[name], self._precision, gives_up_early=True).passes
            for name, tensor in tensors.items()
        )

    def _overrides(self, mistake: mistakes.Mistake) -> list[Node]:
        nodes, tensors, length = [], self._positional, self._chain.length
        seen = mistake.seen
        if mistake.ahead is not None:
            queries = np.clip(np.arange(length) + mistake.ahead, 0, length - 1)[:, np.newaxis]
            if mistake.places:
                has_bias = bool(tensors.biases)
                both = partial(_for_both_copies, queries, mistake.places, has_bias=has_bias)
                nodes += edit(tensors.squares, both)()
                seen = seen * self._copies_seen(queries, mistake.places)
            else:
                held = np.ones((1, length), int) if seen is None else seen
                in_cache = np.clip(held.cumsum(1) - 1, 0, length - 1)
                nodes += edit(tensors.squares, lambda square: square[..., queries, in_cache])()
        if seen is not None:
            nodes += edit(self._scores, partial(_weighted, np.log(seen.astype(float))))()
        if mistake.positions is not None:
            # For each slot, the one that rightly has its wrong position.
            fits = self._chain.positions[:, np.newaxis] == mistake.positions[..., np.newaxis]
            slots = np.where(fits.any(2), fits.argmax(2), np.arange(length))
            moved = tensors.by_slot | (tensors.biases if mistake.ahead is None else {})
            for tensor, axis in moved.items():
                nodes += edit([tensor], partial(_taken_from, slots, axis))()
        return nodes

    def _copies_seen(self, queries: Array, places: tuple[Array, Array]) -> Array:
        """[query, key]. A mask that selects cannot say itself that it lets both through."""
        squares = map(self._evaluator.value, self._positional.squares)
        mask = next((square for square in squares if square.dtype == bool), None)
        if mask is None or self._positional.biases:
            return np.ones(places[0].shape, int)
        both = np.logical_and(*_copies(queries, places, mask))
        return np.where(both.reshape(-1, *both.shape[-2:]).any(0), 2, 1)


def _without_nan(recorded: Array, replayed: Array) -> Array:
    """A query from which a wrong mask hides every key gives NaN, or not, as the kernel has it."""
    return np.where(np.isnan(recorded), replayed, recorded)


def _copies(queries: Array, places: tuple[Array, Array], square: Array) -> tuple[Array, Array]:
    """What a mask or a bias gives each key's first copy, and its second, if it has one."""
    first, second = (square[..., queries, np.clip(own, 0, square.shape[-1] - 1)] for own in places)
    return first, np.where(places[1] < 0, -np.inf if square.dtype.kind == "f" else False, second)


def _for_both_copies(
    queries: Array, places: tuple[Array, Array], square: Array, *, has_bias: bool
) -> Array:
    """Their weights add up, but only once: in the bias if there is one, and else in the mask."""
    is_mask = ((square == 0) | (square <= MASKED)).all()
    adds_up = square.dtype.kind == "f" and not (is_mask and has_bias)
    combined = np.logaddexp if adds_up else np.maximum
    return np.asarray(combined(*_copies(queries, places, square)))


def _weighted(logarithms: Array, scores: Array) -> Array:
    """Only those of the sequence with itself."""
    return scores + logarithms if scores.shape[-2:] == logarithms.shape else scores


def _taken_from(slots: Array, axis: int, values: Array) -> Array:
    if axis and len(values) == len(slots):
        return np.stack([row.take(own, axis - 1) for row, own in zip(values, slots, strict=True)])
    return values.take(slots[0], axis)
