"""The forms that a span may take, in the order tried."""

from collections.abc import Iterator
from dataclasses import replace

from interop.graph.evaluator import Evaluator, Span
from interop.graph.graph import Node
from interop.layers.forms.distances import expanded_squares
from interop.layers.forms.sines import own_tables
from interop.layers.forms.tiles import tiled_convolutions
from interop.numerics.arithmetic import Arithmetic
from interop.ops.spelled_out import normalizations


def other_forms(
    evaluator: Evaluator, tensor: str, widest: Arithmetic
) -> Iterator[tuple[Arithmetic, list[Node]]]:
    """A table of the port's own goes with each of the others."""
    span, without_loops = evaluator.span(tensor), replace(widest, inner_loops=False)
    tables = own_tables(evaluator, span)
    named = ("its own table of sines",) if tables else ()
    if tables:
        yield replace(without_loops, forms=named), tables
    if tiled := tiled_convolutions(evaluator, span):
        yield replace(without_loops, forms=(*named, "convolutions in tiles")), tables + tiled
    if expanded := expanded_squares(evaluator, span):
        yield replace(without_loops, forms=(*named, "distances by expansion")), tables + expanded
    if in_one_pass := _variances_in_one_pass(evaluator, span):
        forms = (*named, "variance in one pass")
        yield replace(widest, forms=forms, inner_loops=True), tables + in_one_pass
    elif tables and widest.inner_loops:
        yield replace(widest, forms=named), tables


def _variances_in_one_pass(evaluator: Evaluator, span: Span) -> list[Node]:
    centring = (own for own in normalizations(evaluator, span) if own.centres)
    return [node for own in centring for node in own.in_one_pass()]
