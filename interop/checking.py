"""Checks a user's run from its files, for `tfmirror check` and for test suites."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from interop.checks.check import check_run
from interop.checks.data.given import Data, read_data
from interop.checks.inference import Recorded, after_training, check_predictions, inputs_only
from interop.checks.onnx_port import check_onnx_port
from interop.errors import InputError
from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.models.dense import DenseReference
from interop.models.graph import Network
from interop.models.loading import is_onnx, is_pytorch, load, network_of
from interop.models.protocol import Model
from interop.numerics.precision import FLOAT32, PRECISIONS, Precision
from interop.report.progress import Progress
from interop.report.progress import progress as progress_bar
from interop.report.wording import matching_matters
from interop.runs.reader import Run
from interop.verdict import Verdict

FilePath = str | os.PathLike[str]


def check(
    run: FilePath,
    model: Any = None,
    loss: Any = None,
    optimizer: Any = None,
    data: Data | None = None,
    precision: str | None = None,
    without_dropout: bool = False,
    *,
    experiment: FilePath | None = None,
    any_start: bool = False,
    progress: bool = True,
) -> Verdict:
    """Judge a recorded run against the Python that it was ported from.

    Each step is done again in float64, from the weights that the port itself had, and each
    recorded layer from the input that it had. The model and optimizer come back unchanged.

    Args:
        run: The folder that a recorder wrote, or an `.onnx` file, which is run on `data`.
        model: A Keras model, `tf.Module` or `torch.nn.Module` at its starting weights, or a path:
            `.keras`, `.h5`, `.onnx` (for inference) or `FILE.py:FUNCTION`. That function is run.
            It returns the model, or a dict with `model`, `loss` and `optimizer`.
        loss: `loss(model, inputs, targets)`, which returns the scalar, as in a hand-written loop.
            Recorded sample weights come as a fourth argument. It may also be a Keras loss. The
            default is what the model was compiled with, or its own `train_step`.
        optimizer: A Keras or TensorFlow optimizer. The default is the compiled one.
        data: An `.npz` file, `(x, y)` or `(x, y, sample_weights)`. Each may be a list or dict of
            arrays, and `y` may be None. Every recorded example must be among them.
            For inference, `x` alone will do.
        precision: How the port computes, if not as its run states: `float32`, `tf32`, `float16`
            or `bfloat16`.
        without_dropout: Check a port that has dropout turned off against a model that has it on.
        experiment: A `.toml` experiment, in place of a model.
        any_start: Accept other starting weights than the model's.
        progress: Show a progress bar, if standard error is a terminal.

    Returns:
        The verdict. It prints as the report, and its `to_dict()` is the JSON object.

    Raises:
        TfmirrorError: A file or argument is wrong, or the model cannot be followed.

    Example:
        >>> verdict = interop.check("port.run", model=model, data=(x, y))
        >>> if not verdict.agrees:
        ...     print(verdict)
    """
    if precision not in (None, *PRECISIONS):
        raise InputError(
            f"the precision is {precision!r}; it must be one of {', '.join(PRECISIONS)}"
        )
    if model is None and (loss is not None or optimizer is not None):
        raise InputError("a loss or optimizer needs the model that it trains")
    if model is not None and experiment is not None:
        raise InputError("give a model or an experiment, not both")
    reference = _Reference(model, {"loss": loss, "optimizer": optimizer}, without_dropout)
    path = Path(run)
    with progress_bar("replaying", progress) as update:
        if path.suffix.lower() in (".onnx", ".txtpb") and not path.is_dir():
            return _check_onnx(path, reference, data, PRECISIONS[precision or "float32"], update)
        opened = Run(path)
        stated = PRECISIONS[precision or opened.manifest.precision]
        verdict = None
        if opened.steps or not opened.predictions:
            if model is None and stated is not FLOAT32:
                raise InputError(
                    f"an experiment is checked in float32; for {stated.name}, give a model"
                )
            trained = (
                _experiment(opened, experiment) if model is None else reference.trained(stated)
            )
            verdict = check_run(opened, trained, data=data, any_start=any_start, progress=update)
        if opened.predictions and not (verdict and verdict.finding):
            verdict = _check_recorded(opened, reference, data, stated, any_start, verdict, update)
    assert verdict is not None
    verdict = replace(verdict, recorded_at=opened.manifest.recorded_at)
    if not verdict.tensors or matching_matters(verdict):  # Reports then show a table.
        return verdict
    matched = "every tensor was matched by name, in the model's own layout"
    return replace(verdict, notes=(*verdict.notes, matched))


def _experiment(run: Run, path: FilePath | None) -> Model:
    if path is not None:
        loaded = load_experiment(Path(path))
        return DenseReference(loaded, initial_weights(loaded))
    if stored := run.experiment():
        return DenseReference(*stored)
    raise InputError(f"{run.folder} needs a model or an experiment to be checked against")


def _check_onnx(
    path: Path, reference: "_Reference", data: Data | None, precision: Precision, progress: Progress
) -> Verdict:
    from interop.onnx_tools.port import OnnxPort

    if data is None:
        raise InputError(f"{path} needs inputs to run on; give them with --data FILE.npz")
    port = OnnxPort(path)
    network = reference.network(path)
    inputs = read_data(data, partial(inputs_only, network)).inputs
    return check_onnx_port(network, port, inputs, precision, progress)


def _check_recorded(
    run: Run,
    reference: "_Reference",
    data: Data | None,
    precision: Precision,
    any_start: bool,
    training: Verdict | None,
    progress: Progress,
) -> Verdict:
    """After training, the weights are the port's own, and the data is that of the training."""
    network = reference.network(run.folder)
    try:
        verdict = check_predictions(
            network,
            Recorded(run),
            run.manifest.engine,
            precision,
            data=None if training else data,
            any_start=any_start or training is not None,
            progress=progress,
        )
    except InputError as error:
        raise InputError(f"{run.folder}: {error}") from None
    if verdict.agrees and not run.manifest.closed:
        summary = "the run was never closed; what it holds is in bounds"
        verdict = replace(verdict, outcome="inconclusive", summary=summary)
    verdict = replace(verdict, versions=verdict.versions | run.manifest.versions)
    return after_training(training, verdict) if training else verdict


class _Reference:
    """The user's model. A file is loaded once, and its framework only when it is needed."""

    def __init__(self, model: Any, given: dict[str, Any], without_dropout: bool) -> None:
        self._model, self._without_dropout = model, without_dropout
        self._given = {name: it for name, it in given.items() if it is not None}
        self._in_file = isinstance(model, str | os.PathLike)
        self._loaded: dict[str, Any] | None = None

    def trained(self, precision: Precision) -> Model:
        parts: dict[str, Any] = self._parts(compiled=True) | {"precision": precision}
        if is_onnx(parts["model"]):
            raise InputError(f"{self._model} can only check inference, and the run holds training")
        if is_pytorch(parts["model"]):
            from interop.models.torch.model import TorchModel

            with self._naming_the_file():
                return TorchModel(**parts, without_dropout=self._without_dropout)
        from interop.models.tensorflow.model import TensorFlowModel  # It takes seconds.

        with self._naming_the_file():
            return TensorFlowModel(**parts, without_dropout=self._without_dropout)

    def network(self, port: Path) -> Network:
        if self._model is None:
            raise InputError(f"{port} holds inference, and needs a model to be checked against")
        model = self._parts(compiled=False)["model"]
        with self._naming_the_file():
            return network_of(model)

    def _parts(self, *, compiled: bool) -> dict[str, Any]:
        if self._loaded is None and self._in_file:
            self._loaded = load(os.fspath(self._model), compiled=compiled)
        return (self._loaded or {"model": self._model}) | self._given

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._model}: {error}" if self._in_file else str(error)) from None
