"""The one table of precisions."""

from typing import NamedTuple


class Precision(NamedTuple):
    fraction_bits: int
    smallest: float
    """Results below this may be flushed to zero."""
    square_limit: float
    """The square of anything larger overflows."""

    @property
    def rounding(self) -> float:
        """The largest relative error of one operation."""
        return 2.0 ** -(self.fraction_bits + 1)


FLOAT32 = Precision(23, 2.0**-126, 1e19)
"""What a port is held to."""
FLOAT64 = Precision(52, 2.0**-1022, 1e154)
"""What the reference computes in."""
