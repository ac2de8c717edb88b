"""Checks the header of a predictions file, and reads it."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from interop.runs import layout
from interop.runs.files import DATA, FLOATS, expect, keys_of, opened, require_limits, values_start
from interop.runs.prediction import Place, Prediction, StoredTensors

Places = dict[str, dict[str, Place]]
"""By group, then by name in the order recorded."""


def read_prediction(path: Path) -> Prediction:
    """It loads the inputs and outputs. Layers and weights stay on disk."""
    located, trained_steps = locate(path)
    groups = {group: StoredTensors(path, places) for group, places in located.items()}
    inputs, outputs = dict(groups["inputs"]), dict(groups["outputs"])
    return Prediction(
        inputs=inputs.get("", inputs),
        outputs=outputs.get("", outputs),
        layers=groups["layers"],
        weights=groups["weights"],
        trained_steps=trained_steps,
    )


def locate(path: Path) -> tuple[Places, int | None]:
    """Where the file's tensors lie, and how many steps came before it.

    It reads only the header, and refuses a wrong one.
    """
    with opened(path) as file:
        keys = _ordered_keys(file)
        require_limits(path, layers=sum(key.startswith(f"{layout.LAYERS}/") for key in keys))
        # The library has checked the header, but hides its offsets.
        start = values_start(path)
        with path.open("rb") as stream:
            header = json.loads(stream.read(start)[8:])
        groups: Places = {group: {} for group in layout.PREDICTION}
        for key in keys:
            group, slash, name = key.partition("/")
            if not name and (slash or group not in ("inputs", "outputs")):
                raise ValueError(f"{key!r} has no name, as in '{group}/NAME'")
            shape = expect(file, key, FLOATS if group == "weights" else DATA)
            if (0 in shape and group != "outputs") or len(shape) > layout.MAX_RANK:
                raise ValueError(f"{key!r} has shape {shape}: no values, or too many axes")
            entry = header[key]
            offset = start + entry["data_offsets"][0]
            groups[group][name] = Place(offset, DATA[entry["dtype"]], shape)
        for group in ("inputs", "outputs"):
            if not groups[group]:
                raise ValueError(f"it has no {group}")
            if "" in groups[group] and len(groups[group]) > 1:
                raise ValueError(f"it holds '{group}/{max(groups[group])}', beside {group!r}")
        return groups, _trained_steps(file)


def _trained_steps(file: Any) -> int | None:
    text = file.metadata().get(layout.TRAINED_STEPS)
    if text is None:
        return None
    if not re.fullmatch("[0-9]{1,18}", text):
        raise ValueError(f'"{layout.TRAINED_STEPS}" in its metadata must be a count of steps')
    return int(text)


def _ordered_keys(file: Any) -> list[str]:
    try:
        listed = json.loads((file.metadata() or {})[layout.ORDER])
    except (KeyError, json.JSONDecodeError, RecursionError):
        listed = None
    if not isinstance(listed, list) or not all(isinstance(key, str) for key in listed):
        raise ValueError(f'its metadata needs "{layout.ORDER}": a JSON list of its tensors\' keys')
    if len(set(listed)) < len(listed):
        raise ValueError(f'"{layout.ORDER}" lists {Counter(listed).most_common(1)[0][0]!r} twice')
    if strays := set(filter(_is_known, keys_of(file))) - set(listed):
        raise ValueError(f'it holds {min(strays)!r}, but "{layout.ORDER}" lacks it')
    return list(filter(_is_known, listed))


def _is_known(key: str) -> bool:
    return key.partition("/")[0] in layout.PREDICTION
