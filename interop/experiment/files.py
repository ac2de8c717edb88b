"""Reads an experiment from a TOML file. Every key is optional and defaults to the sample's."""

import logging
import re
import tomllib
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any, get_args

import numpy as np

from interop.errors import InputError
from interop.experiment import limits
from interop.experiment.dataset import parse_dataset
from interop.experiment.section import Section
from interop.experiment.seeded import MAX_SEED
from interop.experiment.spec import Activation, Dataset, Experiment, Init, Layer, Loss, Optimizer
from interop.text.decoding import read_text
from interop.text.names import listed, quoted

_SAMPLE = Experiment()
_RANGES = {"seed": (0, MAX_SEED), "iterations": (1, limits.ITERATIONS)}
_SYNTAX_ADVICE = {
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
    if not (settings := _parse(path)):
        log.warning("warning: %s sets nothing, so the experiment is the sample", path)
    top = Section(str(path), settings)
    data = top.section("data")
    loss = top.section("loss").choice("kind", get_args(Loss), _SAMPLE.loss)
    seed = top.integer("seed", *_RANGES["seed"])
    experiment = Experiment(
        seed=_SAMPLE.seed if seed is None else seed,
        iterations=top.integer("iterations", *_RANGES["iterations"]) or _SAMPLE.iterations,
        batch_size=data.integer("batch_size", 1, limits.ROWS),
        layers=_layers(top.layers(), path),
        init=_init(top.section("init")),
        loss=loss,
        optimizer=_optimizer(top.section("optimizer")),
        data=_data(data, path, loss),  # Last, so that a slip in the settings is reported at once.
    )
    _check_last_layer(experiment, path)
    _check_size(experiment, path)
    return experiment


def _parse(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"{path}: give an experiment file that names this data under [data] csv")
    text = re.sub(r"\r+\n?", "\n", read_text(path, max_bytes=limits.TOML_BYTES))
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        message = f"{path}: not valid TOML: {error}"
    if place := re.search(r"at line (\d+), column \d+\)$", message):
        line = text.split("\n")[int(place[1]) - 1].strip()
        advice = [f"; {it}" for sign, it in _SYNTAX_ADVICE.items() if re.search(sign, line[:200])]
        message += f" in {quoted(line)}{''.join(advice[:1])}"
    raise InputError(message)


def _layers(sections: list[Section], path: Path) -> tuple[Layer, ...]:
    limits.require(len(sections), limits.LAYERS, "layers", path)
    hidden, output = _SAMPLE.layers
    layers = tuple(
        Layer(
            section.integer("units", 1, limits.UNITS)
            or (output if section is sections[-1] else hidden).units,
            section.choice("activation", get_args(Activation), "linear"),
        )
        for section in sections
    )
    return layers or _SAMPLE.layers


def _init(section: Section) -> Init:
    if section.choice("kind", ("truncated_normal", "glorot_uniform"), Init.kind) == Init.kind:
        return Init(stddev=section.positive("stddev", Init.stddev))
    section.forbid(["stddev"], "glorot_uniform")
    return Init("glorot_uniform")


def _optimizer(section: Section) -> Optimizer:
    learning_rate = section.positive("learning_rate", Optimizer.learning_rate)
    if section.choice("kind", ("adam", "sgd"), Optimizer.kind) == "sgd":
        section.forbid(["beta_1", "beta_2", "epsilon"], "sgd")
        return Optimizer("sgd", learning_rate)
    return Optimizer(
        "adam",
        learning_rate,
        section.fraction("beta_1", Optimizer.beta_1),
        section.fraction("beta_2", Optimizer.beta_2),
        section.positive("epsilon", Optimizer.epsilon),
    )


def _data(section: Section, path: Path, loss: Loss) -> Dataset:
    targets = section.names("targets") or list(_SAMPLE.data.output_names)
    features, standardize = section.names("features"), section.flag("standardize")
    if loss == "softmax_cross_entropy" and len(targets) > 1:
        section.refuse("targets", "must be one column of class names or numbers for softmax")
    if (name := section.path("csv")) is None:
        source, text = f"{path}: with no `csv` in [data], the sample's data", _sample_csv()
    else:
        # A file written on Windows should work here too.
        csv_path = path.parent / name.replace("\\", "/")
        source, text = str(csv_path), read_text(csv_path, max_bytes=limits.CSV_BYTES)
    return parse_dataset(
        text, source, targets=targets, features=features, loss=loss, standardize=standardize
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
