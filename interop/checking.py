"""Checks a user's run from its files, for `tfmirror check` and for test suites."""

import os
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from interop.arrays import Array
from interop.checks.check import Progress, check_run
from interop.errors import InputError
from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.models.dense import DenseReference
from interop.models.keras_file import load_model
from interop.models.keras_model import KerasReference
from interop.models.protocol import Reference
from interop.report.wording import matching_matters
from interop.runs.reader import Run
from interop.verdict import Verdict

FilePath = str | os.PathLike[str]


def check(
    run: FilePath,
    *,
    model: Any = None,
    experiment: FilePath | None = None,
    data: FilePath | tuple[Any, Any] | None = None,
    any_start: bool = False,
    progress: Progress | None = None,
) -> Verdict:
    opened = Run(Path(run))
    source = "data" if isinstance(data, tuple) else data
    examples = None if data is None else _examples(data)
    reference = _reference(opened, model, experiment)
    if examples is not None:
        try:
            examples = reference.fit(*examples)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    verdict = check_run(opened, reference, data=examples, any_start=any_start, progress=progress)
    if not verdict.tensors or matching_matters(verdict):  # Reports then show a table.
        return verdict
    matched = "every tensor was matched by name, in the model's own layout"
    return replace(verdict, notes=(*verdict.notes, matched))


def _reference(run: Run, model: Any, experiment: FilePath | None) -> Reference:
    if model is not None and experiment is not None:
        raise InputError("give a model or an experiment, not both")
    if experiment is not None:
        loaded = load_experiment(Path(experiment))
        return DenseReference(loaded, initial_weights(loaded))
    if model is None:
        if stored := run.experiment():
            return DenseReference(*stored)
        raise InputError(f"{run.folder} needs a model or an experiment to be checked against")
    if not isinstance(model, str | os.PathLike):
        return KerasReference(model)
    keras_model = load_model(Path(model))
    try:
        return KerasReference(keras_model)
    except InputError as error:
        raise InputError(f"{model}: {error}") from None


def _examples(data: FilePath | tuple[Any, Any]) -> tuple[Array, Array]:
    source = "data" if isinstance(data, tuple) else data
    x, y = map(np.asarray, data) if isinstance(data, tuple) else _read_npz(Path(data))
    for name, values in (("x", x), ("y", y)):
        if values.dtype.kind not in "biuf" or not values.ndim or not values.size:
            raise InputError(f"{source}: {name} must be an array of numbers, with a row an example")
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise InputError(f"{source}: row {row} of {name} is not finite")
    if len(x) != len(y):
        raise InputError(f"{source}: x has {len(x)} rows, and y has {len(y)}")
    return x, y


def _read_npz(path: Path) -> tuple[Array, Array]:
    remedy = "save it with numpy.savez(file, x=x, y=y)"
    if not zipfile.is_zipfile(path):
        problem = f"it is not an .npz file; {remedy}" if path.exists() else "there is no such file"
        raise InputError(f"{path}: {problem}")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if not {"x", "y"} <= set(arrays.files):
                raise InputError(f"{path} holds {arrays.files}, not 'x' and 'y'; {remedy}")
            return np.asarray(arrays["x"]), np.asarray(arrays["y"])
    except InputError:
        raise
    except Exception as error:  # From NumPy's header parser, zipfile and its decompressors.
        raise InputError(f"{path} cannot be read as plain arrays: {error}") from None
