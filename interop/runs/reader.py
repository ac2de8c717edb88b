"""Reads a run as a stream, and refuses a damaged one by file and cause."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from copy import copy
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.experiment.spec import Experiment
from interop.runs import layout, stored_experiment
from interop.runs.files import DATA, FLOATS, INTEGERS, expect, keys_of, opened, require_limits
from interop.runs.manifest_file import read_manifest
from interop.runs.prediction import Prediction
from interop.runs.prediction_file import Contents, read_header, read_prediction
from interop.runs.steps import Steps, join

BLOCK_SIZE = 1 << 17
"""Numbers in a block: enough to spread NumPy's overhead, few enough to stay in the cache."""
BLOCK_STEPS = 2000
"""The most steps in a block. To judge even the smallest step takes some kilobytes."""

_Groups = dict[str, dict[str, str]]


class Run:
    """A run on disk. Opening it checks every file's header; values are read on demand."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        self.steps = 0
        self._files: list[Path] = []
        self._first_steps: list[int] = []
        self._assumed_final: Tensors | None = None
        self._has_targets = False
        for first, name in _numbered(folder, layout.STEPS):
            if first != self.steps:
                raise InputError(
                    f"{folder} is damaged: {name} starts at step {first}, "
                    f"but the files before it hold {self.steps} steps"
                )
            with opened(folder / name) as file:
                groups = self._groups(file)
                if layers := len(groups[layout.LAYERS]):
                    require_limits(folder / name, layers)
                self.steps += self._count_steps(file, groups)
            self._files.append(folder / name)
            self._first_steps.append(first)
        self._require_promised(self.manifest.steps, self.steps, "steps")
        self.contents: list[Contents] = []
        """Of each prediction."""
        self.chains: list[range] = []
        """The numbers of each prediction that continues none, and of those that continue it."""
        self._prediction_files = self._find_predictions() if self.manifest.version > 1 else []
        self.predictions = len(self._prediction_files)
        self._require_promised(self.manifest.predictions, self.predictions, "predictions")

    @property
    def trained_steps(self) -> int:
        return max(self.manifest.trained_steps or 0, self.steps)

    def blocks(self, size: int = BLOCK_SIZE) -> Iterator[Steps]:
        """Every step in order, in blocks of about `size` numbers and at least one step."""
        pending: list[Steps] = []
        numbers = steps = 0
        for piece in self._pieces(size):
            is_full = numbers + piece.size > size or steps + len(piece) > BLOCK_STEPS
            if pending and (is_full or not piece.stacks_with(pending[0])):
                yield join(pending)
                pending, numbers, steps = [], 0, 0
            pending.append(piece)
            numbers += piece.size
            steps += len(piece)
        if pending:
            yield join(pending)

    def prediction(self, index: int) -> Prediction:
        """One batch of inference. Its layers and weights are read one at a time, on lookup."""
        return read_prediction(self._prediction_files[index])

    def losses(self) -> Array | None:
        """The loss of every step that has one, from step 0 on, or None if step 0 has none."""
        if (self.folder / layout.CURVE).exists():
            with opened(self.folder / layout.CURVE) as file:
                expect(file, "loss", FLOATS, (self.trained_steps,))
                return file.get_tensor("loss")
        parts = []
        for path in self._files:
            with opened(path) as file:
                if "loss" not in keys_of(file):
                    break
                parts.append(file.get_tensor("loss"))
        return np.concatenate(parts) if parts else None

    def weights_before(self, step: int) -> Tensors:
        """Those that a recorded step holds."""
        place = bisect_right(self._first_steps, step) - 1
        row = step - self._first_steps[place]
        with opened(self._files[place]) as file:
            return {
                name: file.get_slice(layout.WEIGHTS + name)[row : row + 1].reshape(shape)
                for name, shape in self.manifest.tensors.items()
            }

    def ending_with(self, weights: Tensors) -> "Run":
        """The run as it would be with these final weights, where it has none."""
        finished = copy(self)
        finished._assumed_final = weights
        return finished

    def final_weights(self) -> Tensors | None:
        """The weights after the last step trained, if the run has them."""
        if not (self.folder / layout.FINAL).exists():
            return self._assumed_final
        with opened(self.folder / layout.FINAL) as file:
            for name, shape in self.manifest.tensors.items():
                expect(file, layout.WEIGHTS + name, FLOATS, shape)
            return {name: file.get_tensor(layout.WEIGHTS + name) for name in self.manifest.tensors}

    def experiment(self) -> tuple[Experiment, Tensors] | None:
        """The experiment and starting weights that an engine was given. A port's run has none."""
        if self.manifest.experiment is None:
            return None
        with opened(self.folder / layout.EXPERIMENT) as file:
            for key in keys_of(file):
                expect(file, key, ("F32",))
            tensors = {key: file.get_tensor(key) for key in keys_of(file)}
        try:
            return stored_experiment.unpack(self.manifest.experiment, tensors)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{self.folder} has a damaged experiment: {cause}") from None

    def _find_predictions(self) -> list[Path]:
        paths: list[Path] = []
        for index, name in _numbered(self.folder, layout.PREDICTIONS):
            if index != len(paths):
                raise InputError(
                    f"{self.folder} is damaged: {name} comes after {len(paths)} predictions"
                )
            header = read_header(self.folder / name)
            self.contents.append(header.contents)
            if not header.continues:
                self.chains.append(range(index, index + 1))
            elif self.chains:
                self.chains[-1] = range(self.chains[-1].start, index + 1)
            else:
                raise InputError(f"{self.folder} is damaged: {name} continues, and is the first")
            paths.append(self.folder / name)
        return paths

    def _require_promised(self, promised: int | None, held: int, what: str) -> None:
        if self.manifest.closed and (promised or 0) != held:
            raise InputError(
                f"{self.folder} is damaged: its manifest promises {promised or 0} {what}, "
                f"and its files hold {held}"
            )

    def _count_steps(self, file: Any, groups: _Groups) -> int:
        """Check a steps file against the manifest, and return how many steps it holds."""
        if not self.manifest.tensors:
            raise ValueError('it holds steps, but the manifest lists no "tensors"')
        shape = expect(file, "rows", INTEGERS)
        rows = file.get_tensor("rows")
        if len(shape) != 1 or not rows.size or rows.min() < 1:
            raise ValueError("'rows' must hold a positive count for each step")
        count, total, keys = len(rows), sum(rows.tolist()), keys_of(file)
        for key in self._required(groups):
            expect(file, key, DATA)
        self._has_targets = bool(groups["targets"])
        for group, members in groups.items():
            length, unit = (count, "steps") if group == layout.LAYERS else (total, "rows")
            for key in members.values():
                shape = expect(file, key, DATA)
                if shape[:1] != (length,) or 0 in shape:
                    raise ValueError(
                        f"{key!r} has shape {shape}, and 'rows' promises {length} {unit}"
                    )
        if "loss" in keys:
            expect(file, "loss", FLOATS, (count,))
        for name, shape in self.manifest.tensors.items():
            expect(file, layout.WEIGHTS + name, FLOATS, (count, *shape))
            if layout.GRADIENTS + name in keys:
                expect(file, layout.GRADIENTS + name, FLOATS, (count, *shape))
        return count

    def _groups(self, file: Any) -> _Groups:
        """The file's keys for the batch and the layers: by group, then by name in order."""
        if self.manifest.version == 1:
            plain = {"inputs": {"": "inputs"}, "targets": {"": "targets"}}
            return {group: plain.get(group, {}) for group in layout.GROUPS}
        keys, groups = keys_of(file), {}
        for group in layout.GROUPS:
            held = {key for key in keys if key.partition("/")[0] == group}
            lone = group in layout.BATCH and group in held
            names = [""] if lone else self.manifest.names.get(group, [])
            groups[group] = {
                name: key for name in names if (key := layout.key(group, name)) in held
            }
            if strays := held - set(groups[group].values()):
                problem = f"beside {group!r}" if lone else f'but "{group}" in the manifest lacks it'
                raise ValueError(f"it holds {min(strays)!r}, {problem}")
        return groups

    def _required(self, groups: _Groups) -> list[str]:
        """The keys that a file must have. Inputs and targets are the same in every step."""
        names = self.manifest.names
        if self._files and groups["targets"] and not self._has_targets:
            raise ValueError("it has targets, and the files before it have none")
        targets = names.get("targets", [""] if self._has_targets else [])
        return [
            *(layout.key("inputs", name) for name in names.get("inputs", [""])),
            *(layout.key("targets", name) for name in targets),
        ]

    def _pieces(self, size: int) -> Iterator[Steps]:
        for path in self._files:
            with opened(path) as file:
                rows = file.get_tensor("rows").astype(np.int64)
                groups = self._groups(file)
                groups["weights"] = self._by_weight(file, layout.WEIGHTS)
                keys = [key for members in groups.values() for key in members.values()]
                numbers = sum(prod(file.get_slice(key).get_shape()) for key in keys)
                groups["gradients"] = self._by_weight(file, layout.GRADIENTS)
            edges = np.concatenate([[0], np.cumsum(rows)]).tolist()
            stride = min(max(1, size * len(rows) // numbers), BLOCK_STEPS)
            for start in range(0, len(rows), stride):
                stop = min(start + stride, len(rows))
                steps, batch = slice(start, stop), slice(edges[start], edges[stop])
                yield Steps(rows[steps], **_read(path, groups, steps, batch))

    def _by_weight(self, file: Any, prefix: str) -> dict[str, str]:
        keys = keys_of(file)
        return {name: prefix + name for name in self.manifest.tensors if prefix + name in keys}


def _read(path: Path, groups: _Groups, steps: slice, batch: slice) -> dict[str, Any]:
    """The file is opened anew for each piece: mapped pages count as memory until it closes."""
    with opened(path) as file:
        fields = {"loss": file.get_slice("loss")[steps]} if "loss" in keys_of(file) else {}
        for group, keys in groups.items():
            part = batch if group in layout.BATCH else steps
            arrays = {name: file.get_slice(key)[part] for name, key in keys.items()}
            fields[group] = arrays.get("", arrays) if group in layout.BATCH else arrays
        return fields


def _numbered(folder: Path, pattern: re.Pattern[str]) -> list[tuple[int, str]]:
    found = (pattern.fullmatch(path.name) for path in folder.iterdir())
    return sorted((int(match[1]), match[0]) for match in found if match)
