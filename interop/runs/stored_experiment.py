"""An experiment as a run stores it: settings in the manifest, data and start as tensors."""

from dataclasses import asdict
from typing import Any, get_args

from interop.base.arrays import Tensors
from interop.experiment.spec import Activation, Dataset, Experiment, Init, Layer, Loss, Optimizer
from interop.runs import layout


def pack(experiment: Experiment, start: Tensors) -> tuple[dict[str, Any], Tensors]:
    data = experiment.data
    settings = {
        "seed": experiment.seed,
        "iterations": experiment.iterations,
        "batch_size": experiment.batch_size,
        "layers": [asdict(layer) for layer in experiment.layers],
        "init": asdict(experiment.init),
        "loss": experiment.loss,
        "optimizer": asdict(experiment.optimizer),
        "feature_names": data.feature_names,
        "output_names": data.output_names,
        "mean": data.mean,
        "scale": data.scale,
    }
    weights = {layout.WEIGHTS + name: values for name, values in start.items()}
    return settings, {"inputs": data.inputs, "targets": data.targets, **weights}


def unpack(settings: dict[str, Any], tensors: Tensors) -> tuple[Experiment, Tensors]:
    """The inverse of `pack`. Raises KeyError, TypeError or ValueError on anything else."""
    mean, scale = (
        None if settings[key] is None else tuple(map(float, settings[key]))
        for key in ("mean", "scale")
    )
    rates = {key: float(value) for key, value in settings["optimizer"].items() if key != "kind"}
    experiment = Experiment(
        seed=int(settings["seed"]),
        iterations=int(settings["iterations"]),
        data=Dataset(
            tensors["inputs"],
            tensors["targets"],
            tuple(map(str, settings["feature_names"])),
            tuple(map(str, settings["output_names"])),
            mean,
            scale,
        ),
        batch_size=None if settings["batch_size"] is None else int(settings["batch_size"]),
        layers=tuple(
            Layer(int(layer["units"]), layer["activation"]) for layer in settings["layers"]
        ),
        init=Init(settings["init"]["kind"], float(settings["init"]["stddev"])),
        loss=settings["loss"],
        optimizer=Optimizer(settings["optimizer"]["kind"], **rates),
    )
    _check(experiment)
    start = {name: tensors[layout.WEIGHTS + name] for name in experiment.shapes}
    if {name: values.shape for name, values in start.items()} != experiment.shapes:
        raise ValueError("its starting weights do not fit its layers")
    return experiment, start


def _check(experiment: Experiment) -> None:
    data, layers = experiment.data, experiment.layers
    if not layers or any(layer.activation not in get_args(Activation) for layer in layers):
        raise ValueError("its layers are not known")
    if experiment.loss not in get_args(Loss) or experiment.optimizer.kind not in ("adam", "sgd"):
        raise ValueError("its loss or optimizer is not known")
    width = len(data.feature_names)
    if (
        data.inputs.shape[1:] != (width,)
        or data.targets.shape != (len(data.inputs), layers[-1].units)
        or len(data.output_names) != layers[-1].units
        or any(values is not None and len(values) != width for values in (data.mean, data.scale))
        or experiment.batch_rows < 1
    ):
        raise ValueError("its data does not fit its layers")
