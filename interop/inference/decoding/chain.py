"""Joins the inputs of calls that decode on from each other into those of one whole sequence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.runs.prediction import Prediction
from interop.text.names import quoted

_TOKENS = ("decoder_input_ids", "decoder_inputs_embeds", "input_ids", "inputs_embeds")
_OF_THE_CACHE = re.compile(r"cache_position|use_cache\w*|past_key_values\b.*")
_OF_THE_ENCODER = ("encoder", "src", "memory")


@dataclass(frozen=True, eq=False)
class Chain:
    """A *slot* is a place along the whole sequence. Padding has slots too."""

    calls: Sequence[Prediction]
    number: int
    """Of the first call, among the run's predictions."""
    counts: list[int]
    """The new tokens of each call."""
    tokens: str
    """The name of the input that holds them."""
    joined: Tensors
    """The inputs that have a value for each slot: [row, slot, ...]."""
    fixed: Tensors
    """The others, such as an encoder's."""
    recorded_positions: Array | None = None
    """The port's, if they do not count on. The reference gets right ones."""

    @property
    def inputs(self) -> Arrays:
        inputs = self.joined | self.fixed
        names = dict.fromkeys([*named(self.calls[0].inputs), *inputs])
        return inputs.get("", {name: inputs[name] for name in names if name in inputs})

    @property
    def rows(self) -> int:
        return len(self.joined[self.tokens])

    @cached_property
    def ends(self) -> Array:
        """The slot after each call's last."""
        return np.cumsum(self.counts)

    @property
    def length(self) -> int:
        return int(self.ends[-1])

    @property
    def mask_name(self) -> str:
        return f"{_prefix(self.tokens)}attention_mask"

    @property
    def positions_name(self) -> str:
        return f"{_prefix(self.tokens)}position_ids"

    @cached_property
    def is_real(self) -> Array:
        """[row, slot]: whether it is no padding."""
        mask = self.joined.get(self.mask_name)
        if mask is None or mask.ndim != 2 or not np.isin(mask, (0, 1)).all():
            return np.ones((self.rows, self.length), bool)
        return mask == 1

    @property
    def positions(self) -> Array:
        """[row, slot], as the reference has them."""
        slots = np.tile(np.arange(self.length), (self.rows, 1))
        return self.joined.get(self.positions_name, slots)

    def batch_of(self, slot: int) -> int:
        return self.number + int(np.searchsorted(self.ends, slot, side="right"))

    def with_positions(self, positions: Array) -> "Chain":
        return replace(self, joined=self.joined | {self.positions_name: positions})

    def first_slots(self, count: int) -> "Chain":
        """Only its inputs are of use."""
        joined = {name: values[:, :count] for name, values in self.joined.items()}
        return replace(self, joined=joined, counts=[count])

    def readings(self, order: Sequence[str]) -> list["Chain"]:
        """A port that records no positions may count them with the padding, or without it."""
        is_open = self.positions_name in order and self.positions_name not in self.joined
        counted = real_tokens_before(self.is_real)
        if is_open and (counted != self.positions)[self.is_real].any():
            return [self.with_positions(counted), self]
        return [self]


def real_tokens_before(is_real: Array) -> Array:
    return np.maximum(is_real.cumsum(1) - 1, 0)


def join(calls: Sequence[Prediction], number: int, order: Sequence[str]) -> Chain:
    """`order` names the model's inputs. Raises InputError for calls that are no one sequence."""
    calls = [replace(calls[0], inputs=_by_name(calls[0].inputs, order)), *calls[1:]]
    given = [_by_name(call.inputs, order) for call in calls]
    tokens = _tokens_name(given, [call.inputs for call in calls[1:]])
    for place, call in enumerate(calls[1:], 1):
        if not isinstance(call.inputs, dict):
            given[place] = {tokens: call.inputs}
    parts = _new_tokens([inputs.get(tokens) for inputs in given], number)
    counts = [part.shape[1] for part in parts]
    chain = Chain(calls, number, counts, tokens, {tokens: np.concatenate(parts, 1)}, fixed={})
    joined, fixed = dict(chain.joined), {}
    for name in dict.fromkeys(name for inputs in given for name in inputs):
        values = [inputs.get(name) for inputs in given]
        is_encoders = name.startswith(_OF_THE_ENCODER) or not name.startswith(_prefix(tokens))
        if name == tokens or (is_encoders and values[0] is None):
            continue
        if not is_encoders and (whole := _along_the_sequence(chain, name, values)) is not None:
            joined[name] = whole
        elif name != chain.positions_name:
            fixed[name] = _unchanged(chain, name, values)
        elif all(part is not None for part in values):
            raise InputError(f"{quoted(name)} of batch {number} on is not one for each new token")
    chain = replace(chain, joined=joined, fixed=fixed)
    _require_real_tokens(chain)
    return _with_right_positions(chain)


def _prefix(tokens: str) -> str:
    """Of the names of the inputs that go with these tokens."""
    return "decoder_" if tokens.startswith("decoder_") else ""


def _by_name(inputs: Arrays, order: Sequence[str]) -> Tensors:
    given = named(inputs)
    if all(not name or name.isdigit() for name in given) and len(order) >= max(len(given), 2):
        given = dict(zip(order, given.values(), strict=False))
    return {name: values for name, values in given.items() if not _OF_THE_CACHE.fullmatch(name)}


def _tokens_name(given: list[Tensors], later: list[Arrays]) -> str:
    """Hugging Face's name for them, or else the first input that changes."""
    first, last = given[0], given[-1]
    is_named = all(isinstance(inputs, dict) for inputs in later)
    changing = [
        name
        for name in first
        if is_named and name in last and not np.array_equal(first[name], last[name])
    ]
    return next((name for name in (*_TOKENS, *changing, *last, *first) if name in first), "")


def _new_tokens(recorded: list[Array | None], number: int) -> list[Array]:
    """Each as [row, slot, ...]. A lone row or a lone slot may lack its axis."""
    parts: list[Array] = []
    for batch, values in enumerate(recorded, number):
        if values is None or not values.size:
            raise InputError(f"batch {batch} is part of a sequence, and has no new tokens")
        if not parts:
            parts.append(np.atleast_2d(values))
            continue
        rows, _, *rest = parts[0].shape
        is_alike = values.ndim < parts[0].ndim or values.shape[:1] + values.shape[2:] == (
            rows,
            *rest,
        )
        if not is_alike or values.size % (rows * prod(rest)):
            raise InputError(
                f"batch {batch} continues with tokens of shape {values.shape}, after "
                f"{parts[0].shape}; a sequence keeps its rows, even those that have ended"
            )
        parts.append(values.reshape(rows, -1, *rest))
    if len(parts) > 1 and all(_begins_with(later, earlier) for earlier, later in pairwise(parts)):
        raise InputError(
            f"batch {number + 1} continues, and repeats the tokens before it; record only the "
            "new ones, or leave out continues if the port has no cache"
        )
    return parts


def _begins_with(tokens: Array, start: Array) -> bool:
    length = start.shape[1]
    return tokens.shape[1] > length and np.array_equal(tokens[:, :length], start)


def _along_the_sequence(chain: Chain, name: str, recorded: list[Array | None]) -> Array | None:
    """If each call gives it for its new slots, or for all so far. A missing mask hides nothing."""
    parts = []
    for values, count, end in zip(recorded, chain.counts, chain.ends, strict=True):
        if values is None and name == chain.mask_name:
            values = np.ones((chain.rows, count), bool)
        if values is None:
            return None
        if name == chain.positions_name and values.size == count:  # For all rows alike.
            values = np.tile(values.ravel(), (chain.rows, 1))
        if values.ndim < 2 and not values.size % chain.rows:
            values = values.reshape(chain.rows, -1)
        if values.shape[:2] not in ((chain.rows, count), (chain.rows, end)):
            return None
        parts.append(values[:, -count:])
    return np.concatenate(parts, 1) if len({part.shape[2:] for part in parts}) == 1 else None


def _unchanged(chain: Chain, name: str, recorded: list[Array | None]) -> Array:
    first = recorded[0]
    for batch, values in enumerate(recorded, chain.number):
        if values is not None and (first is None or not np.array_equal(values, first)):
            raise InputError(
                f"the input {quoted(name)} of batch {batch} has shape {values.shape}, and cannot "
                "be joined to those before it; it must be [rows, positions] for the new tokens or "
                "for all so far, or stay as it was in the first call"
            )
    assert first is not None
    return first


def _require_real_tokens(chain: Chain) -> None:
    """Padding is not compared, so a mask that never gains the new tokens would hide decoding."""
    for count, end in zip(chain.counts, chain.ends, strict=True):
        before, own = np.split(chain.is_real[:, :end], [end - count], axis=1)
        if before.any() and not own.any():
            raise InputError(
                f"the mask of batch {chain.batch_of(end - 1)} hides all of its new tokens; it "
                "must be 1 for them"
            )


def _with_right_positions(chain: Chain) -> Chain:
    """A reference that got positions which restart would agree with the port's mistake."""
    recorded = chain.joined.get(chain.positions_name)
    if recorded is None:
        return chain
    is_real, rows = chain.is_real, np.arange(chain.rows)
    first = is_real.argmax(1)
    in_first_call = is_real & (np.arange(chain.length) < chain.counts[0])
    last = np.where(
        in_first_call.any(1), chain.length - 1 - in_first_call[:, ::-1].argmax(1), first
    )
    options = []
    for steps in (np.tile(np.arange(chain.length), (chain.rows, 1)), real_tokens_before(is_real)):
        counted = steps + (recorded - steps)[rows, last][:, np.newaxis]
        options.append(np.where(is_real & ~in_first_call, counted, recorded))
    if any(np.array_equal(option, recorded) for option in options):
        return chain
    return replace(chain.with_positions(options[-1]), recorded_positions=recorded)
