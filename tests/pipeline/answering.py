"""Checks one prediction's answers against a `postprocess`."""

from tempfile import TemporaryDirectory

import numpy as np

import interop


def check(postprocess, outputs, answers, *, inputs=None, sources=None, **options):
    with TemporaryDirectory() as folder:
        with interop.Recorder(f"{folder}/port.run") as recorder:
            inputs = np.ones((1, 1), np.float32) if inputs is None else inputs
            recorder.predict(inputs, outputs, sources=sources, answers=answers)
        return interop.check(f"{folder}/port.run", postprocess=postprocess, **options)


def result(*arguments, **options):
    """The causes of a run that diverges, the doubt of one that is inconclusive, or the outcome."""
    verdict = check(*arguments, **options)
    if verdict.outcome == "inconclusive":
        return verdict.reason.id
    return " ".join(fault.cause.id for fault in verdict.pipeline_faults) or verdict.outcome


def floats(values):
    return np.array(values, np.float32)


def softmax(values):
    terms = np.exp(values - values.max(axis=-1, keepdims=True))
    return terms / terms.sum(axis=-1, keepdims=True)


def sigmoid(values):
    return 1 / (1 + np.exp(-values))
