"""A run's manifest: its format version, its tensors, and whether it was closed."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from interop.arrays import Shapes
from interop.errors import InputError
from interop.runs import layout

MAX_RANK = 16


@dataclass
class Manifest:
    version: int = 1
    engine: str = "port"
    tensors: Shapes = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)
    """The named inputs, targets, sample weights and layers, by group and in order."""
    closed: bool = False
    steps: int | None = None
    """How many steps the files hold. Known once the run is closed."""
    trained_steps: int | None = None
    """How many steps were trained, recorded or not."""
    versions: dict[str, str] = field(default_factory=dict)
    experiment: dict[str, Any] | None = None

    def to_bytes(self) -> bytes:
        fields = {key: value for key, value in asdict(self).items() if value is not None}
        fields["tensors"] = [{"name": name, "shape": shape} for name, shape in self.tensors.items()]
        names = fields.pop("names")
        document = {"format": layout.FORMAT, **fields, **names}
        return json.dumps(document, indent=2).encode() + b"\n"


def read_manifest(folder: Path) -> Manifest:
    path = folder / layout.MANIFEST
    if not path.is_file():
        problem = f"it has no {layout.MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a run: {problem}")
    try:
        return _parse(json.loads(path.read_bytes()))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not JSON ({error})") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(document: Any) -> Manifest:
    if not isinstance(document, dict) or document.get("format") != layout.FORMAT:
        raise ValueError(f'it is not the manifest of a run: "format" must be "{layout.FORMAT}"')
    version = _get(document, "version", int, None)
    if not version:
        raise ValueError('"version" must be a whole number from 1')
    if version > layout.VERSION:
        raise ValueError(
            f"the run has format version {version}, and this tfmirror reads up to "
            f"{layout.VERSION}; upgrade tfmirror"
        )
    groups = layout.GROUPS if version > 1 else ()
    manifest = Manifest(
        version=version,
        engine=_get(document, "engine", str, "port"),
        tensors=_shapes(_get(document, "tensors", list, [])),
        names={group: names for group in groups if (names := _names(document, group))},
        closed=_get(document, "closed", bool, False),
        steps=_get(document, "steps", int, None),
        trained_steps=_get(document, "trained_steps", int, None),
        versions={key: str(value) for key, value in _get(document, "versions", dict, {}).items()},
        experiment=_get(document, "experiment", dict, None),
    )
    if manifest.closed and manifest.steps is None:
        raise ValueError('a closed run must give "steps"')
    return manifest


def _get(document: dict[str, Any], key: str, kind: type, default: Any) -> Any:
    value = document.get(key)
    if value is None:
        return default
    if type(value) is not kind or (isinstance(value, int) and value < 0):
        wanted = {int: "a whole number", str: "text", bool: "true or false", list: "a list"}
        raise ValueError(f'"{key}" must be {wanted.get(kind, "an object")}')
    return value


def _names(document: dict[str, Any], group: str) -> list[str]:
    names = _get(document, group, list, [])
    if not all(isinstance(name, str) and name for name in names):
        raise ValueError(f'"{group}" must be a list of names')
    if len(set(names)) < len(names):
        raise ValueError(f'"{group}" lists {max(names, key=names.count)!r} twice')
    return names


def _shapes(entries: list[Any]) -> Shapes:
    shapes: Shapes = {}
    for number, entry in enumerate(entries):
        match entry:
            case {"name": str(name), "shape": list(shape)} if len(shape) <= MAX_RANK and all(
                type(size) is int and size > 0 for size in shape
            ):
                if name in shapes:
                    raise ValueError(f'"tensors" lists {name!r} twice')
                shapes[name] = tuple(shape)
            case _:
                raise ValueError(f'entry {number} of "tensors" needs a "name" and a "shape"')
    return shapes
