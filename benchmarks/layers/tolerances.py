"""What a fixed tolerance on each layer finds in an ONNX port, by Polygraphy's own comparison."""

from typing import Any

import numpy as np
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER

from benchmarks.layers.port import Seen
from benchmarks.zoo.framework import keras
from interop.arrays import Array
from interop.runs.recorder import Recorder  # noqa

TOLERANCES = (1e-5, 1e-4, 1e-3)
