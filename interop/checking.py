"""Checks a user's run from its files, for `tfmirror check` and for test suites."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from interop.checks.check import check_run
from interop.checks.data.given import Data
from interop.errors import InputError
from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.models.dense import DenseReference
from interop.models.loading import load
from interop.models.protocol import Model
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
    *,
    without_dropout: bool = False,
    experiment: FilePath | None = None,
    any_start: bool = False,
    progress: bool = True,
) -> Verdict:
    """Judge a recorded run against the Python that it was ported from.

    Each step is done again in float64, from the weights that the port itself had. The model and
    optimizer are traced, and come back unchanged.

    Args:
        run: The folder that a recorder wrote.
        model: A Keras model or `tf.Module` at its starting weights, or a path: `.keras`, `.h5`, or
            `FILE.py:FUNCTION`. That function is run. It returns the model, or a dict with `model`,
            `loss` and `optimizer`.
        loss: `loss(model, inputs, targets)`, which returns the scalar, as in a hand-written loop.
            Recorded sample weights come as a fourth argument. It may also be a Keras loss. The
            default is what the model was compiled with, or its own `train_step`.
        optimizer: A Keras or TensorFlow optimizer. The default is the compiled one.
        data: An `.npz` file, `(x, y)` or `(x, y, sample_weights)`. Each may be a list or dict of
            arrays, and `y` may be None. Every recorded example must be among them.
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
    opened = Run(Path(run))
    if model is None:
        if loss is not None or optimizer is not None:
            raise InputError("a loss or optimizer needs the model that it trains")
        reference = _experiment(opened, experiment)
    elif experiment is not None:
        raise InputError("give a model or an experiment, not both")
    else:
        reference = _model(model, {"loss": loss, "optimizer": optimizer}, without_dropout)
    with progress_bar("replaying", progress) as update:
        verdict = check_run(opened, reference, data=data, any_start=any_start, progress=update)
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


def _model(model: Any, given: dict[str, Any], without_dropout: bool) -> Model:
    in_file = isinstance(model, str | os.PathLike)
    parts = load(os.fspath(model)) if in_file else {"model": model}
    parts |= {name: it for name, it in given.items() if it is not None}
    from interop.models.tensorflow.model import TensorFlowModel  # It takes seconds.

    try:
        return TensorFlowModel(**parts, without_dropout=without_dropout)
    except InputError as error:
        raise InputError(f"{model}: {error}" if in_file else str(error)) from None
