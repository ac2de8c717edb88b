"""Gives each place where a derivative switches a tensor of its own, which can be read and fed.

Kinks inside loops get none. Noise crosses them by itself, and so widens the bound.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.frontends.tensorflow.function import Function, Node, is_added, node_of, outputs
from interop.frontends.tensorflow.operators import jumps
from interop.frontends.tensorflow.pool_ties import to_first_largest
from interop.frontends.tensorflow.retype import DOUBLE, SINGLE
from interop.numerics.kinks import Kink, along
from interop.ops.windows import Geometry, same_pads

_THRESHOLDS = {
    "ReluGrad": (0.0,),
    "Relu6Grad": (0.0, 6.0),
    "LeakyReluGrad": (0.0,),
    "SeluGrad": (0.0,),
}
_COMPARISONS = ("Greater", "GreaterEqual", "Less", "LessEqual")


class Kinks:
    def __init__(self, function: Function, weights: Iterable[str]) -> None:
        self.by_node: dict[str, str] = {}
        """The tensor that decides, by the node that it decides for."""
        self.kinks: dict[str, Kink] = {}
        self.outputs: dict[str, str] = {}
        """For a ReLU's kink, the ReLU's output. If that is fed, it shows the side taken."""
        self._function = function
        self._varying = function.downstream(weights)
        self.jumps = any(jumps(node) for node in function.nodes.values() if _in_forward(node))
        """Whether a rounding can move a value of the forward pass by a whole step."""
        for node in list(function.nodes.values()):
            if node.name in self._varying and not is_added(node.name):
                self._expose(node)

    def _expose(self, node: Node) -> None:
        function = self._function
        if "T" not in node.attr or (dtype := node.attr["T"].type) not in (SINGLE, DOUBLE):
            return

        def decided_by(op: str, *inputs: str, kink: Kink) -> str:
            self.by_node[node.name] = tensor = function.add(op, *inputs, T=dtype)
            self.kinks[tensor] = kink
            return tensor

        at_zero = Kink((0.0,), jumps=_in_forward(node))
        if node.op in _THRESHOLDS:
            z, forward = node.input[1], function.producer(node.input[1])
            kink = Kink(_THRESHOLDS[node.op])
            if node.op.startswith("Relu"):  # Its output does not show how far below zero it was.
                if forward and forward.op + "Grad" == node.op:
                    node.input[1] = decided_by("Identity", forward.input[0], kink=kink)
                    self.outputs[node.input[1]] = z
            else:
                node.input[1] = decided_by("Identity", z, kink=kink)
            if node.op == "SeluGrad":  # Its slope follows z below zero, and must keep z's noise.
                signs = (function.add("Sign", own, T=dtype) for own in (z, node.input[1]))
                is_alike = function.add("Equal", *signs, T=dtype)
                node.input[1] = function.add("SelectV2", is_alike, z, node.input[1], T=dtype)
        elif node.op == "Sign":
            node.input[0] = decided_by("Identity", node.input[0], kink=at_zero)
        elif node.op in _COMPARISONS:
            node.input[0] = decided_by("Sub", *node.input[:2], kink=at_zero)
            node.input[1] = function.constant(0, float if dtype == DOUBLE else np.float32)
        elif node.op in ("MaxPoolGrad", "MaxPool3DGrad"):
            sizes, strides = tuple(node.attr["ksize"].list.i), tuple(node.attr["strides"].list.i)
            rivals = partial(_windows, sizes, strides, node.attr["padding"].s == b"SAME")
            # In place of the node itself, if that had to stay in float32.
            cast = function.producer(node.input[0])
            is_cast = cast and is_added(cast.name) and dtype == SINGLE
            reader: Node = cast if is_cast else node
            dtype = function.dtype(reader.input[0])
            reader.input[0] = decided_by("Identity", reader.input[0], kink=Kink(rivals=rivals))
            if node.op == "MaxPool3DGrad":
                self._expose_pool_ties(node, reader.input[0])
        elif node.op == "Equal":
            self._expose_maximum(node, dtype)

    def _expose_pool_ties(self, node: Node, x: str) -> None:
        """A zero of its own is a tie like a ReLU's. Below it, the first largest alone is taken."""
        function, dtype = self._function, self._function.dtype(x)
        zero = function.constant([0], float if dtype == DOUBLE else np.float32)
        self.by_node[f"{node.name} ties"] = side = function.add("Identity", zero, T=dtype)
        self.kinks[side] = Kink((0.0,))
        narrowed = function.producer(node.input[2])
        if dtype == DOUBLE and narrowed is not None:
            readers = list(function.nodes.values())
            (cast,) = function.consumers()[node.name]
            (shared,) = outputs(cast)
            first = to_first_largest(function, node, x, narrowed.input[0])
            below = function.add("Less", side, zero, T=DOUBLE)
            either = function.add("SelectV2", below, first, shared, T=DOUBLE)
            function.reroute({shared: either}, readers)

    def _expose_maximum(self, node: Node, dtype: int) -> None:
        """The gradient of a maximum over axes goes to the elements that equal it."""
        function, x = self._function, node.input[1]
        forward = function.producer(node.input[0])
        if forward and forward.op == "Reshape":
            forward = function.producer(forward.input[0])
        if not forward or forward.op not in ("Max", "Min") or forward.input[0] != x:
            return
        axes = function.constant_value(forward.input[1])
        if axes is None:
            return
        x = function.add("Neg" if forward.op == "Min" else "Identity", x, T=dtype)
        self.by_node[node.name] = x
        self.kinks[x] = Kink(rivals=partial(along, np.ravel(axes).tolist()))
        index_type = function.nodes[node_of(forward.input[1])].attr["dtype"].type
        largest = function.add("Max", x, forward.input[1], T=dtype, Tidx=index_type, keep_dims=True)
        node.input[0], node.input[1] = largest, x


def _in_forward(node: Node) -> bool:
    return "gradient_tape/" not in node.name


def _windows(sizes: tuple[int, ...], strides: tuple[int, ...], same: bool, index: Array) -> Array:
    pads = same_pads(index.shape, sizes, strides) if same else ()
    window = Geometry(sizes, strides, (1,) * len(sizes), pads)
    taps = window.taps(index[np.newaxis, np.newaxis], constant_values=-1)
    return np.stack(taps, -1).reshape(-1, len(taps))
