"""An experiment's dense layers, with given weights, for inference."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.experiment.spec import Experiment
from interop.frontends.batches import in_order, reshape_rows
from interop.graph.graph import Graph, Layer, Node
from interop.graph.operation import Operation
from interop.ops.activation import ACTIVATIONS, Activation, Nonlinearity, leaky_relu
from interop.ops.dense import Dense
from interop.ops.primitives import Rounding, rounding_as
from interop.ops.weights import Weights

_ROUNDINGS: dict[str, Rounding] = {"linear": "exact", "relu": "exact", "leaky_relu": "arithmetic"}
_multiply = rounding_as("product", lambda x, kernel: [x @ kernel])
_add = rounding_as("arithmetic", lambda z, bias: [z + bias])


class DenseNetwork:
    name = "numpy"

    def __init__(self, experiment: Experiment, weights: Tensors) -> None:
        self.experiment, self.start = experiment, weights
        self.versions = {"numpy": np.__version__}
        self.input_names: Sequence[str] = ()
        self.tied: Collection[str] = ()

    def shaped(self, inputs: Arrays) -> Arrays:
        [x] = in_order("inputs", inputs, ["inputs"])
        return reshape_rows("inputs", x, (len(self.experiment.data.feature_names),))

    def graph(self, inputs: Arrays, weights: Tensors) -> Graph:
        x, nodes, operations = "inputs", list[Node](), list[Operation]()
        for name, layer in zip(self.experiment.layer_names, self.experiment.layers, strict=True):
            parts = ("kernel", "bias", "product", "sum", "output")
            kernel, bias, product, z, y = (f"{name}/{part}" for part in parts)
            activation = Activation(layer.activation)
            rounding = _ROUNDINGS.get(layer.activation, "near one")
            nodes += [
                Node((x, kernel), (product,), _multiply, name),
                Node((product, bias), (z,), _add, name),
                Node((z,), (y,), rounding_as(rounding, partial(_activated, activation)), name),
            ]
            operations += [
                Weights(name, (kernel,), (bias,)),
                Dense(name, x, product, kernel),
                Nonlinearity(name, z, y, activation),
            ]
            x = y
        ends = (node for node in nodes if node.compute is not _multiply)
        layers = [Layer(node.outputs[0], node.layer, "Dense") for node in ends]
        given = self.start | weights | {"inputs": named(inputs)[""]}
        return Graph(nodes, given, {"": "inputs"}, {"": x}, layers, operations)

    def plain_outputs(self, inputs: Arrays, weights: Tensors) -> None:
        """An experiment is no program of the user's."""


def _activated(activation: Activation, z: Array) -> list[Array]:
    if activation.name == "leaky_relu":
        return [leaky_relu(activation.slope, z)]
    return [ACTIVATIONS[activation.name](z)]
