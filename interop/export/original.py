"""Opens the model that is to be exported, or whose outputs are to be explained."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from interop.base.errors import InputError
from interop.experiment.spec import Experiment
from interop.export.interface import Slot
from interop.frontends.dense_network import DenseNetwork
from interop.frontends.loading import is_hugging_face, load, network_of, saved_model_folder
from interop.graph.graph import Network
from interop.runs import layout
from interop.runs.reader import Run

_LINKS = {
    "sample_cross_entropy": "sigmoid",
    "sigmoid_cross_entropy": "sigmoid",
    "softmax_cross_entropy": "softmax",
}


class Original(NamedTuple):
    network: Network
    model: Any
    """The framework's own object."""
    declared: list[Slot]
    """Its inputs, if it says what they are."""
    experiment: Experiment | None = None

    @property
    def link(self) -> str | None:
        return _LINKS.get(self.experiment.loss) if self.experiment else None


def open_original(source: str) -> Original:
    if not Path(source).exists() and ".py:" not in source.lower() and not is_hugging_face(source):
        raise InputError(f"{source}: there is no such run or model file")
    is_run = Path(source).is_dir() and not saved_model_folder(Path(source))
    original = _from_run(Path(source)) if is_run else _from_file(source)
    for name, values in original.network.start.items():
        # A buffer may hold a mask of infinities.
        if count := np.count_nonzero(np.isnan(values) | np.isposinf(values)):
            raise InputError(
                f"{source}: {name} has {count:,} of {values.size:,} values that are not finite; "
                "its training went wrong"
            )
    return original


def _from_file(source: str) -> Original:
    model = load(source, compiled=False)["model"]
    try:
        network = network_of(model)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    inputs = getattr(model, "inputs", None) if network.name != "pytorch" else None
    pairs = zip(network.input_names, inputs or (), strict=False)
    declared = [
        # Keras 3 names a type, where Keras 2 and a SavedModel give TensorFlow's object.
        Slot(name, str(getattr(tensor.dtype, "name", tensor.dtype)), tuple(tensor.shape or ()))
        for name, tensor in pairs
    ]
    return Original(network, model, declared)


def _from_run(path: Path) -> Original:
    if not (path / layout.MANIFEST).exists() and (runs := sorted(path.glob("*.run"))):
        raise InputError(f"{path} holds runs; choose one: {' or '.join(map(str, runs))}")
    run = Run(path)
    stored, weights = run.experiment(), run.final_weights()
    if stored is None:
        raise InputError(
            f"{path} was recorded by a port, so it does not say what its layers are; "
            "use a run that `tfmirror compare --out` saved, or the model itself"
        )
    if weights is None or not run.manifest.closed:
        raise InputError(f"{path} has no final weights: its training did not finish")
    experiment, data = stored[0], stored[0].data
    if run.manifest.tensors != experiment.shapes:
        raise InputError(f"{path} is damaged: its final weights do not fit its experiment")
    if not all(np.isfinite(part).all() for part in (data.inputs, data.mean or 0, data.scale or 1)):
        raise InputError(f"{path} is damaged: its training inputs are not all finite")
    weights = {name: weight.astype(np.float32) for name, weight in weights.items()}
    declared = [Slot("input", "float32", (None, len(data.feature_names)))]
    return Original(DenseNetwork(experiment, weights), None, declared, experiment)
