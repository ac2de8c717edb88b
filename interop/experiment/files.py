"""Reads an experiment from a TOML file. Every key is optional and defaults to the sample's."""

import logging
import re
import tomllib
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from interop.base.errors import InputError
from interop.experiment import limits
from interop.experiment.dataset import parse_dataset
from interop.experiment.seeded import MAX_SEED
from interop.experiment.spec import Dataset, Experiment, Init, Layer, Loss, Optimizer
from interop.text.decoding import decode
from interop.text.names import listed, quoted

if TYPE_CHECKING:
    from interop.experiment import schema

_SAMPLE = Experiment()
_RANGES = {"seed": (0, MAX_SEED), "iterations": (1, limits.ITERATIONS)}
_SYNTAX_ADVICE = {
    "^```": "remove the Markdown fence round the text",
    r"=\s*-?\d+,\d": "write decimals with a point",
    r"\\": "write paths with / between folders",
    "[\u201c\u201d\u2018\u2019]": "use straight quotes",
    r"=\s*(True|False|TRUE|FALSE)": "write true or false in lower case",
    r"=\s*\[?[A-Za-z]": "put text in quotes",
    r"=\s*\.\d": "write a 0 before the point",
    r"[^\x00-\x7f]": "it has a character that is not ASCII, perhaps a special space or sign",
}

log = logging.getLogger(__name__)


def load_experiment(
    path: Path | None, *, seed: int | None = None, iterations: int | None = None
) -> Experiment:
    """The experiment in `path`, or the sample for None, with the command line's overrides."""
    overrides: dict[str, Any] = {}
    for key, value in (("seed", seed), ("iterations", iterations)):
        if value is not None:
            low, high = _RANGES[key]
            if not low <= value <= high:
                raise InputError(f"--{key} must be from {low:,} to {high:,}, not {value}")
            overrides[key] = value
    return replace(Experiment() if path is None else _read(path), **overrides)


def _read(path: Path) -> Experiment:
    # Imported here, so that neither the sample nor --help waits for pydantic.
    from interop.experiment.validation import validated

    values, guess = _parse(path)
    settings = validated(values, path)
    if all(value == {} for value in values.values()):
        log.warning("warning: %s sets nothing, so the experiment is the sample", path)
    experiment = Experiment(
        seed=settings.seed,
        iterations=settings.iterations,
        batch_size=settings.data.batch_size,
        layers=_layers(settings.layers, path),
        init=Init(**dict(settings.init)),
        loss=settings.loss.kind,
        optimizer=Optimizer(**dict(settings.optimizer)),
        data=_data(settings.data, path, settings.loss.kind, guess),
    )
    _check_last_layer(experiment, path)
    _check_size(experiment, path)
    return experiment


def _parse(path: Path) -> tuple[dict[str, Any], str]:
    """The file's values, and what to say of its encoding."""
    if path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"{path}: give an experiment file that names this data under [data] csv")
    text, guess = decode(path, max_bytes=limits.TOML_BYTES)
    text = re.sub(r"\r+\n?", "\n", text)
    try:
        return tomllib.loads(text), guess
    except (ValueError, RecursionError) as error:
        message = f"{path}: not valid TOML: {error}"
    if place := re.search(r"at line (\d+), column \d+\)$", message):
        line = text.split("\n")[int(place[1]) - 1].strip()
        fixes = (f"; {fix}" for sign, fix in _SYNTAX_ADVICE.items() if re.search(sign, line[:200]))
        message += f" in {quoted(line)}{next(fixes, '')}"
    raise InputError(message)


def _layers(tables: "list[schema.Layer]", path: Path) -> tuple[Layer, ...]:
    limits.require(len(tables), limits.LAYERS, "layers", path)
    hidden, output = _SAMPLE.layers
    layers = tuple(
        Layer(table.units or (output if table is tables[-1] else hidden).units, table.activation)
        for table in tables
    )
    return layers or _SAMPLE.layers


def _data(table: "schema.Data", path: Path, loss: Loss, guess: str) -> Dataset:
    targets = table.targets or list(_SAMPLE.data.output_names)
    if loss == "softmax_cross_entropy" and len(targets) > 1:
        raise InputError(
            f"{path}: `targets` in [data] must be one column of class names or numbers for softmax"
        )
    if table.csv is None:
        source, text = f"{path}: with no `csv` in [data], the sample's data", _sample_csv()
    else:
        # A file written on Windows should work here too.
        csv_path = path.parent / table.csv.replace("\\", "/")
        decoded = decode(csv_path, max_bytes=limits.CSV_BYTES)
        source, text, guess = str(csv_path), decoded.text, decoded.guess + guess
    return parse_dataset(
        text,
        source,
        targets=targets,
        features=table.features,
        loss=loss,
        standardize=table.standardize,
        encoding_guess=guess,
    )


def _sample_csv() -> str:
    data = _SAMPLE.data
    rows = [data.feature_names + data.output_names, *np.hstack([data.inputs, data.targets])]
    return "\n".join(",".join(map(str, row)) for row in rows)


def _check_last_layer(experiment: Experiment, path: Path) -> None:
    last, names = experiment.layers[-1], experiment.data.output_names
    if last.units != len(names):
        each = "class" if experiment.loss == "softmax_cross_entropy" else "target"
        raise InputError(
            f"{path}: the last of [[layers]] needs `units = {len(names)}`, one for each {each} "
            f"({listed(names)}), but has {last.units}"
        )
    if last.activation != "linear" and experiment.loss != "mean_squared_error":
        log.warning(
            "warning: %s: %s takes logits, so the last layer should have no activation, not %s",
            path,
            experiment.loss,
            last.activation,
        )


def _check_size(experiment: Experiment, path: Path) -> None:
    parameters = sum(prod(shape) for shape in experiment.shapes.values())
    limits.require(parameters, limits.PARAMETERS, "weights", path)
    outputs = experiment.batch_rows * sum(layer.units for layer in experiment.layers)
    what = "layer outputs in one batch (set a smaller `batch_size`)"
    limits.require(outputs, limits.ELEMENTS, what, path)
