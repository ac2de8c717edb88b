"""Tokenizers written by hand, right and with planted faults, against references of each family."""

from benchmarks.pipeline.texts.cases import generated, trials

__all__ = ["generated", "trials"]
