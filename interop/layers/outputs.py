"""Pairs a port's outputs with the model's, and finds those that it lacks."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.base.remarks import Unchecked
from interop.base.verdict import Cause
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, needed
from interop.layers.records import Record, layouts, options
from interop.text.names import by_name, called, listed, quoted, some_of

_SIDE_OUTPUT = re.compile(
    r"((encoder|decoder|cross|global|image|vision|text)_)?(hidden_states|attentions)"
    r"|encoder_last_hidden_state|pooler_output|(text|vision|audio)_model_output"
    r"|past_key_values|present|cache_params|mems"
)
"""Hugging Face's names for them, in its models and in the ONNX files that it exports."""
_RELATED = 0.7
"""Values in a wrong layout are farther apart than this, as a share of their size."""


@dataclass(frozen=True, eq=False)
class PairedOutputs:
    values: Tensors
    """The port's outputs, under the model's names."""
    missing: dict[str, Cause]
    """By the names of the model's outputs that the port should give, and does not."""
    not_checked: list[Unchecked]


def pair_outputs(graph: Graph, recorded: Arrays, chosen: Sequence[str] | None) -> PairedOutputs:
    """`chosen` names the outputs that the port is meant to give. No others are then compared."""
    port, evaluator = named(recorded), Evaluator(graph)
    required = required_outputs(graph, chosen)
    pairs = _pairs(evaluator, port, required)
    extra = {name: values for name, values in port.items() if name not in pairs.values()}
    values, missing, left_out = {}, {}, []
    for name, tensor in graph.outputs.items():
        if name in pairs and (name in required or not chosen):
            values[name] = port[pairs[name]]
        elif name in required:
            missing[name] = _missing(name, evaluator.value(tensor), extra)
        else:
            left_out.append(name)
    not_checked = []
    if extra:
        not_checked.append(Unchecked("extra-outputs", names=list(extra)))
    if left_out and chosen:
        not_checked.append(Unchecked("other-outputs", names=left_out))
    elif left_out:
        not_checked.append(Unchecked("side-outputs", names=left_out))
    return PairedOutputs(values, missing, not_checked)


def only_for(graph: Graph, names: Collection[str]) -> Graph:
    """The part of the graph that these outputs need."""
    if len(names) == len(graph.outputs):
        return graph
    outputs = {name: tensor for name, tensor in graph.outputs.items() if name in names}
    graph = replace(graph, nodes=needed(graph.nodes, list(outputs.values())), outputs=outputs)
    layers = [layer for layer in graph.layers if layer.tensor in graph.producers]
    return replace(graph, layers=layers)


def distance(recorded: Array, expected: Array) -> float:
    """In the nearest layout, as a share of the expected values. Their sizes must be equal."""
    if not expected.size:
        return 0.0
    record = Record("", recorded.shape, 0, {"": recorded})
    return options(record, expected)[0].distance


def in_layout_of(expected: Array, recorded: Array) -> Array:
    """Their sizes must be equal. Where the shape leaves the layout open, the values decide."""
    if recorded.shape == expected.shape or not expected.size:
        return recorded.reshape(expected.shape)
    record = Record("", recorded.shape, 0, {"": recorded}, is_output=True)
    nearest = options(record, expected.astype(float))[0]
    is_shown = nearest.distance < _RELATED
    layout = nearest.layout if is_shown else layouts(recorded.shape, expected.shape)[0]
    return layout.convert(recorded, expected.shape)


def required_outputs(graph: Graph, chosen: Sequence[str] | None) -> list[str]:
    """Those that the port is meant to give."""
    names = list(graph.outputs)
    if chosen is None:
        main = [name for name in names if not any(map(_SIDE_OUTPUT.fullmatch, name.split(".")))]
        return main or names
    if graph.lone_name and set(chosen) == {graph.lone_name}:
        return names
    required = set()
    for choice in chosen:
        found = [name for name in names if name == choice or name.startswith(f"{choice}.")]
        if not found and choice.isdecimal():
            found = names[int(choice) : int(choice) + 1]
        if not found:
            known = listed(name or graph.lone_name for name in names)
            if names == [""] and not graph.lone_name:
                known = "one only, without a name"
            raise InputError(f"the model has no output {quoted(choice)}; it has {known}")
        required.update(found)
    return [name for name in names if name in required]


def _pairs(evaluator: Evaluator, port: Tensors, required: list[str]) -> dict[str, str]:
    """The port's name for each of the model's outputs that it gives: by name, else in order."""
    outputs = evaluator.graph.outputs
    pairs = by_name([name for name in port if not name.isdigit()], outputs)

    def unpaired(names: Collection[str]) -> tuple[list[str], list[str]]:
        free = [name for name in port if name not in pairs.values()]
        return [name for name in names if name not in pairs], free

    wanted, free = unpaired(required)
    if free and len(free) != len(wanted):
        others, _ = unpaired(outputs)
        expected = {name: evaluator.value(outputs[name]) for name in others}
        pairs |= _by_value(expected, {name: port[name] for name in free})
        wanted, free = unpaired(required)
    if len(free) == len(wanted):
        pairs |= zip(wanted, free, strict=True)
    return pairs


def _by_value(expected: Tensors, port: Tensors) -> dict[str, str]:
    """Values only tell which outputs the two sides share. Those of one size then pair in order,
    so that two which the port has swapped do not pass."""
    pairs: dict[str, str] = {}
    for size in dict.fromkeys(values.size for values in port.values()):
        ours = [name for name, values in expected.items() if values.size == size]
        theirs = [name for name, values in port.items() if values.size == size]
        gaps = {
            (one, other): distance(port[other], expected[one]) for one in ours for other in theirs
        }
        nearest: dict[str, str] = {}
        for one, other in sorted(gaps, key=gaps.__getitem__):
            if one not in nearest and other not in nearest.values():
                nearest[one] = other
        ours = [name for name in ours if name in nearest]
        theirs = [name for name in theirs if name in nearest.values()]
        pairs.update(zip(ours, theirs, strict=True))
    return pairs


def _missing(name: str, expected: Array, extra: Tensors) -> Cause:
    summary = f"the port lacks the model's {called(name)}, of shape {expected.shape}"
    if extra:
        shapes = (f"{called(other)} of shape {values.shape}" for other, values in extra.items())
        summary += f", and gives {some_of(shapes, 4)} instead"
    if name:
        summary += "; if it is meant to give only some, name those with --outputs"
    return Cause("output-missing", summary)
