"""Values that several evaluators share, so that one need not compute what another has."""

from collections.abc import Callable, Hashable

from interop.base.arrays import Array

_MOST_BYTES = 1 << 27


class Memo:
    """It keeps the first values that fit.

    Each walk goes through the layers in order, so keeping the latest would keep none for the next.
    """

    def __init__(self) -> None:
        self._values: dict[Hashable, Array] = {}
        self._bytes = 0

    def get(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        if key in self._values:
            return self._values[key]
        values = compute()
        if self._bytes + values.nbytes <= _MOST_BYTES:
            self._values[key] = values
            self._bytes += values.nbytes
        return values
