"""One of the model's tensors, as put together from a port's."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import prod

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.matching.slots import Segment, Shape, sample
from interop.numerics.rounding import ROUNDING


@dataclass(frozen=True, eq=False)
class Pair:
    """Arrays are [steps, ...]. Parts that give the same piece of the tensor add up."""

    parts: tuple[tuple[str, Segment], ...]
    """Each with the name of the port's tensor that holds it."""
    by_name: bool
    shape: Shape
    outputs_first: bool
    twins: tuple[str, ...] = ()
    """Where one side has two biases and the other their sum: the model's one or two."""
    share: float = 1.0
    origins: tuple[Array, Array] | None = None
    """For one of the model's two: the sum's start, and its own. It makes `share` of each move."""

    @property
    def port_name(self) -> str:
        return self.parts[0][0]

    @property
    def port_names(self) -> set[str]:
        return {name for name, _ in self.parts}

    @property
    def is_whole(self) -> bool:
        sizes = {segment.piece: segment.size for _, segment in self.parts}
        return sum(sizes.values()) == prod(self.shape)

    @property
    def pace(self) -> float:
        """How fast the tensor moves, if each side trains all the biases that it has."""
        return (len(self.parts) if self.twins else 1) * self.share

    def weights(self, port: Tensors) -> Array:
        pieces = self._pieces(port)
        sums = [np.sum(piece, 0, float) if len(piece) > 1 else piece[0] for piece in pieces]
        whole = self._joined(sums)
        if self.origins is None:
            return whole
        return self.origins[1] + self.share * (whole.astype(float) - self.origins[0])

    def gradient(self, port: Tensors) -> Array | None:
        """Two biases that are added have one gradient. A frozen one may record none, or zeros."""
        pieces = self._pieces(port)
        if not all(pieces):
            return None
        return self._joined([_mean_of_nonzero(piece) for piece in pieces])

    def rounding(self, port: Tensors) -> Array:
        """What the port's own tensors lose in an update. They may be far larger than this one."""
        sizes = [np.abs(piece).sum(0, float) for piece in self._pieces(port)]
        return 4 * ROUNDING * self._joined(sizes)

    def signature(self) -> Hashable:
        """What it does to the numbers. Moving an axis of one does nothing."""
        return tuple(
            (name, segment.piece, segment.place, sample(segment.reorder)[1].tobytes())
            for name, segment in self.parts
        )

    def _pieces(self, port: Tensors) -> list[list[Array]]:
        pieces: dict[int, list[Array]] = {segment.piece: [] for _, segment in self.parts}
        for name, segment in self.parts:
            if name in port:
                pieces[segment.piece].append(segment.of_port(port[name]))
        return [pieces[piece] for piece in sorted(pieces)]

    def _joined(self, pieces: list[Array]) -> Array:
        whole = np.stack(pieces, 1) if len(pieces) > 1 else pieces[0]
        return whole.reshape(len(whole), *self.shape)


def _mean_of_nonzero(gradients: list[Array]) -> Array:
    if len(gradients) == 1:
        return gradients[0]
    return np.sum(gradients, 0, float) / np.maximum(np.count_nonzero(gradients, axis=0), 1)
