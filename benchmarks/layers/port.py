"""Ports a Keras model to PyTorch as a person would: channels first, under names of its own.

It shares no code with the check. A layer may be given one fault, by its key in `planted`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.layers import port_images, port_sequences
from benchmarks.models.framework import keras

_ACTIVATIONS: dict[str, Any] = {
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky": lambda x: F.leaky_relu(x, 0.05),
    "elu": F.elu,
    "gelu": F.gelu,
    "tanh form": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "softmax": lambda x: F.softmax(x, -1),
    "linear": lambda x: x,
}


class Seen(NamedTuple):
    layer: Any
    values: Tensor
    final: bool
    """False for a convolution's or dense layer's output before its activation."""


class Port(torch.nn.Module):
    def __init__(self, model: Any, faults: dict[Any, str] | None = None) -> None:
        super().__init__()
        self.faults, self._model = faults or {}, [model]
        self.seen: list[Seen] = []
        self.mask: Tensor | None = None
        self._flattened: tuple[int, ...] = ()

    def forward(self, *inputs: Tensor) -> Any:
        self.seen = []
        outputs = self._graph(self._model[0], inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def weight(self, layer: Any, variable: Any) -> Any:
        if variable is None:
            return None
        values, fault = torch.from_numpy(variable.numpy()), self.faults.get(layer)
        if fault == "no bias" and variable.name in ("bias", "beta"):
            return torch.zeros_like(values)
        if fault == "int8" and values.ndim > 1:
            step = values.abs().max() / 127
            return (values / step).round() * step
        return values.half().float() if fault == "float16" else values

    def note(self, layer: Any, values: Tensor, final: bool = True) -> Tensor:
        self.seen.append(Seen(layer, values, final))
        return values

    def activate(self, layer: Any, z: Tensor, name: str) -> Tensor:
        fault = self.faults.get(layer)
        if name == "softmax" and fault == "axis":
            return self.note(layer, F.softmax(z, 0))
        name = fault if fault in _ACTIVATIONS else name
        return self.note(layer, _ACTIVATIONS[name](z))

    def activated(self, layer: Any, z: Tensor) -> Tensor:
        name = layer.activation.__name__
        return self.activate(layer, z if name == "linear" else self.note(layer, z, False), name)

    def dense(self, layer: Any, x: Tensor) -> Tensor:
        kernel, fault = self.weight(layer, layer.kernel), self.faults.get(layer)
        kernel = kernel.T if fault == "transposed" else kernel
        if self._flattened and fault != "flatten":
            kernel = kernel.reshape(*self._flattened, -1).movedim(-2, 0).reshape(kernel.shape)
        self._flattened = ()
        return self.activated(layer, F.linear(x, kernel.T, self.weight(layer, layer.bias)))

    def layer_norm(self, layer: Any, x: Tensor) -> Tensor:
        gamma, beta = self.weight(layer, layer.gamma), self.weight(layer, layer.beta)
        fault = self.faults.get(layer)
        epsilon = 1e-5 if fault == "epsilon" else layer.epsilon
        if fault not in ("unbiased", "axis"):
            return self.note(layer, F.layer_norm(x, [int(x.shape[-1])], gamma, beta, epsilon))
        axis = -2 if fault == "axis" else -1
        variance = x.var(axis, unbiased=fault == "unbiased", keepdim=True)
        z = (x - x.mean(axis, keepdim=True)) / (variance + epsilon).sqrt()
        return self.note(layer, z * gamma + beta)

    def dropout(self, layer: Any, x: Tensor) -> Tensor:
        if self.faults.get(layer) == "drops":
            draws = np.random.default_rng(0).random(tuple(map(int, x.shape)))
            return self.note(layer, x * torch.from_numpy(draws > layer.rate) / (1 - layer.rate))
        return self.note(layer, x * (1 - layer.rate) if self.faults.get(layer) == "scales" else x)

    def _graph(self, model: Any, inputs: Any) -> list[Tensor]:
        fed = list(zip(model.inputs, inputs, strict=True))
        values = {id(tensor): x for tensor, x in fed}
        masks = {id(tensor): x != 0 for tensor, x in fed if "int" in tensor.dtype}
        for node in _calls(model):
            absent = dict.fromkeys(map(id, node.input_tensors))
            args, options = node.arguments.fill_in(absent | values)
            self.mask = masks.get(id(node.input_tensors[0]))
            outputs = self._layer(node.operation, *args, state=options.get("initial_state"))
            for tensor, output in zip(node.outputs, keras.tree.flatten(outputs), strict=True):
                values[id(tensor)] = output
                if self.mask is not None and output.ndim == 3:
                    masks[id(tensor)] = self.mask
        return [values[id(tensor)] for tensor in model.outputs]

    def _layer(self, layer: Any, x: Any, *others: Any, state: Any) -> Any:
        kind = type(layer).__name__
        if isinstance(layer, keras.Model):
            return self._graph(layer, [x])
        if kind in port_images.LAYERS:
            return port_images.LAYERS[kind](self, layer, x)
        if kind in port_sequences.LAYERS:
            return port_sequences.LAYERS[kind](self, layer, x, state)
        match kind:
            case "Dense":
                return self.dense(layer, x)
            case "LayerNormalization":
                return self.layer_norm(layer, x)
            case "Dropout":
                return self.dropout(layer, x)
            case "Activation" | "ReLU" | "Softmax":
                return self.activate(layer, x, activation_of(layer))
            case "Flatten":
                self._flattened = tuple(map(int, (*x.shape[2:], x.shape[1])))
                return self.note(layer, x.flatten(1))
            case "Concatenate":
                return self.note(layer, torch.cat(x[::-1] if layer in self.faults else x, 1))
            case "Add":
                return self.note(layer, x[0] + x[1])
            case "Rescaling":
                return self.note(layer, x * layer.scale + layer.offset)
            case "Channels":
                return self.note(layer, x[:, layer.part])
            case "Lambda":
                return self.note(layer, (((x[0] - x[1]) ** 2).sum(1, keepdim=True) + 1e-6).sqrt())
            case "ReconstructionLoss":
                return others[0]
        raise ValueError(f"there is no port of {kind}")


def activation_of(layer: Any) -> str:
    if isinstance(layer, keras.layers.ReLU):
        return "relu6" if layer.max_value else "relu"
    if isinstance(layer, keras.layers.Softmax):
        return "softmax"
    return getattr(getattr(layer, "activation", None), "__name__", "linear")


def _calls(model: Any) -> Iterator[Any]:
    """Each call of a layer, after those that it needs. Masks are left to the port."""
    by_depth = getattr(model, "_functional", model)._nodes_by_depth
    for depth in sorted(by_depth, reverse=True):
        nodes = (node for node in by_depth[depth] if isinstance(node.operation, keras.Layer))
        yield from (node for node in nodes if not node.is_input)


def channels_first(inputs: Any) -> list[Tensor]:
    tensors = (torch.from_numpy(array) for array in keras.tree.flatten(inputs))
    return [x.movedim(-1, 1).contiguous() if x.ndim > 3 else x for x in tensors]
