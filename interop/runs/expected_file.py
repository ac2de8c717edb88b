"""The file of expected outputs, which a test in C# asserts against. See docs/run-format.md."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from interop.base.arrays import Tensors
from interop.base.errors import InputError
from interop.runs import layout
from interop.system.files import check_file, write_file

VERSION_KEY = "tfmirror.expected"
VERSION = "1"


@dataclass(frozen=True, eq=False)
class ExpectedBatch:
    """In the port's own names and layouts. A lone array has the name ""."""

    number: int
    inputs: Tensors
    outputs: Tensors
    """The reference's."""
    bounds: Tensors


def check_target(path: Path) -> None:
    """Only a file of this kind is ever replaced."""
    check_file(path)
    if path.exists() and not _is_of_this_kind(path):
        raise InputError(
            f"{path} exists, and is not a file that --save-expected saved; choose another name"
        )


def write_expected(path: Path, batches: Iterable[ExpectedBatch]) -> None:
    tensors = {}
    for batch in batches:
        groups = {"inputs": batch.inputs, "outputs": batch.outputs, "bounds": batch.bounds}
        for group, arrays in groups.items():
            for name, values in arrays.items():
                tensors[f"{batch.number}/{layout.key(group, name)}"] = np.asarray(values, order="C")
    metadata = {VERSION_KEY: VERSION, layout.ORDER: json.dumps(list(tensors))}
    write_file(path, safetensors.numpy.save(tensors, metadata))


def _is_of_this_kind(path: Path) -> bool:
    try:
        with safe_open(path, framework="numpy") as file:
            return VERSION_KEY in (file.metadata() or {})
    except SafetensorError:
        return False
