"""What a fixed tolerance on each layer finds in an ONNX port, by Polygraphy's own comparison.

The reference's values are those of the correct PyTorch port, so that every layer is paired, and
has the same layout, at no cost to the tolerance.
"""

from collections.abc import Sequence

from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER

from interop.base.arrays import Array

TOLERANCES = (1e-5, 1e-4, 1e-3)


def failing(reference: Sequence[Array], port: Sequence[Array]) -> dict[float, list[int]]:
    """For each tolerance, taken as both absolute and relative, the places of the layers over it."""
    results = [
        IterationResult({str(place): it for place, it in enumerate(side)}, runner_name=name)
        for name, side in (("port", port), ("reference", reference))
    ]
    with G_LOGGER.verbosity(G_LOGGER.CRITICAL):
        compared = {it: CompareFunc.simple(atol=it, rtol=it)(*results) for it in TOLERANCES}
    return {
        it: [int(name) for name, ok in found.items() if not ok] for it, found in compared.items()
    }
