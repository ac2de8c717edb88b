"""Checks the header of a predictions file, and reads it."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from interop.base.arrays import Tensors
from interop.base.errors import InputError
from interop.runs import layout, limits
from interop.runs.answers import TEXT
from interop.runs.files import DATA, FLOATS, expect, keys_of, opened, require_limits, values_start
from interop.runs.prediction import Place, Prediction, StoredTensors
from interop.runs.sources import StoredSource

_TYPES = {"weights": FLOATS, layout.SOURCES: ("U8",)}
"""Of the groups that cannot hold every type."""
_MAY_BE_LONE = ("inputs", "outputs", layout.ANSWERS)
_NEVER_EMPTY = (layout.LAYERS, "weights")


class Contents(NamedTuple):
    """What a prediction holds. Unlike its header, it is small enough to keep for a whole run."""

    has_inputs: bool
    """An empty text may give none."""
    has_outputs: bool
    has_layers: bool
    has_sources: bool
    has_answers: bool


@dataclass(frozen=True, eq=False)
class Header:
    places: dict[str, dict[str, Place]]
    """By group, then by name in the order recorded."""
    trained_steps: int | None
    file_names: list[str | None]
    """Of the sources. A text has none."""
    answer_names: list[str]
    text_answers: Tensors
    continues: bool

    @property
    def contents(self) -> Contents:
        return Contents(
            has_inputs=any(0 not in place.shape for place in self.places["inputs"].values()),
            has_outputs=bool(self.places["outputs"]),
            has_layers=bool(self.places[layout.LAYERS]),
            has_sources=bool(self.file_names),
            has_answers=bool(self.answer_names),
        )


def read_prediction(path: Path) -> Prediction:
    """Layers and weights stay on disk, and the rest is loaded."""
    header = read_header(path)
    groups = {group: StoredTensors(path, places) for group, places in header.places.items()}
    inputs, outputs = dict(groups["inputs"]), dict(groups["outputs"])
    answers = dict(groups[layout.ANSWERS]) | header.text_answers
    sources = [
        StoredSource(name, groups[layout.SOURCES][str(row)].tobytes())
        for row, name in enumerate(header.file_names)
    ]
    _require_valid_texts(path, sources)
    return Prediction(
        inputs=inputs.get("", inputs),
        outputs=outputs.get("", outputs),
        layers=groups["layers"],
        weights=groups["weights"],
        trained_steps=header.trained_steps,
        sources=sources,
        answers={name: answers[name] for name in header.answer_names},
        continues=header.continues,
    )


def read_header(path: Path) -> Header:
    """It reads no values, and refuses a wrong header."""
    with opened(path) as file:
        keys, texts = _ordered_keys(file), _texts(file)
        require_limits(path, layers=sum(key.startswith(f"{layout.LAYERS}/") for key in keys))
        # The library has checked the header, but hides its offsets.
        start = values_start(path)
        with path.open("rb") as stream:
            entries = json.loads(stream.read(start)[8:])
        places: dict[str, dict[str, Place]] = {group: {} for group in layout.PREDICTION}
        answer_names, text_answers = [], {}
        for key in keys:
            group, slash, name = key.partition("/")
            if not name and (slash or group not in _MAY_BE_LONE):
                raise ValueError(f"{key!r} has no name, as in '{group}/NAME'")
            if group == layout.ANSWERS:
                answer_names.append(name)
                if key in texts:
                    text_answers[name] = texts[key]
                    continue
            shape = expect(file, key, _TYPES.get(group, DATA))
            if (0 in shape and group in _NEVER_EMPTY) or len(shape) > layout.MAX_RANK:
                raise ValueError(f"{key!r} has shape {shape}: no values, or too many axes")
            offset = start + entries[key]["data_offsets"][0]
            places[group][name] = Place(offset, DATA[entries[key]["dtype"]], shape)
        file_names = _file_names(file, places[layout.SOURCES])
        _require_inputs(places["inputs"], may_be_empty=bool(file_names))
        for group, names in (*places.items(), (layout.ANSWERS, answer_names)):
            if "" in names and len(names) > 1:
                raise ValueError(f"it holds '{group}/{max(names)}', beside {group!r}")
        return Header(
            places, _trained_steps(file), file_names, answer_names, text_answers, _continues(file)
        )


def _require_inputs(inputs: dict[str, Place], *, may_be_empty: bool) -> None:
    if not inputs:
        raise ValueError("it has no inputs")
    for name, place in inputs.items():
        if 0 in place.shape and not may_be_empty:
            raise ValueError(f"{layout.key('inputs', name)!r} has shape {place.shape}: no values")


def _require_valid_texts(path: Path, sources: list[StoredSource]) -> None:
    for row, source in enumerate(sources):
        if source.file_name is None:
            try:
                source.content.decode()
            except UnicodeDecodeError:
                raise InputError(f"{path} is damaged: 'sources/{row}' is not UTF-8") from None


def _file_names(file: Any, sources: dict[str, Place]) -> list[str | None]:
    if not sources:
        return []
    names = _json(file, layout.SOURCE_NAMES)
    is_list = isinstance(names, list) and all(isinstance(name, str | None) for name in names)
    if not is_list or list(sources) != [str(row) for row in range(len(names))]:
        raise ValueError(
            f'its metadata needs "{layout.SOURCE_NAMES}": a JSON list with a file name or null '
            "for each of 'sources/0', 'sources/1', ..."
        )
    if len(names) > limits.MAX_SOURCES:
        raise ValueError(f"it has {len(names):,} sources, and the limit is {limits.MAX_SOURCES:,}")
    for row, name in enumerate(names):
        size = int(np.prod(sources[str(row)].shape))
        limits.require_source_size(f"'sources/{row}'", size, is_text=name is None)
    return list(names)


def _texts(file: Any) -> Tensors:
    if layout.TEXTS not in file.metadata():
        return {}
    texts = _json(file, layout.TEXTS)
    if not isinstance(texts, dict) or not all(map(_is_text_or_texts, texts.values())):
        raise ValueError(f'"{layout.TEXTS}" must be a JSON object of texts and lists of texts')
    try:
        return {key: np.array(text, TEXT) for key, text in texts.items()}
    except (UnicodeEncodeError, TypeError):
        raise ValueError(f'"{layout.TEXTS}" must hold valid Unicode') from None


def _is_text_or_texts(value: Any) -> bool:
    return all(isinstance(text, str) for text in (value if isinstance(value, list) else [value]))


def _trained_steps(file: Any) -> int | None:
    text = file.metadata().get(layout.TRAINED_STEPS)
    if text is None:
        return None
    if not re.fullmatch("[0-9]{1,18}", text):
        raise ValueError(f'"{layout.TRAINED_STEPS}" in its metadata must be a count of steps')
    return int(text)


def _continues(file: Any) -> bool:
    text = file.metadata().get(layout.CONTINUES, "false")
    if text not in ("true", "false"):
        raise ValueError(f'"{layout.CONTINUES}" in its metadata must be "true" or "false"')
    return bool(text == "true")


def _ordered_keys(file: Any) -> list[str]:
    listed = _json(file, layout.ORDER)
    if not isinstance(listed, list) or not all(isinstance(key, str) for key in listed):
        raise ValueError(f'its metadata needs "{layout.ORDER}": a JSON list of its tensors\' keys')
    if len(set(listed)) < len(listed):
        raise ValueError(f'"{layout.ORDER}" lists {Counter(listed).most_common(1)[0][0]!r} twice')
    if strays := set(filter(_is_known, keys_of(file))) - set(listed):
        raise ValueError(f'it holds {min(strays)!r}, but "{layout.ORDER}" lacks it')
    return list(filter(_is_known, listed))


def _json(file: Any, key: str) -> Any:
    """None if the metadata has no JSON under that key."""
    try:
        return json.loads((file.metadata() or {})[key])
    except (KeyError, json.JSONDecodeError, RecursionError):
        return None


def _is_known(key: str) -> bool:
    return key.partition("/")[0] in layout.PREDICTION
