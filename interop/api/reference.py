"""The user's side of a check, from the arguments and from the file that they name."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interop.base.errors import InputError, errors_in
from interop.frontends.loading import STAGES, is_hugging_face, is_onnx, is_pytorch, load, network_of
from interop.graph.graph import UsersNetwork
from interop.models.protocol import Model
from interop.numerics.precision import Precision
from interop.system.progress import Progress

if TYPE_CHECKING:
    from interop.frontends.hugging_face.pretrained import Pretrained
    from interop.pipeline.program import Program


class Reference:
    """A file is loaded once, and its framework only when it is needed."""

    def __init__(self, model: Any, given: dict[str, Any], *, without_dropout: bool) -> None:
        self._model, self._without_dropout = model, without_dropout
        self._given = {name: argument for name, argument in given.items() if argument is not None}
        self._file = model if isinstance(model, str | os.PathLike) else None
        self._loaded: dict[str, Any] | None = None
        self._is_compiled = False
        self._network: UsersNetwork | None = None

    @property
    def is_given(self) -> bool:
        """Whether the user named a model, or a file that may hold one."""
        return self._model is not None

    def trained(self, precision: Precision) -> Model:
        parts = {name: part for name, part in self._parts(True).items() if name not in STAGES}
        if parts.get("model") is None:
            raise InputError(f"{self._model} gives no model, and the run holds training")
        if is_onnx(parts["model"]):
            raise InputError(f"{self._model} can only check inference, and the run holds training")
        parts |= {"precision": precision, "without_dropout": self._without_dropout}
        if is_pytorch(parts["model"]):
            from interop.frontends.torch.model import TorchModel

            with errors_in(self._file):
                return TorchModel(**parts)
        from interop.frontends.tensorflow.model import TensorFlowModel  # It takes seconds.

        with errors_in(self._file):
            return TensorFlowModel(**parts)

    def network(self, port: Path) -> UsersNetwork:
        model = self._parts(compiled=False).get("model")
        if model is None:
            raise InputError(f"{port} holds inference, and needs a model to be checked against")
        if self._network is None:
            with errors_in(self._file):
                self._network = network_of(model)
        return self._network

    def functions(self, *, compiled: bool) -> dict[str, Callable[..., Any]]:
        """Those that it has of `preprocess` and `postprocess`."""
        if self._pretrained:
            parts = {stage: getattr(self._pretrained, stage) for stage in STAGES} | self._given
        else:
            parts = self._parts(compiled)
        functions = {stage: parts[stage] for stage in STAGES if parts.get(stage) is not None}
        for stage, function in functions.items():
            if not callable(function):
                raise InputError(f"{stage} must be a function, and is {type(function).__name__}")
        return functions

    def program(
        self, port: Path, *, precision: Precision, outputs: Sequence[str] | None, progress: Progress
    ) -> "Program":
        from interop.pipeline.preprocess import Preprocess
        from interop.pipeline.program import LazyNetwork, Program

        functions, network = self.functions(compiled=False), None
        if self._pretrained:
            network = LazyNetwork(partial(self.network, port), self._pretrained.input_order)
        elif self._parts(compiled=False).get("model") is not None:
            network = LazyNetwork(
                partial(self.network, port), lambda: self.network(port).input_order
            )
        return Program(
            network=network,
            preprocess=Preprocess(functions["preprocess"]) if "preprocess" in functions else None,
            postprocess=functions.get("postprocess"),
            implied=frozenset(functions.keys() - self._given if self._pretrained else ()),
            precision=precision,
            outputs=outputs,
            progress=progress,
        )

    @cached_property
    def _pretrained(self) -> "Pretrained | None":
        if not is_hugging_face(self._model):
            return None
        from interop.frontends.hugging_face.pretrained import Pretrained

        return Pretrained(self._model)

    def _parts(self, compiled: bool) -> dict[str, Any]:
        if self._pretrained:
            return {"model": self._pretrained.model} | self._given
        # A watched run may come to hold training, which needs what the model was compiled with.
        if self._file is not None and (self._loaded is None or compiled > self._is_compiled):
            self._loaded = load(os.fspath(self._model), compiled=compiled)
            self._is_compiled, self._network = compiled, None
        return (self._loaded or {"model": self._model}) | self._given
