"""Ports that turn sound files into samples or spectrograms. They share no code with the judge."""

from benchmarks.pipeline.sounds.generate import generated
from benchmarks.pipeline.sounds.planted import trials

__all__ = ["generated", "trials"]
