"""The names of a run's files and tensors. docs/run-format.md describes them."""

import re
from pathlib import Path
from typing import Literal, get_args

FORMAT = "tfmirror-run"
VERSION = 3
"""The one that is written. Every earlier one is read."""

MANIFEST = "manifest.json"
FINAL = "final.safetensors"
CURVE = "curve.safetensors"
EXPERIMENT = "experiment.safetensors"
STEPS = re.compile(r"steps-([0-9]{8,18})\.safetensors")
PREDICTIONS = re.compile(r"predictions-([0-9]{8,18})\.safetensors")
PARTIAL = ".partial"
"""A file has this suffix until it is whole."""

WEIGHTS = "weights/"
GRADIENTS = "gradients/"

BATCH = ("inputs", "targets", "sample_weights")
LAYERS = "layers"
GROUPS = (*BATCH, LAYERS)
"""The groups of tensors whose names the manifest lists, each under the group's own."""
SOURCES = "sources"
ANSWERS = "answers"
PREDICTION = ("inputs", "outputs", LAYERS, "weights", SOURCES, ANSWERS)
"""The groups of a predictions file."""
ORDER = "tfmirror.order"
"""The metadata that lists a file's keys in order, since safetensors keeps none."""
TRAINED_STEPS = "tfmirror.trained_steps"
"""The metadata of a predictions file that says how many steps came before it."""
CONTINUES = "tfmirror.continues"
"""The metadata that says "true" if a prediction decodes on from the one before it."""
SOURCE_NAMES = "tfmirror.sources"
"""The metadata that lists each source's file name, or null for a text."""
TEXTS = "tfmirror.texts"
"""The metadata that holds the answers which are text, by key."""
MAX_RANK = 16

Precision = Literal["float32", "tf32", "bfloat16", "float16"]
PRECISIONS: tuple[str, ...] = get_args(Precision)
ANY_PRECISION = f"{', '.join(PRECISIONS[:-1])} or {PRECISIONS[-1]}"


def key(group: str, name: str) -> str:
    """The key of a group's tensor in its file. A lone array, named "", has the group's."""
    return f"{group}/{name}" if name else group


def steps_file(first: int) -> str:
    return f"steps-{first:08d}.safetensors"


def predictions_file(index: int) -> str:
    return f"predictions-{index:08d}.safetensors"


def is_run_file(name: str) -> bool:
    name = name.removesuffix(PARTIAL)
    numbered = STEPS.fullmatch(name) or PREDICTIONS.fullmatch(name)
    return name in (MANIFEST, FINAL, CURVE, EXPERIMENT) or bool(numbered)


def holds_run(folder: Path) -> bool:
    """Of any version, damaged or not."""
    manifest = folder / MANIFEST
    return manifest.is_file() and FORMAT.encode() in manifest.read_bytes()
