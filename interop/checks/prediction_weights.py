"""The weights that a port recorded with a prediction, in the reference's terms."""

from collections.abc import Mapping

from interop.arrays import Array, Tensors
from interop.checks.blocks import one_step
from interop.checks.matching import best_matchings
from interop.checks.start import start_finding
from interop.models.graph import Network
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32, Precision
from interop.verdict import Divergence, Finding


def port_weights(
    network: Network, recorded: Mapping[str, Array], precision: Precision, batch: int
) -> tuple[list[Tensors], Finding | None]:
    """The weights in each layout that they may have, likeliest first; and how they are off."""
    if not recorded:
        return [{}], None
    first = one_step(dict(recorded))
    shapes = {name: it.shape for name, it in network.start.items()}
    # Any of them may be left out, as state may in training.
    matchings = best_matchings(first, Packing(shapes, shapes), network.start)
    layouts = [
        {name: it[0] for name, it in matching.convert(first).items()} for matching in matchings
    ]
    packing = Packing({name: shapes[name] for name in layouts[0]})
    finding = start_finding(packing, network.start, packing.pack(layouts[0], 1))
    in_half = precision.fraction_bits < FLOAT32.fraction_bits
    if finding is None or (in_half and f"to {precision.name}" in finding.cause.summary):
        return layouts, None
    at = finding.divergence
    return layouts, Finding(Divergence(batch, at.stage, at.tensor, at.mismatch), finding.cause)
