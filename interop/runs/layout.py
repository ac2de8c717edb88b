"""The names of a run's files and tensors. docs/run-format.md describes them."""

import re

FORMAT = "tfmirror-run"
VERSION = 2
"""The newest version. A run says the oldest that can hold it, so that older readers open it."""

MANIFEST = "manifest.json"
FINAL = "final.safetensors"
CURVE = "curve.safetensors"
EXPERIMENT = "experiment.safetensors"
STEPS = re.compile(r"steps-([0-9]{8,18})\.safetensors")
PARTIAL = ".partial"
"""A file has this suffix until it is whole."""

WEIGHTS = "weights/"
GRADIENTS = "gradients/"

BATCH = ("inputs", "targets", "sample_weights")
LAYERS = "layers"
GROUPS = (*BATCH, LAYERS)
"""The groups of tensors whose names the manifest lists, each under the group's own."""


def key(group: str, name: str) -> str:
    """The key of a group's tensor in a steps file. A lone array, named "", has the group's."""
    return f"{group}/{name}" if name else group


def steps_file(first: int) -> str:
    return f"steps-{first:08d}.safetensors"


def is_run_file(name: str) -> bool:
    name = name.removesuffix(PARTIAL)
    return name in (MANIFEST, FINAL, CURVE, EXPERIMENT) or bool(STEPS.fullmatch(name))
