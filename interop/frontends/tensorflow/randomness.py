"""Finds a step's random operations, and reads what a port drew from its recorded layers.

Dropout is a *gate*: a uniform draw, compared with the rate. Noise is a draw that is scaled and
shifted. Either way each element of the layer's output depends on one draw, so the outputs for
draws of 0 and of 1 tell which the port had.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array
from interop.frontends.tensorflow.function import Node, data_inputs, node_of, outputs, reachable
from interop.frontends.tensorflow.program import Program

_RANDOM = re.compile(
    "Random(?!GetKeyCounter|GetAlg)|TruncatedNormal|Multinomial|Shuffle|Sampler|SampleDistorted"
    "|Stateful(Uniform|StandardNormal)|Fractional.*Pool$"
)
_GATES = ("Greater", "GreaterEqual", "Less", "LessEqual", "Floor")
_ELEMENTWISE = {"Add", "AddV2", "Sub", "Mul", "RealDiv", "Neg", "Cast", "Identity", *_GATES}
_ELEMENTWISE |= {"Select", "SelectV2"}
_UNIFORM = (np.arange(100_000) + 0.5) / 100_000


@dataclass(frozen=True)
class Source:
    """One random operation."""

    op: str
    node: str
    layer: str
    """The name under which a port can record it."""
    output: str | None = None
    """The tensor that the port records, or None if its draws cannot be read."""
    fed: str = ""
    """The gate, or else the draw itself."""
    shape: str = ""
    keep: float | None = None
    """For a gate, the chance that it keeps a value."""
    open: float = 0.0
    """The value of `fed` that keeps a value, or adds no noise."""
    scale: str | None = None
    """The constant by which a gate's kept values are multiplied, or divided if it `divides`."""
    divides: bool = False

    def scaled_by(self, factor: float) -> dict[str, Array]:
        return (
            {self.scale: np.asarray(1 / factor if self.divides else factor)} if self.scale else {}
        )


def find_sources(program: Program, results: Iterable[str], layers: dict[str, str]) -> list[Source]:
    """The random operations that `results` depend on. `layers` are in the order that they end."""
    function = program.function
    live = function.upstream(results)
    nodes = [node for name, node in function.nodes.items() if name in live]
    sources = [
        Source(inner.op, f"{node.name}/{inner.name}", _owner(program, node, layers))
        for node in nodes
        for inner in program.inner_nodes(node)
        if _RANDOM.search(inner.op)
    ]
    for node in nodes:
        if _RANDOM.search(node.op):
            taken = {source.layer for source in sources}
            sources.append(_source(program, node, layers, taken))
    return sources


def _owner(program: Program, node: Node, layers: dict[str, str]) -> str:
    """The first layer to end after the node, and to depend on it."""
    after = program.function.downstream([node.name])
    return next((name for name, tensor in layers.items() if node_of(tensor) in after), "")


def _source(program: Program, node: Node, layers: dict[str, str], taken: set[str]) -> Source:
    function, owner = program.function, _owner(program, node, layers)
    consumers = function.consumers()

    def following(name: str) -> list[Node]:
        steps = (step for step in consumers[name] if step.op in _ELEMENTWISE)
        return [step for step in steps if not step.name.startswith("gradient_tape/")]

    elementwise = reachable([node.name], lambda name: (step.name for step in following(name)))
    output = layers.get(owner) if node_of(layers.get(owner, "")) in elementwise else None
    path = [step for name, step in function.nodes.items() if name in elementwise]
    path = [step for step in path if output is None or step.name in function.upstream([output])]
    gate = next((step for step in path if step.op in _GATES), None)
    draw, shape = next(iter(outputs(node))), node.input[0]
    if "Normal" in node.op and "Truncated" not in node.op and not gate and owner not in taken:
        divided = any(
            step.op == "RealDiv" and node_of(step.input[1]) in elementwise for step in path
        )
        return Source(node.op, node.name, owner, None if divided else output, draw, shape)
    if gate is None or "Uniform" not in node.op or "Int" in node.op:
        return Source(node.op, node.name, owner)
    fed = next(iter(outputs(gate)))
    applied = next(
        (step for step in path[path.index(gate) :] if step.op[:3] in ("Mul", "Sel")), None
    )
    if applied is None or not _are_constant(program, [fed], draw):
        return Source(node.op, node.name, owner)
    zero_if_true = applied.op != "Mul" and _is_zero(program, applied.input[1])
    passed = float(program.run([fed], {draw: _UNIFORM})[fed].mean())
    keep = 1 - passed if zero_if_true else passed
    scale, divides = next(_scales(program, applied, following, keep), (None, False))
    if output is None or owner in taken:
        # It is somewhere inside its layer, so the port records the dropout's own result.
        stem = f"{owner}/dropout".lstrip("/")
        names = (f"{stem}_{n}" if n else stem for n in range(len(taken) + 1))
        owner = next(name for name in names if name not in taken)
        output = next(iter(outputs(applied)))
    opened = float(not zero_if_true)
    return Source(node.op, node.name, owner, output, fed, shape, keep, opened, scale, divides)


def _are_constant(program: Program, tensors: list[str], apart_from: str = "") -> bool:
    function = program.function
    needed = function.upstream(tensors, lambda node: set(data_inputs(node)) - {apart_from})
    return all(
        name in function.nodes and not _RANDOM.search(function.nodes[name].op) for name in needed
    )


def _is_zero(program: Program, tensor: str) -> bool:
    node, value = program.function.producer(tensor), program.function.constant_value(tensor)
    return node is not None and (node.op in ("ZerosLike", "Fill") or bool(np.all(value == 0)))


def _scales(
    program: Program, applied: Node, following: Callable[[str], list[Node]], keep: float
) -> Iterator[tuple[str, bool]]:
    """Constants next to where a gate is applied that make up for what it drops."""
    before = filter(None, map(program.function.producer, data_inputs(applied)))
    for node in (*before, *following(applied.name)):
        divides = node.op == "RealDiv"
        for tensor in node.input[divides:2] if node.op in ("Mul", "RealDiv") else ():
            if _are_constant(program, [tensor]):
                value = program.run([tensor], {})[tensor]
                if value.size == 1 and abs((value / keep if divides else value * keep) - 1) < 1e-3:
                    yield tensor, divides
