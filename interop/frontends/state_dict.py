"""A Keras model's weights as the same model in PyTorch holds them."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.keras_file import named_weights
from interop.matching import layouts
from interop.matching.names import layer_and_role
from interop.matching.slots import Slot, Way
from interop.system.keras_versions import is_keras_2
from interop.system.quiet_tensorflow import import_tensorflow

_STYLE = layouts.Style(layouts.OUTPUTS_FIRST, gru_biases=True, summed_biases=True, projections=True)
_LEAVES = {
    "kernel": "weight",
    "depthwise_kernel": "weight",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}
_RECURRENT = {
    "kernel": "weight_ih",
    "recurrent_kernel": "weight_hh",
    "bias": "bias_ih",
    "bias_hh": "bias_hh",
}
_SEPARABLE = {"depthwise_kernel": "depthwise.weight", "pointwise_kernel": "pointwise.weight"}
_KEEP_ORDER = ("Dropout", "GaussianNoise", "Activation", "ReLU", "ELU", "Identity")
"""How the names end of the layers that may stand between a dense layer and its reshape."""
_REMEDY = "use --outputs-first, and keep the channels last at that place in the port"


def state_dict(weights: Tensors, model: Any = None) -> Tensors:
    """`model` tells what names and shapes cannot: which kernels are depthwise, or meet an image."""
    known = layouts.Layouts({name: values.shape for name, values in weights.items()})
    if known.pytorch:
        return weights
    special, found = dict(_special_kernels(model)) if model is not None else {}, {}
    wrappers = dict(_bidirectional_names(model))
    for ways in known.ways(_STYLE).values():
        slots = next((way for way in ways if _is_wanted(way, special)), ways[0]).slots
        for slot in slots:
            name = _name(slot, slots, wrappers)
            if name in found:
                raise InputError(f"two weights would both be {name}; give the layers other names")
            found[name] = _values(slot, weights)
    return found


def _is_wanted(way: Way, special: dict[str, tuple[str, tuple[int, ...]]]) -> bool:
    kernel = way.slots[0].segments[0]
    return special.get(kernel.tensor) == (way.kind, kernel.reorder.view)


def _values(slot: Slot, weights: Tensors) -> Array:
    pieces = [
        segment.of_model(weights[segment.tensor][np.newaxis]).ravel() for segment in slot.segments
    ]
    values = np.concatenate(pieces).reshape(slot.shape)
    return np.zeros_like(values) if slot.summed and slot.name.endswith("bias_hh") else values


def _name(slot: Slot, layer: tuple[Slot, ...], wrappers: dict[str, str]) -> str:
    roles, role = (
        {layer_and_role(sibling.name)[1] for sibling in layer},
        layer_and_role(slot.name)[1],
    )
    *path, leaf = layer[0].name.split("/")[:-1] + slot.name.split("/")[-1:]
    if "recurrent_kernel" in roles and role in _RECURRENT:
        leaf = f"{_RECURRENT[role]}_l0"
        if path and path[-1].startswith(("forward_", "backward_")):
            direction = path.pop()
            if direction.startswith("backward_"):
                leaf += "_reverse"
            if (wrapper := wrappers.get(direction)) and path[-1:] != [wrapper]:
                path.append(wrapper)
    elif "in_proj_bias" in roles and "kernel" in roles:  # Keys or values of another width.
        path = path[:-1]
        leaf = f"{slot.name.split('/')[-2][0]}_proj_weight" if role == "kernel" else leaf
    elif "pointwise_kernel" in roles:
        leaf = _SEPARABLE.get(role, f"pointwise.{leaf}")
    elif role in ("bias", *_LEAVES):
        leaf = _LEAVES.get(role, role)
    return ".".join([*("out_proj" if part == "attention_output" else part for part in path), leaf])


def _layers(model: Any) -> list[Any]:
    return list(getattr(model, "_flatten_layers", list)())


def _bidirectional_names(model: Any) -> Iterator[tuple[str, str]]:
    """By each direction's name. Before 3.16, Keras leaves it out of a loaded model's paths."""
    for layer in _layers(model):
        if type(layer).__name__ == "Bidirectional":
            yield from (
                (direction.name, layer.name)
                for direction in (layer.forward_layer, layer.backward_layer)
            )


def _special_kernels(model: Any) -> Iterator[tuple[str, tuple[str, tuple[int, ...]]]]:
    """By kernel: the kind of way that it needs, and the shape that it is seen in there."""
    names = {id(variable): name for name, variable in named_weights(model).items()}
    layers = _layers(model)
    has_images = any("Conv" in type(layer).__name__ for layer in layers)
    for layer in layers:
        kind = type(layer).__name__
        if kind.startswith(("DepthwiseConv", "SeparableConv")):
            yield names[id(layer.weights[0])], (layouts.DEPTHWISE, tuple(layer.weights[0].shape))
        elif kind == "GRU" and not layer.reset_after:
            raise InputError(
                f"layer {layer.name!r} has reset_after=False, which PyTorch's GRU cannot compute"
            )
        elif kind in ("Flatten", "Reshape") and has_images and not layer._inbound_nodes:
            raise InputError(
                f"a subclassed model does not say which dense layer meets {layer.name!r}; {_REMEDY}"
            )
        elif kind == "Flatten" and (split := _places_and_channels(layer, "input")):
            # A nested model that ends in it hands its output on.
            ends = [
                layer,
                *(outer for outer in layers if layer in getattr(outer, "layers", ())[-1:]),
            ]
            for dense in (
                beside for end in ends for beside in _dense_beside(end, "_outbound_nodes")
            ):
                yield names[id(dense.kernel)], (layouts.FLATTENED, (*split, dense.units))
        elif kind == "Reshape" and (split := _places_and_channels(layer, "output")):
            for dense in _dense_beside(layer, "_inbound_nodes"):
                view = dense.kernel.shape[0], *split
                yield names[id(dense.kernel)], (layouts.UNFLATTENED, view)


def _places_and_channels(layer: Any, side: str) -> tuple[int, int] | None:
    """Of an image, or of a sequence that a convolution makes or takes. PyTorch has both
    channels first, and any other sequence as Keras does."""
    if not layer._inbound_nodes or getattr(layer, "data_format", "") == "channels_first":
        return None
    shape = _tensors(layer, side)[0].shape[1:]
    direction = "_inbound_nodes" if side == "input" else "_outbound_nodes"
    near = _beyond(layer, direction, (*_KEEP_ORDER, "Normalization"))
    is_image = len(shape) > 2 or any("1D" in type(neighbor).__name__ for neighbor in near)
    return (prod(shape[:-1]), shape[-1]) if is_image and len(shape) > 1 and all(shape) else None


def _dense_beside(layer: Any, direction: str) -> list[Any]:
    """A layer with weights in between would need reordering too, so it is refused."""
    near = _beyond(layer, direction, _KEEP_ORDER)
    for other in near:
        if type(other).__name__ != "Dense" and _meets_weights(other, direction):
            raise InputError(
                f"layer {other.name!r} stands between {layer.name!r} and its weights, so these "
                f"cannot be put in channels-first order; {_REMEDY}"
            )
    return [neighbor for neighbor in near if type(neighbor).__name__ == "Dense"]


def _meets_weights(layer: Any, direction: str) -> bool:
    """Whether the flat features reach any weights, from this layer on."""
    tensors = _tensors(layer, "output") if layer._inbound_nodes else []
    return any(len(tensor.shape) == 2 for tensor in tensors) and (
        bool(layer.weights)
        or any(_meets_weights(neighbor, direction) for neighbor in _next(layer, direction))
    )


def _tensors(layer: Any, side: str) -> list[Any]:
    """The inputs or outputs of its last call."""
    return import_tensorflow().nest.flatten(getattr(layer._inbound_nodes[-1], f"{side}_tensors"))


def _beyond(layer: Any, direction: str, passed: tuple[str, ...]) -> list[Any]:
    return [
        found
        for neighbor in _next(layer, direction)
        for found in (
            _beyond(neighbor, direction, passed)
            if type(neighbor).__name__.endswith(passed)
            else [neighbor]
        )
    ]


def _next(layer: Any, direction: str) -> list[Any]:
    nodes = getattr(layer, direction)
    if direction == "_inbound_nodes":
        nodes = [parent for node in nodes for parent in node.parent_nodes]
    return list(dict.fromkeys(node.layer if is_keras_2(node) else node.operation for node in nodes))
