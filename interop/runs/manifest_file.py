"""Reads and validates manifest.json. Only readers import this, so recording needs no pydantic."""

import json
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from interop.base.errors import InputError
from interop.runs import layout
from interop.runs.manifest import Manifest


def _once_each(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError(f"lists {Counter(names).most_common(1)[0][0]!r} twice")
    return names


_COUNT = "a whole number"
_Names = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    AfterValidator(_once_each),
    Field(description="a list of names"),
]


class _Strict(BaseModel):
    """A field's description completes the message '"KEY" must be ...'."""

    model_config = ConfigDict(strict=True, defer_build=True)


class _Tensor(_Strict):
    name: str
    shape: list[PositiveInt] = Field(max_length=layout.MAX_RANK)


class _Version1(_Strict):
    version: PositiveInt = Field(description=f"{_COUNT} from 1")
    engine: str = Field("port", description="text")
    recorded_at: str | None = Field(None, description="text")
    tensors: list[_Tensor] = Field([], description="a list")
    closed: bool = Field(False, description="true or false")
    steps: NonNegativeInt | None = Field(None, description=_COUNT)
    trained_steps: NonNegativeInt | None = Field(None, description=_COUNT)
    versions: dict[str, Any] = Field({}, description="an object")
    experiment: dict[str, Any] | None = Field(None, description="an object")

    @field_validator("recorded_at")
    @classmethod
    def _has_offset(cls, text: str) -> str:
        try:
            if datetime.fromisoformat(text).tzinfo is not None:
                return text
        except ValueError:
            pass
        raise ValueError("must be a time with its offset, such as 2026-01-31T09:30:00+01:00")

    @field_validator("tensors")
    @classmethod
    def _are_distinct(cls, tensors: list[_Tensor]) -> list[_Tensor]:
        _once_each([tensor.name for tensor in tensors])
        return tensors

    @model_validator(mode="after")
    def _counts_its_steps(self) -> Self:
        if self.closed and self.steps is None:
            raise ValueError('a closed run must give "steps"')
        return self


class _Version2(_Version1):
    precision: layout.Precision = Field("float32", description=layout.ANY_PRECISION)
    predictions: NonNegativeInt | None = Field(None, description=_COUNT)
    inputs: _Names = []
    targets: _Names = []
    sample_weights: _Names = []
    layers: _Names = []


def read_manifest(folder: Path) -> Manifest:
    path = folder / layout.MANIFEST
    if not path.is_file():
        problem = f"it has no {layout.MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a run: {problem}")
    try:
        return _parse(json.loads(path.read_bytes()))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not JSON ({error})") from None
    except ValidationError as error:
        raise InputError(f"{path}: {_first_problem(error)}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(document: Any) -> Manifest:
    if not isinstance(document, dict) or document.get("format") != layout.FORMAT:
        raise ValueError(f'it is not the manifest of a run: "format" must be "{layout.FORMAT}"')
    version = document.get("version")
    if isinstance(version, int) and version > layout.VERSION:
        raise ValueError(
            f"the run has format version {version}, and this tfmirror reads up to "
            f"{layout.VERSION}; upgrade tfmirror"
        )
    schema = _Version1 if version == 1 else _Version2  # Version 3 adds no key.
    given = {key: value for key, value in document.items() if value is not None}
    fields = dict(schema.model_validate(given))
    return Manifest(
        tensors={tensor.name: tuple(tensor.shape) for tensor in fields.pop("tensors")},
        names={group: names for group in layout.GROUPS if (names := fields.pop(group, None))},
        versions={library: str(number) for library, number in fields.pop("versions").items()},
        **fields,
    )


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = problem["loc"]
    if problem["type"] == "value_error":
        return " ".join([*(f'"{key}"' for key in place), str(problem["ctx"]["error"])])
    if not place:
        return problem["msg"]
    if place[0] == "tensors" and len(place) > 1:
        return f'entry {place[1]} of "tensors" needs a "name" and a "shape"'
    return f'"{place[0]}" must be {_Version2.model_fields[str(place[0])].description}'
