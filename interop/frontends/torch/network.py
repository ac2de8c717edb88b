"""A `torch.nn.Module` as the reference for inference."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interop.base.arrays import Arrays, Tensors, named
from interop.base.errors import InputError
from interop.frontends.skeleton import Skeleton
from interop.frontends.torch.borrowing import borrowed, dense, named_weights, plain_module
from interop.frontends.torch.expansions import Expansions
from interop.frontends.torch.fast_path import following_fast_paths
from interop.frontends.torch.graphing import graph_of
from interop.frontends.torch.inputs import Inputs
from interop.frontends.torch.layers import Layers
from interop.frontends.torch.sharing import worth_sharing
from interop.frontends.torch.tape import Tape
from interop.frontends.torch.tensors import copied, to_array
from interop.frontends.users_code import users_code
from interop.graph.graph import Graph, OwnCall
from interop.runs.nested import leaves


class TorchNetwork:
    name = "pytorch"

    def __init__(self, module: nn.Module) -> None:
        self.module = plain_module(module)
        self.weights = named_weights(self.module)
        self.start: Tensors = {
            name: to_array(dense(name, tensor)) for name, tensor in self.weights.items()
        }
        self.versions = {"torch": str(torch.__version__)}
        self.inputs = Inputs(self.module)
        required = self.inputs.required
        self.input_names: Sequence[str] = required if len(required) > 1 else []
        self.input_order: Sequence[str] = self.inputs.order
        saved = Counter(map(id, self.module.state_dict(keep_vars=True).values()))
        self.tied: Collection[str] = {
            name for name, weight in self.weights.items() if saved[id(weight)] > 1
        }
        self._repeats = False
        self._plain: tuple[Arrays, Tensors, Tensors] | None = None
        """The inputs, weights and outputs of the plain call that tested that."""

    def shaped(self, inputs: Arrays) -> Arrays:
        return self.inputs.shaped(self.outputs, inputs)[0]

    def outputs(self, inputs: Arrays) -> Any:
        """As the module itself computes them."""
        with self._borrowed({}):
            return self._call(inputs)

    def plain_outputs(self, inputs: Arrays, weights: Tensors) -> Tensors:
        made, self._plain = self._plain, None
        if made and made[0] is inputs and made[1] is weights:
            return made[2]
        with self._borrowed(weights):
            return _arrays_in(self._call(inputs))

    @contextmanager
    def own_calls(self) -> Iterator[Callable[[Arrays], OwnCall]]:
        def call(inputs: Arrays) -> OwnCall:
            inputs = self._with_start_token(inputs)
            try:
                return self._own_call(inputs)  # To shape them costs a pass too.
            except InputError:
                return self._own_call(self.shaped(inputs))

        with self._borrowed({}):
            yield call

    def as_taken(self, inputs: Arrays) -> Any:
        return self.inputs.as_taken(inputs)

    def _borrowed(self, weights: Tensors) -> AbstractContextManager[None]:
        return borrowed(self.module, weights, training=False, shared=worth_sharing(self.start))

    def _own_call(self, inputs: Arrays) -> OwnCall:
        outputs = _arrays_in(result := self._call(inputs))
        names = set(outputs)
        skeleton = Skeleton(result, lambda path, _: path if path in names else None, copied)
        return OwnCall(inputs, outputs, skeleton)

    def _with_start_token(self, inputs: Arrays) -> Arrays:
        """Hugging Face's encoder-decoders need one, and no source gives it."""
        given, name = named(inputs), "decoder_input_ids"
        token = getattr(getattr(self.module, "config", None), "decoder_start_token_id", None)
        if token is None or name in given or not {name, *given} <= set(self.input_order):
            return inputs
        return given | {name: np.full((len(next(iter(given.values()))), 1), token)}

    def graph(self, inputs: Arrays, weights: Tensors) -> Graph:
        def run(tensors: dict[str, Tensor]) -> Any:
            with following_fast_paths(self.module):
                return self.inputs.call(self.module, tensors)

        with self._borrowed(weights):
            graph, taped = self.taped(inputs, weights, run, Expansions, follows_routes=True)
            if not self._repeats:
                plain = _arrays_in(self._call(inputs))
                if not are_same(taped, plain):
                    require_same(plain, _arrays_in(self._call(inputs)))
                self._plain = inputs, weights, plain
        self._repeats = True
        return graph

    def _call(self, inputs: Arrays) -> Any:
        with users_code():
            return self.inputs.call(self.module, self.inputs.tensors(inputs))

    def taped(
        self,
        inputs: Arrays,
        weights: Tensors,
        run: Callable[[dict[str, Tensor]], Any],
        expansions: Callable[[Layers], Expansions],
        *,
        follows_routes: bool = False,
    ) -> tuple[Graph, Tensors]:
        """The graph of what `run` does with the borrowed module, and what that gave."""
        tape, tensors = Tape(self.module), self.inputs.tensors(inputs)
        for name, tensor in named_weights(self.module).items():
            tape.give(tensor, name, weights.get(name, self.start[name]))
        names: dict[str, str] = {
            name: tape.give(tensor, f"input:{name}") for name, tensor in tensors.items()
        }
        with users_code():
            with tape.recording(follows_routes=follows_routes), expansions(tape.layers):
                result = run(tensors)
            outputs = _tensors_in(result)
            ends: dict[str, str] = {name: tape.name(output) for name, output in outputs.items()}
            parameters = [
                name for name, weight in self.weights.items() if isinstance(weight, nn.Parameter)
            ]
            return graph_of(tape, names, ends, parameters), _arrays_in(result)


def _tensors_in(result: Any) -> dict[str, Tensor]:
    tensors = {name: leaf for name, leaf in leaves(result) if isinstance(leaf, Tensor)}
    if not tensors:
        raise InputError(f"the model gives no tensor, but {type(result).__name__}")
    return tensors


def _arrays_in(result: Any) -> Tensors:
    with users_code():
        return {name: to_array(tensor).copy() for name, tensor in _tensors_in(result).items()}


def are_same(first: Tensors, second: Tensors) -> bool:
    """Threads may add in another order."""
    for name, values in first.items():
        sizes = np.abs(values.astype(complex))
        allowed = 1e-5 * sizes[np.isfinite(sizes)].max(initial=0)
        if name not in second or second[name].shape != values.shape:
            return False
        if not np.allclose(values, second[name], 0, allowed, equal_nan=True):
            return False
    return True


def require_same(first: Tensors, second: Tensors) -> None:
    """Randomness that no operator shows, such as NumPy's, would pass for a constant."""
    if not are_same(first, second):
        raise InputError(
            "the model is random, or keeps state between calls: two evaluations of one batch "
            "differ; make it deterministic for the check"
        )
