"""Scores the verdict on models of the kinds that people port.

from benchmarks.zoo.keras_training import record
from benchmarks.zoo.models import MODELS

record(MODELS["mnist-convnet"], "convnet.run")
interop.check("convnet.run", **MODELS["mnist-convnet"].reference())
"""
