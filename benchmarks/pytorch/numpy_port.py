"""The perceptron in NumPy, with a backward pass written by hand and kernels inputs first."""

from typing import Any

import numpy as np

from benchmarks.models.synthetic import Batch
from benchmarks.ports.loop import Evaluation
from interop.base.arrays import Array, Tensors


class NumPyPort:
    def __init__(self, reference: Any, mistake: str, seed: int) -> None:
        self._mistake, self._random = mistake, np.random.default_rng(seed)
        names = (f"{kind}{layer}" for layer in "123" for kind in "wb")
        values = (weight.numpy().T.copy() for weight in reference.state_dict().values())
        self.start = dict(zip(names, values, strict=True))

    def predict(self, x: Array) -> Tensors:
        return self._forward(self.start, x, np.ones((), "f4"))

    def evaluate(self, w: Tensors, batch: Batch) -> Evaluation:
        x, y = batch.inputs, batch.targets
        kept = self._random.random((len(x), 32)) >= 0.25
        gates = (kept / (1 if self._mistake == "dropout not rescaled" else 0.75)).astype("f4")
        layers = self._forward(w, x, gates)
        exps = np.exp(layers["logits"] - layers["logits"].max(1, keepdims=True))
        p, rows = exps / exps.sum(1, keepdims=True), 1 if self._mistake == "summed" else len(x)
        third = (p - np.eye(p.shape[1], dtype="f4")[y]) / rows
        second = third @ w["w3"].T
        if self._mistake != "no derivative of tanh":
            second *= 1 - layers["squashed"] ** 2
        slope = np.where(layers["z1"] > 0, 1, 0.2 * (self._mistake == "leaky")).astype("f4")
        first = second @ w["w2"].T * gates * slope
        gradients: Tensors = {}
        inputs, deltas = (x, layers["dropped"], layers["squashed"]), (first, second, third)
        for n, below, above in zip("123", inputs, deltas, strict=True):
            gradients |= {f"w{n}": below.T @ above, f"b{n}": above.sum(0)}
        return Evaluation(-np.log(p[np.arange(len(x)), y]).sum() / rows, gradients, layers)

    def _forward(self, w: Tensors, x: Array, gates: Array) -> Tensors:
        z1 = x @ w["w1"] + w["b1"]
        layers = {"z1": z1, "hidden": np.maximum(z1, 0.2 * (self._mistake == "leaky") * z1)}
        layers["dropped"] = layers["hidden"] * gates
        layers["z2"] = layers["dropped"] @ w["w2"] + w["b2"]
        layers["squashed"] = np.tanh(layers["z2"])
        return layers | {"logits": layers["squashed"] @ w["w3"] + w["b3"]}
