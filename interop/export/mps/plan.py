"""Follows a model's graph from input to output, and finds the MPS layer for each part of it.

Frameworks spell a bias, a batch normalization or an activation in many ways. So each such part is
fed a probe, and known by what it gives back.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.export.mps.simulation import NEURONS, Entry
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph
from interop.graph.operation import Unary
from interop.ops.convolution import Convolution
from interop.ops.dense import Dense
from interop.ops.padding import Padding
from interop.ops.pooling import Pooling
from interop.ops.spelled_out import all_operations
from interop.ops.windows import Window, same_pads

OPERATORS = {"relu": "Relu", "leaky_relu": "LeakyRelu", "elu": "Elu", "tanh": "Tanh"}
OPERATORS |= {name: name.title() for name in ("sigmoid", "softplus", "softsign", "softmax")}
"""The activations that ONNX has too."""


class UnsupportedError(InputError):
    """Names the layer that MPS cannot take."""


@dataclass(eq=False)
class MpsLayer:
    entry: Entry
    """What the manifest says of it, apart from its files."""
    weights: Array | None
    """[output][height][width][input]"""
    bias: Array


class Plan:
    """`places` says where in the current MPS image each element of a row of the model's lies."""

    @np.errstate(all="ignore")
    def __init__(self, graph: Graph) -> None:
        if len(graph.inputs) != 1 or len(graph.outputs) != 1:
            counts = f"{len(graph.inputs)} input(s) and {len(graph.outputs)} output(s)"
            raise UnsupportedError(f"the model has {counts}")
        [tensor], [output] = graph.inputs.values(), graph.outputs.values()
        self.layers: list[MpsLayer] = []
        self._evaluator, self._name = Evaluator(graph), "input"
        x = graph.given[tensor]
        self._require(x.dtype.kind == "f", "holds integers, and an MPS image cannot")
        self._rows = len(x)
        self._new_image(x.shape[1:], graph.channel_axis(x.ndim) - 1)
        self.input_places, cuts = self.places, _cuts(graph, tensor)
        operations = all_operations(self._evaluator, graph.nodes)
        unary = (part for part in reversed(operations) if isinstance(part, Unary))
        parts = {part.x: part for part in unary if part.output != part.x}
        self._refuse_branches(graph, cuts)
        while tensor != output:
            part = parts.get(tensor)
            if part is None or part.output not in cuts:
                part = Unary("", tensor, cuts[tensor])
            self._name = graph.nodes[graph.producers[part.output]].layer or self._name
            padding = None
            if isinstance(part, Padding) and isinstance(parts.get(part.output), Window):
                padding, part = part, parts[part.output]
                self._name = part.layer
            if isinstance(part, Convolution | Pooling):
                self._window(part, padding)
            elif isinstance(part, Dense):
                self._dense(part)
            else:
                self._by_probe(part)
            tensor = part.output
        self._require(bool(self.layers), "is not one that MPS has")
        self._in_order(graph.channel_axis(self.places.ndim + 1) - 1)

    def _require(self, holds: bool | np.bool_, reason: str) -> None:
        if not holds:
            raise UnsupportedError(f"layer {self._name!r} {reason}")

    def _refuse_branches(self, graph: Graph, cuts: dict[str, str]) -> None:
        for operation in graph.operations:
            if isinstance(operation, Window) and operation.output in graph.varying - cuts.keys():
                places = (graph.producers.get(cut, -1) for cut in cuts)
                join = next(place for place in places if place > graph.producers[operation.output])
                self._name = graph.nodes[join].layer
                self._require(False, "joins two branches, and MPS files hold one chain")

    def _new_image(self, shape: tuple[int, ...], channels: int) -> None:
        self._require(0 < len(shape) < 4, f"has rows of shape {shape}, which are no image")
        last = (*shape[:channels], *shape[channels:][1:], shape[channels])
        self._image = (1, 1, *last)[-3:]
        self.places = np.moveaxis(np.arange(prod(shape)).reshape(last), -1, channels)

    def _in_order(self, channels: int) -> None:
        found = np.moveaxis(self.places, channels, -1).ravel()
        self._require((found == np.arange(found.size)).all(), "needs its image reordered")

    def _through(self, x: str, output: str, image: Array | float) -> Array:
        rows = np.broadcast_to(image, (self._rows, *self._image)).reshape(self._rows, -1)
        return self._evaluator.fork(pins={x: lambda: rows[:, self.places]}).value(output)

    def _add(self, kind: str, zero: Array, channels: int, weights: Array | None = None) -> Entry:
        """`zero` is what the layer makes of a blank image. Its window is the whole of one."""
        source = self._image
        self._new_image(zero.shape[1:], channels)
        size = source[:2] if weights is None else weights.shape[1:3]
        entry = {
            "name": self._name,
            "endsAt": self._name,
            "kind": kind,
            "inputs": prod(source) if kind == "fullyConnected" else source[2],
            "outputs": self._image[2],
            "activations": [],
            "folded": [],
            "source": source,
            "destination": self._image,
            "descriptor": {
                **{"kernelHeight": size[0], "kernelWidth": size[1]},
                **{"inputFeatureChannels": source[2], "outputFeatureChannels": self._image[2]},
                **{"strideInPixelsY": 1, "strideInPixelsX": 1},
            },
            "offset": {"x": 0, "y": 0, "z": 0},
            "edgeMode": "zero",
        }
        if kind.endswith("Pooling"):
            entry["offset"] = {"x": size[1] // 2, "y": size[0] // 2, "z": 0}
        bias = np.moveaxis(zero[0], channels, -1).reshape(-1, self._image[2])[0]
        self.layers.append(MpsLayer(entry, weights, bias))
        return entry

    def _dense(self, part: Dense) -> None:
        kernel = self._evaluator.value(part.kernel)
        kernel = kernel if part.outputs_first else kernel.T
        zero = self._through(part.x, part.output, 0.0)
        if self.places.ndim > 1:  # It is applied at each pixel.
            self._in_order(-1)
            self._add("convolution", zero, -1, kernel[:, None, None, :])
            return
        if not self.layers and (np.diff(self.places) == 1).all():
            self._image = (1, 1, len(self.places))
        weights = kernel[:, np.argsort(self.places)].reshape(-1, *self._image)
        self._add("fullyConnected", zero, -1, weights)

    def _window(self, part: Convolution | Pooling, padding: Padding | None) -> None:
        channels, rank, weights = 0 if part.channels_first else -1, len(part.strides), None
        self._in_order(channels)
        image = np.array(self._image[:2])
        found = (1, *np.moveaxis(self.places, channels, -1).shape)[-3:]
        self._require(rank < 3 and found == self._image, "needs its image in another shape")
        if isinstance(part, Pooling):
            size, kind = (1, *part.size)[-2:], f"{part.form.split()[0]}Pooling"
        else:
            kernel = self._evaluator.value(part.kernel).transpose(part.kernel_axes)
            size = (1, *kernel.shape[:-2])[-2:]
            shared = 1 if part.form == "depthwise" else kernel.shape[-2]
            weights = np.moveaxis(kernel.reshape(*size, shared, -1), -1, 0)
            kind = "convolution" if shared == self._image[2] else "depthwise"
            plain = kind == "convolution" or (shared, len(weights)) == (1, self._image[2])
            self._require(plain, "has groups, or a depth multiplier")
            self._require(part.form != "transposed", "is a transposed convolution")
            self._require(max(part.dilations) == 1, "is dilated")
        extra = np.zeros((rank + 2, 2), int) if padding is None else np.array(padding.pads)
        spatial = extra[2:] if part.channels_first else extra[1:-1]
        self._require(spatial.sum() == extra.sum(), "follows a padding of its channels")
        strides, added = np.array((1, *part.strides)[-2:]), np.array([(0, 0), *spatial][-2:])
        if part.pads == "same":
            own = np.array(same_pads(image + added.sum(1), size, strides.tolist()))
        else:
            own = np.array([(0, 0), *part.pads][-2:])
        clamps = isinstance(part, Pooling) and part.form != "average with padding"
        self._require(not (clamps and own.any() and added.any()), "is padded in two ways")
        zero = self._through((padding or part).x, part.output, 0.0)
        entry = self._add(kind, zero, channels, weights)
        y, x = (np.array(size) // 2 - own[:, 0] - added[:, 0]).tolist()
        entry["offset"] = {"x": x, "y": y, "z": 0}
        entry["edgeMode"] = "clamp" if clamps and not added.any() else "zero"
        for letter, side, n, stride in zip("YX", ("Height", "Width"), size, strides, strict=True):
            entry["descriptor"] |= {f"kernel{side}": n, f"strideInPixels{letter}": int(stride)}

    def _by_probe(self, part: Unary) -> None:
        count = self._rows * prod(self._image)
        x = np.random.default_rng(0).permutation(np.sinh(np.linspace(-7, 7.1, count)))
        x = x.reshape(self._rows, *self._image)
        y, rows = self._through(part.x, part.output, x), x.reshape(self._rows, -1)
        self._require(y.shape[:1] == x.shape[:1], "is not one that MPS has")
        if y.size == x.size and np.isclose(y.sum(), x.sum()):
            order = np.argsort(rows[0])
            places = order[np.searchsorted(rows[0], y[0], sorter=order).clip(0, len(order) - 1)]
            if np.array_equal(rows[:, places], y) and np.unique(places).size == places.size:
                self.places = places
                return
        for kind, pooled in (("averagePooling", x.mean((1, 2))), ("maxPooling", x.max((1, 2)))):
            if x.size > y.size == pooled.size and _same(y.reshape(pooled.shape), pooled):
                self._add(kind, 0 * y, int(np.argmax(y.shape[1:])))
                return
        self._require(y.shape[1:] == self.places.shape, "is not one that MPS has")

        def as_image(values: Array) -> Array:
            return values.reshape(rows.shape)[:, np.argsort(self.places.ravel())].reshape(x.shape)

        y = as_image(y)
        shift = as_image(self._through(part.x, part.output, 0.0))[0, 0, 0]
        step = 1 + np.abs(shift).max()
        scale = (as_image(self._through(part.x, part.output, step))[0, 0, 0] - shift) / step
        if _same(y, x * scale + shift):
            self._scale_and_shift(scale, shift)
        else:
            self._activate(x, y)
        self.layers[-1].entry["endsAt"] = self._name

    def _scale_and_shift(self, scale: Array, shift: Array) -> None:
        last = self.layers[-1] if self.layers else None
        if last is None or last.weights is None or last.entry["activations"]:
            places, blank = self.places, np.zeros((1, *self._image))
            self._add("depthwise", blank + shift, -1, scale.reshape(-1, 1, 1, 1))
            self.places = places
            return
        if not _same(scale, 1):
            last.bias = last.bias * scale
            last.weights = last.weights * scale.reshape(-1, 1, 1, 1)
            last.entry["folded"].append(self._name)
        last.bias = last.bias + shift

    def _activate(self, x: Array, y: Array) -> None:
        lowest = x.argmin()
        slope, floor, cap = (
            float(str(np.float32(constant))) + 0.0
            for constant in (y.flat[lowest] / x.flat[lowest], -y.flat[lowest], y.max())
        )
        settings = {"leaky_relu": (slope, 0.0), "capped_relu": (slope, cap), "elu": (floor, 0.0)}
        settings |= {"tanh": (1.0, 1.0), "softplus": (1.0, 1.0)}
        for name, (neuron, formula) in NEURONS.items():
            a, b = settings.get(name, (0.0, 0.0))
            if _same(formula(x, a, b), y):
                if not self.layers:
                    self._scale_and_shift(np.ones(x.shape[-1]), np.zeros(x.shape[-1]))
                found = {"name": name, "neuron": neuron, "a": a, "b": b}
                self.layers[-1].entry["activations"].append(found)
                return
        self._require(False, "is not one that MPS has")


def _same(a: Array, b: Array | float) -> bool:
    return np.allclose(a, b, rtol=3e-7, atol=1e-9)


def _cuts(graph: Graph, start: str) -> dict[str, str]:
    """For each tensor that everything flows through, the next such one."""
    [output] = graph.outputs.values()
    last_use = {tensor: place for place, node in enumerate(graph.nodes) for tensor in node.inputs}
    last_use[output] = len(graph.nodes)
    live, found = {start}, [start]
    for place, node in enumerate(graph.nodes):
        live = {tensor for tensor in (*live, *node.outputs) if last_use.get(tensor, 0) > place}
        live &= graph.varying
        if len(live) == 1 and found[-1] not in live:
            found += live
    return dict(zip(found, [*found[1:], output], strict=True))
