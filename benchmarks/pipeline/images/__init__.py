"""Programs that turn image files into a model's input: right ones, and ones with faults."""

from benchmarks.pipeline.images.generator import generated
from benchmarks.pipeline.images.planted import trials

__all__ = ["generated", "trials"]
