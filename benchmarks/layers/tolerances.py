"""What a fixed tolerance on each layer finds in an ONNX port, by Polygraphy's own comparison.

The reference's values are those of the correct PyTorch port, so that every layer is paired, and
has the same layout, at no cost to the tolerance.
"""

from collections.abc import Iterator, Sequence

from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER

from benchmarks.harness.marks import Case, tally
from benchmarks.harness.report import show_beside
from interop.base.arrays import Array

TOLERANCES = (1e-5, 1e-4, 1e-3)


def remarks_on(
    reference: Sequence[Array], port: Sequence[Array], first: int | None
) -> Iterator[str]:
    """Each tolerance is both absolute and relative. `first` is the wrong layer's place, if any."""
    results = [
        IterationResult({str(place): values for place, values in enumerate(side)}, runner_name=name)
        for name, side in (("port", port), ("reference", reference))
    ]
    for tolerance in TOLERANCES:
        with G_LOGGER.verbosity(G_LOGGER.CRITICAL):
            compared = CompareFunc.simple(atol=tolerance, rtol=tolerance)(*results)
        over = [int(name) for name, is_within in compared.items() if not is_within]
        holds = {"false alarm": bool(over)}
        if first is not None:
            holds = {"passed": not over, "misplaced": over[:1] not in ([], [first])}
            holds["another blamed"] = any(place != first for place in over[1:])
        yield from (f"{mark} at {tolerance:.0e}" for mark in holds if holds[mark])


def show_table(cases: list[Case]) -> None:
    total = tally(cases)
    title = f"A fixed tolerance, on {total['counted']} wrong and {total['runs']} right ONNX ports"
    show_beside(title, cases, [f"{tolerance:.0e}" for tolerance in TOLERANCES])
