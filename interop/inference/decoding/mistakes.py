"""The ways in which a port's cache goes wrong, as what each query sees and where it stands."""

from collections.abc import Iterator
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


def after_the_first_call(begins: Array, right: Array, recorded: Array | None) -> Iterator[Mistake]:
    """`begins` has the first slot of each slot's call, and `right` the positions, [row, slot]."""
    key = np.arange(len(begins))
    query, begin = key[:, np.newaxis], begins[:, np.newaxis]
    prompt = int(np.count_nonzero(begins == 0))

    def sees(times: Array) -> Array:
        return np.where(begin > 0, times, 1)

    def stands(positions: Array) -> Array:
        return np.where(begins > 0, positions, right)

    def position(how: str, positions: Array, seen: Array | None = None) -> Mistake:
        cause = Cause("position-differs", f"with a cache, the port {how}; {_COUNT_ON}")
        return Mistake(cause, seen, positions)

    def cache(how: str, seen: Array) -> Iterator[Mistake]:
        cause = Cause("cache-differs", f"{how}; {_KEEP_ALL}")
        yield Mistake(cause, sees(seen))
        # Many ports take the cache's length for the position.
        gained = ((sees(seen) - 1) * (key < query)).sum(1)
        if gained.any():
            yield Mistake(cause, sees(seen), right + gained)

    restarted, behind = stands(key - begins), stands(right - 1)
    from_the_corner = sees(key <= query - begin)
    if recorded is not None:
        row, slot = np.argwhere(recorded != right)[0]
        found, wanted = recorded[row, slot], right[row, slot]
        yield position(f"gives position {found:g} to the token at {wanted:g}", recorded)

    yield from cache("the port attends only to the new tokens of each call", key >= begin)
    yield position("counts positions from 0 in each call", restarted)
    yield position("counts and masks positions from 0 in each call", restarted, from_the_corner)
    yield position("counts positions one too high", stands(right + 1))
    yield position("counts positions one too low", behind)
    yield position("counts and masks positions one too low", behind, sees(key < query))
    yield position("stays at the first position after the prompt", stands(right[:, [prompt]]))
    if (right != key).any():
        yield position("counts the padding, which it left out in the first call", stands(key))

    is_new, in_prompt = key >= begin, key < prompt
    for how, seen in {
        "holds only the first call: later tokens are lost, or overwrite each other": (
            in_prompt | is_new
        ),
        "holds only the call before, since each call replaces it": key >= begins[begin - 1],
        "loses or overwrites the prompt's last position": key != prompt - 1,
        "loses the first position": key != 0,
        "gets the new tokens only after they have attended to it": ~is_new,
        "holds the prompt twice": 1 + in_prompt,
        "repeats the prompt's last position": 1 + (key == prompt - 1),
        "gets each new token twice": 1 + ~(in_prompt | is_new),
    }.items():
        yield from cache(f"the port's cache {how}", seen)
    summary = (
        "the port's causal mask starts at the cache's first position, as is_causal=True does, so "
        "it hides the latest ones; shift it by the number of cached positions"
    )
    yield Mistake(Cause("cache-differs", summary), from_the_corner)


def left_over(kept: int, right: Array, own: Array) -> Iterator[Mistake]:
    """The sequence follows `kept` slots of another. `own` has its positions as if it did not."""
    key = np.arange(right.shape[1])
    query = key[:, np.newaxis]
    summary = "the port keeps the cache of the sequence before; empty it for each new sequence"
    cause = Cause("cache-differs", summary)
    restarted = np.concatenate([right[:, :kept], own], 1)
    yield Mistake(cause)
    yield Mistake(cause, positions=restarted)
    yield Mistake(cause, np.where(query >= kept, key <= query - kept, 1), restarted)
