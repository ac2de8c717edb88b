"""The names of a run's files and tensors. docs/run-format.md describes them."""

import re

FORMAT = "tfmirror-run"
VERSION = 1

MANIFEST = "manifest.json"
FINAL = "final.safetensors"
CURVE = "curve.safetensors"
EXPERIMENT = "experiment.safetensors"
STEPS = re.compile(r"steps-([0-9]{8,18})\.safetensors")
PARTIAL = ".partial"
"""A file has this suffix until it is whole."""

WEIGHTS = "weights/"
GRADIENTS = "gradients/"


def steps_file(first: int) -> str:
    return f"steps-{first:08d}.safetensors"


def is_run_file(name: str) -> bool:
    name = name.removesuffix(PARTIAL)
    return name in (MANIFEST, FINAL, CURVE, EXPERIMENT) or bool(STEPS.fullmatch(name))
