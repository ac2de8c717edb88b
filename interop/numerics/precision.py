"""The one table of precisions."""

from sys import float_info
from typing import NamedTuple


class Precision(NamedTuple):
    name: str
    fraction_bits: int
    """Of the numbers that are stored. Sums are accumulated in float32 or better."""
    factor_bits: int
    """Of the factors in a matrix product or a convolution."""
    smallest: float
    """Results below this may be flushed to zero."""
    largest: float
    """Results above this overflow."""
    square_limit: float
    """The square of anything larger overflows."""

    @property
    def rounding(self) -> float:
        """The largest relative error of one operation."""
        return 2.0 ** -(self.fraction_bits + 1)

    @property
    def underflow(self) -> float:
        """A vectorized exp gives zero a little above the smallest number."""
        return 4 * self.smallest

    @property
    def is_half(self) -> bool:
        return self.name.endswith("16")


_LARGEST = 2.0**128 - 2.0**104
FLOAT64 = Precision("float64", 52, 52, 2.0**-1022, float_info.max, 1e154)
"""What the reference computes in."""
FLOAT32 = Precision("float32", 23, 23, 2.0**-126, _LARGEST, 1e19)
"""What a port is held to, unless it states another."""
TF32 = Precision("tf32", 23, 10, 2.0**-126, _LARGEST, 1e19)
FLOAT16 = Precision("float16", 10, 10, 2.0**-24, 65504.0, 1e19)
BFLOAT16 = Precision("bfloat16", 7, 7, 2.0**-126, _LARGEST, 1e19)

PRECISIONS = {precision.name: precision for precision in (FLOAT32, TF32, FLOAT16, BFLOAT16)}
"""Those that a port may state, finest first."""
QUANTIZED = "quantized"
"""Its steps are the port's own, so it has no row here."""
STATED_PRECISIONS = (*PRECISIONS, QUANTIZED)
"""What a check can be told."""
