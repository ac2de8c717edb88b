"""Writes a run as training goes. Each file appears whole or not at all."""

import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import safetensors.numpy

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.experiment.spec import Experiment
from interop.runs import layout, limits, stored_experiment
from interop.runs.answers import is_text
from interop.runs.manifest import Manifest
from interop.runs.prediction import Prediction
from interop.runs.steps import Steps
from interop.system.files import write_file


class RunWriter:
    def __init__(
        self,
        folder: Path,
        engine: str,
        *,
        versions: dict[str, str] | None = None,
        precision: str = "float32",
        overwrite: bool = False,
    ) -> None:
        self.folder = folder
        self.steps = 0
        self.predictions = 0
        self.manifest = Manifest(
            engine=engine,
            precision=precision,
            recorded_at=datetime.now().astimezone().isoformat(timespec="seconds"),
            versions=versions or {},
        )
        stale = _claim(folder, overwrite)
        # First, so that a run which is being replaced never looks whole.
        self._write_manifest()
        for path in stale:
            path.unlink(missing_ok=True)

    def store_experiment(self, experiment: Experiment, start: Tensors) -> None:
        self.manifest.experiment, tensors = stored_experiment.pack(experiment, start)
        self.manifest.tensors = experiment.shapes
        self._write_tensors(layout.EXPERIMENT, tensors)
        self._write_manifest()

    def append(self, steps: Steps) -> None:
        """Raises ValueError if the steps have layers and are past the limits."""
        tensors = {"rows": steps.rows.astype(np.int64), **_by_key(steps.groups)}
        if steps.loss is not None:
            tensors["loss"] = steps.loss
        if steps.layers:
            _require_limits(tensors, len(steps.layers))
        self._announce(steps)
        self._write_tensors(layout.steps_file(self.steps), tensors)
        self.steps += len(steps)

    def append_prediction(self, prediction: Prediction) -> None:
        """Raises ValueError if it is past the limits."""
        groups = {group: getattr(prediction, group) for group in layout.PREDICTION}
        groups[layout.SOURCES] = {
            str(row): np.frombuffer(source.content, np.uint8)
            for row, source in enumerate(prediction.sources)
        }
        tensors = _by_key(groups)
        metadata = {layout.ORDER: json.dumps(list(tensors))}
        texts = {key: tensors.pop(key).tolist() for key in list(tensors) if is_text(tensors[key])}
        _require_limits(tensors, len(prediction.layers))
        if texts:
            metadata[layout.TEXTS] = json.dumps(texts)
            limits.require_answers_size(len(metadata[layout.TEXTS]))
        if prediction.sources:
            names = [source.file_name for source in prediction.sources]
            metadata[layout.SOURCE_NAMES] = json.dumps(names)
        if prediction.trained_steps is not None:
            metadata[layout.TRAINED_STEPS] = str(prediction.trained_steps)
        if prediction.continues:
            metadata[layout.CONTINUES] = "true"
        self._write_tensors(layout.predictions_file(self.predictions), tensors, metadata)
        self.predictions += 1

    def close(
        self,
        final: Tensors | None = None,
        *,
        trained_steps: int | None = None,
        curve: Array | None = None,
    ) -> None:
        """Mark the run as whole. `final` holds the weights after the last step trained.

        When more steps were trained than recorded, `curve` may give the loss of them all.
        """
        if final is not None:
            self._write_tensors(layout.FINAL, _by_key({"weights": final}))
        if curve is not None:
            self._write_tensors(layout.CURVE, {"loss": curve})
        self.manifest.closed = True
        self.manifest.steps = self.steps
        self.manifest.predictions = self.predictions
        self.manifest.trained_steps = self.steps if trained_steps is None else trained_steps
        self._write_manifest()

    def _announce(self, steps: Steps) -> None:
        """Bring the manifest up to what the steps hold, before their file appears."""
        known = self.manifest
        names = {}
        for group in layout.GROUPS:
            given = [name for name in named(steps.groups[group]) if name]
            if merged := _merged(known.names.get(group, []), given):
                names[group] = merged
        shapes = known.tensors or {name: w.shape[1:] for name, w in steps.weights.items()}
        self.manifest = replace(known, tensors=shapes, names=names)
        if self.manifest != known:
            self._write_manifest()

    def _write_manifest(self) -> None:
        self._write(layout.MANIFEST, self.manifest.to_bytes())

    def _write_tensors(
        self, name: str, tensors: Tensors, metadata: dict[str, str] | None = None
    ) -> None:
        # safetensors copies an array's memory as it lies, so a transposed view must be packed.
        packed = {key: np.asarray(values, order="C") for key, values in tensors.items()}
        self._write(name, safetensors.numpy.save(packed, metadata))

    def _write(self, name: str, content: bytes) -> None:
        write_file(self.folder / name, content, name + layout.PARTIAL)


def _require_limits(tensors: Tensors, layers: int) -> None:
    if problem := limits.excess(sum(values.nbytes for values in tensors.values()), layers):
        raise ValueError(problem)


def _merged(known: list[str], names: list[str]) -> list[str]:
    """`known` and the new `names`, each just ahead of the next known name, or else at the end."""
    if set(names) <= set(known):
        return known
    merged, place = list(known), len(known)
    for name in reversed(names):
        if name in merged:
            place = merged.index(name)
        else:
            merged.insert(place, name)
    return merged


def _by_key(groups: dict[str, Arrays]) -> Tensors:
    return {
        layout.key(group, name): values
        for group, arrays in groups.items()
        for name, values in named(arrays).items()
    }


def _claim(folder: Path, overwrite: bool) -> list[Path]:
    """Make `folder` for a new run, and return the files to delete. They are only a run's own."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run is a folder; choose another name")
    folder.mkdir(parents=True, exist_ok=True)
    entries = list(folder.iterdir())
    if not entries:
        return []
    if not layout.holds_run(folder):
        raise InputError(f"{folder} holds files that are not a run; choose another name")
    if not overwrite:
        raise InputError(f"{folder} already holds a run; choose another name, or set overwrite")
    return [
        entry
        for entry in entries
        if layout.is_run_file(entry.name) and entry.name != layout.MANIFEST
    ]
