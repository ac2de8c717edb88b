"""The ways in which a port's cache goes wrong, as what each query sees and where it stands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause

_COUNT_ON = "a new token's position is the number of tokens before it"
_KEEP_ALL = "each call must add its own keys and values once, after all those before it"


@dataclass(frozen=True, eq=False)
class Mistake:
    cause: Cause
    seen: Array | None = None
    """[query, key]: how many times the query attends to that key, where the reference does once."""
    positions: Array | None = None
    """[row, slot], if they are not the right ones."""
    ahead: Array | None = None
    """How far each query stands ahead of its slot, if masks go by that and by the cache's order."""
    places: tuple[Array, Array] | None = None
    """[query, key]: where the cache holds each key, and its second copy or else -1."""


def after_the_first_call(
    counts: Sequence[int], right: Array, recorded: Array | None
) -> Iterator[Mistake]:
    """`counts` has each call's number of tokens, and `right` their positions: [row, slot]."""
    ends = np.repeat(np.cumsum(counts), counts)
    begins, key, prompt = ends - np.repeat(counts, counts), np.arange(len(ends)), counts[0]
    query, begin, is_later = key[:, np.newaxis], begins[:, np.newaxis], begins > 0
    so_far = (key < ends[:, np.newaxis]).astype(int)

    def counting(how: str) -> Cause:
        return Cause("position-differs", f"with a cache, the port {how}; {_COUNT_ON}")

    def position(how: str, shift: Array | int) -> Iterator[Mistake]:
        ahead = is_later * shift
        yield Mistake(counting(how), positions=right + ahead)
        yield Mistake(counting(f"{how}, in its mask too"), so_far, right + ahead, ahead)

    def cache(how: str, times: Array) -> Iterator[Mistake]:
        cause = Cause("cache-differs", f"{how}; {_KEEP_ALL}")
        seen = np.where(begin > 0, times, 1) * so_far
        gained = ((seen - 1) * (key < query)).sum(1)
        yield Mistake(cause, seen, ahead=np.maximum(gained, 0))
        if gained.any():  # Many ports take the cache's length for the position.
            yield Mistake(cause, seen, right + gained, gained)

    def repeating(how: str, count: int) -> Iterator[Mistake]:
        """After the prompt, the cache holds this many of its last positions again."""
        is_repeated = (prompt - count <= key) & (key < prompt)
        yield from cache(how, 1 + is_repeated)
        # A window or a bias by distance treats the two copies differently.
        gained = count * is_later
        first = key + gained[:, np.newaxis] * (key >= prompt)
        second = np.where(is_repeated & (begin > 0), key + count, -1)
        cause = Cause("cache-differs", f"{how}; {_KEEP_ALL}")
        yield Mistake(cause, so_far, right + gained, gained, places=(first, second))

    if recorded is not None:
        row, slot = np.argwhere(recorded != right)[0]
        how = f"gives position {recorded[row, slot]:g} to the token at {right[row, slot]:g}"
        yield Mistake(counting(how), positions=recorded)
    yield from cache("the port attends only to the new tokens of each call", key >= begin)
    yield from position("counts positions from 0 in each call", -begins)
    yield from position("counts positions one too high", 1)
    yield from position("counts positions one too low", -1)
    yield from position("stays at the first position after the prompt", prompt - begins)
    if (right != key).any():
        padded = np.where(is_later, key, right)
        how = "counts the padding, which it left out in the first call"
        yield Mistake(counting(how), positions=padded)
        how = "counts positions from 0 in each call"
        yield Mistake(counting(how), positions=np.where(is_later, key - begins, right))

    is_new, in_prompt = key >= begin, key < prompt
    for how, seen in {
        "holds only the first call: later tokens are lost, or overwrite each other": (
            in_prompt | is_new
        ),
        "holds only the call before, since each call replaces it": key >= begins[begin - 1],
        "loses or overwrites the prompt's last position": key != prompt - 1,
        "loses the first position": key != 0,
        "gets the new tokens only after they have attended to it": ~is_new,
        "gets each new token twice": 1 + ~(in_prompt | is_new),
    }.items():
        yield from cache(f"the port's cache {how}", seen)
    yield from repeating("the port's cache holds the prompt twice", prompt)
    yield from repeating("the port's cache repeats the prompt's last position", 1)
    summary = (
        "the port's causal mask starts at the cache's first position, as is_causal=True does, so "
        "it hides the latest ones; shift it by the number of cached positions"
    )
    yield Mistake(Cause("cache-differs", summary), key <= query - begin)


def left_over(kept: int, right: Array, own: Array) -> Iterator[Mistake]:
    """The sequence follows `kept` slots of another. `own` has its positions as if it did not."""
    key = np.arange(right.shape[1])
    summary = "the port keeps the cache of the sequence before; empty it for each new sequence"
    cause = Cause("cache-differs", summary)
    restarted = np.concatenate([right[:, :kept], own], 1)
    yield Mistake(cause)
    yield Mistake(cause, positions=restarted)
    yield Mistake(cause, positions=restarted, ahead=-kept * (key >= kept))
