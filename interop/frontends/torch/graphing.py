"""From a tape to a graph: the calls that the outputs need, and what causes can say of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interop.base.errors import InputError
from interop.frontends.torch.activations import recognized
from interop.frontends.torch.attention import Attention
from interop.frontends.torch.calls import Call, Taped
from interop.frontends.torch.descriptors import SOFTMAXES, describe
from interop.frontends.torch.tape import Tape
from interop.frontends.torch.tensors import mapped, to_array, to_tensor
from interop.graph import operations as op
from interop.graph.graph import Graph


def graph_of(
    tape: Tape, inputs: dict[str, str], outputs: dict[str, str], parameters: Iterable[str]
) -> Graph:
    if problem := next((tape.problems[it] for it in outputs.values() if it in tape.problems), None):
        raise InputError(problem)
    calls, wanted = list[Call](), set(outputs.values())
    for call in reversed(tape.calls):
        if not wanted.isdisjoint(call.outputs):
            wanted.update(call.inputs)
            calls.append(call)
    described = _Described(tape, calls[::-1], inputs.values(), parameters)
    operations = [_with_plain_names(it) for it in described.operations()]
    return Graph(
        [call.node() for call in described.calls()],
        {name: it for name, it in tape.given.items() if name in wanted or name in inputs.values()},
        _with_plain_names(inputs),
        _with_plain_names(outputs),
        [it._replace(tensor=str(it.tensor)) for it in tape.outputs if it.tensor in wanted],
        operations,
        channels_first=True,
        precision=tape.precision,
    )


class _Described:
    def __init__(
        self, tape: Tape, calls: list[Call], inputs: Iterable[str], parameters: Iterable[str]
    ) -> None:
        self._tape, self._calls, self._parameters = tape, calls, set(parameters)
        self._producers: dict[str, Call] = {it: call for call in calls for it in call.outputs}
        self._copies: dict[Call, list[Call]] = defaultdict(list)
        self._by_layer: dict[str, list[Call]] = defaultdict(list)
        self._varying, self._trained = set(inputs), set(self._parameters)
        for call in calls:
            self._by_layer[call.layer].append(call)
            for tensors in (self._varying, self._trained):
                if not tensors.isdisjoint(call.inputs):
                    tensors.update(call.outputs)
        self._attention = Attention(
            self._producers, self._trained, self._varying, self._number, self._set_apart
        )

    def calls(self) -> list[Call]:
        return [it for call in self._calls for it in (*self._copies[call], call)]

    def operations(self) -> Iterator[op.Operation]:
        gated, by_hand = set[Any](), set[str]()
        for call in self._calls:
            if call is self._by_layer[call.layer][0]:
                yield from self._weights(call.layer)
                if activation := self._hand_written_activation(call.layer):
                    by_hand.add(call.layer)
                    yield activation
            if call.name in SOFTMAXES:
                heads = getattr(self._tape.layers.modules.get(call.layer), "num_heads", None)
                yield from self._attention.before(call, heads if isinstance(heads, int) else None)
            elif call.name in ("matmul", "mm", "addmm") and len(call.args) > 1:
                x, kernel = call.args[-2:]
                if kernel in self._parameters and len(kernel.shape) == 2:
                    yield op.Dense(call.layer, x, call.output, kernel)
            elif call.name == "zeroed_padding":
                yield op.Mask(call.layer, self._set_apart(call, call.args[1]), 0, zeroes=True)
            elif call.name in ("mul", "div", "truediv"):
                yield from self._hand_written_normalization(call)
            for it in () if call.layer in by_hand else describe(call):
                if not isinstance(it, op.Gates):
                    yield it
                elif (it.layer.partition("#")[0], it.weights) not in gated:
                    gated.add((it.layer.partition("#")[0], it.weights))
                    yield it

    def _weights(self, layer: str) -> Iterator[op.Operation]:
        read = (it for call in self._by_layer[layer] for it in call.inputs)
        own = list(dict.fromkeys(it for it in read if it in self._parameters))
        biases = [it for it in own if "bias" in it.rpartition(".")[2] or it.endswith("beta")]
        if own:
            yield op.Weights(layer, tuple(it for it in own if it not in biases), tuple(biases))

    def _number(self, value: object) -> float | None:
        """A number, or the value of a tensor that is one whatever the weights and inputs."""
        if not isinstance(value, Taped):
            return float(value) if isinstance(value, int | float) else None
        if value in self._varying or value in self._trained or np.prod(value.shape) != 1:
            return None
        return float(self._computed(value, {}).item())

    def _computed(self, tensor: str, known: dict[str, Any]) -> Any:
        if tensor not in known and tensor in self._producers:
            node = self._producers[tensor].node()
            results = node.compute([self._computed(it, known) for it in node.inputs], None)
            known |= dict(zip(node.outputs, results, strict=True))
        return known[tensor] if tensor in known else self._tape.given[tensor]

    def _set_apart(self, call: Call, operand: Taped) -> Taped:
        own = Taped(f"{operand}>{call.output}", operand.shape, operand.dtype)
        copy = Call(torch.detach, (operand,), {}, call.layer, (own,), only_moves=True)
        self._copies[call].append(copy)
        call.args, call.kwargs, call.written = mapped(
            lambda it: own if isinstance(it, Taped) and it == operand else it,
            (call.args, call.kwargs, call.written),
        )
        return own

    def _hand_written_activation(self, layer: str) -> op.Nonlinearity | None:
        """A module that spells one out, as GPT-2's does for GELU."""
        calls, x = self._by_layer[layer], self._tape.first_inputs.get(layer)
        output = calls[-1].output
        if x is None or len(calls) < 2 or x.shape != output.shape or np.prod(x.shape) < 8:
            return None
        made = {x, *(it for call in calls for it in call.outputs)}
        others = {it for call in calls for it in call.inputs} - made
        if not x.dtype.is_floating_point or others & self._varying or others & self._trained:
            return None
        if all(call.only_moves for call in calls):
            return None

        def function(probe: Tensor) -> Tensor:
            return to_tensor(self._computed(output, {x: to_array(probe)})).double()

        activation = recognized(function, x.shape)
        return activation and op.Nonlinearity(layer, x, output, activation)

    def _hand_written_normalization(self, call: Call) -> Iterator[op.Operation]:
        """x / √(mean(x²) + ε), or (x − mean) / √(variance + ε), in the usual spellings."""
        root = "rsqrt" if call.name == "mul" else "sqrt"
        for x, other in (call.args, call.args[::-1]) if len(call.args) == 2 else ():
            added = self._through(other, root)
            total = self._producers.get(added or "")
            if not isinstance(x, Taped) or not total or total.name != "add" or len(total.args) != 2:
                continue
            spread, epsilon = self._producers.get(total.args[0]), self._number(total.args[1])
            if not (spread and epsilon and spread.name in ("mean", "var")):
                continue
            centred = self._producers.get(x)
            centres = bool(
                centred and centred.name == "sub" and self._through(centred.args[1], "mean")
            )
            source = centred.args[0] if centred and centres else x
            if found := self._confirmed(call, source, spread, epsilon, centres):
                yield found

    def _through(self, tensor: object, function: str) -> Taped | None:
        call = self._producers.get(tensor) if isinstance(tensor, Taped) else None
        return call.inputs[0] if call and call.name == function else None

    def _confirmed(
        self, call: Call, x: Any, spread: Call, epsilon: float, centres: bool
    ) -> op.Normalization | None:
        """It is one if it gives the same numbers, whatever lies between."""
        if not isinstance(x, Taped) or len(spread.output.shape) != len(x.shape):
            return None
        pending, seen = [call.output], {x}
        while pending:
            if (tensor := pending.pop()) not in seen and (
                tensor in self._varying or tensor in self._trained
            ):
                if tensor not in self._producers or len(seen) > 12:
                    return None
                seen.add(tensor)
                pending += self._producers[tensor].inputs
        axes = tuple(n for n, size in enumerate(spread.output.shape) if size < x.shape[n])
        probe = np.random.default_rng(0).normal(1, size=x.shape)
        centred = probe - centres * probe.mean(axes, keepdims=True)
        expected = centred / np.sqrt((centred**2).mean(axes, keepdims=True) + epsilon)
        if not axes or not np.allclose(self._computed(call.output, {x: probe}), expected, 1e-9):
            return None
        return op.Normalization(
            call.layer, x, call.output, axes, axes, epsilon, None, None, centres=centres
        )


def _with_plain_names(value: Any) -> Any:
    if isinstance(value, op.Operation):
        return replace(value, **_with_plain_names(vars(value)))
    return mapped(lambda it: str(it) if isinstance(it, Taped) else it, value)
