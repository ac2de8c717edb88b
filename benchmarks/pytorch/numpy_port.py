"""The perceptron in NumPy, with a backward pass written by hand and kernels inputs first."""

from typing import Any

import numpy as np

from benchmarks.pytorch.port import Result
from interop.base.arrays import Array, Tensors


class NumPyPort:
    def __init__(self, reference: Any, mistake: str, seed: int) -> None:
        self._mistake, self._random = mistake, np.random.default_rng(seed)
        names = (f"{kind}{layer}" for layer in "123" for kind in "wb")
        values = (it.numpy().T.copy() for it in reference.state_dict().values())
        self._weights = dict(zip(names, values, strict=True))

    def weights(self) -> Tensors:
        return dict(self._weights)

    def assign(self, weights: Tensors) -> None:
        self._weights |= weights

    def arranged(self, values: Array) -> Array:
        return values

    def predict(self, x: Array) -> tuple[Array, Tensors]:
        layers = self._forward(x, np.ones((), "f4"))
        return layers["logits"], layers

    def step(self, x: Array, y: Array) -> Result:
        w, kept = self._weights, self._random.random((len(x), 32)) >= 0.25
        gates = (kept / (1 if self._mistake == "dropout not rescaled" else 0.75)).astype("f4")
        layers = self._forward(x, gates)
        exps = np.exp(layers["logits"] - layers["logits"].max(1, keepdims=True))
        p, rows = exps / exps.sum(1, keepdims=True), 1 if self._mistake == "summed" else len(x)
        third = (p - np.eye(p.shape[1], dtype="f4")[y]) / rows
        second = third @ w["w3"].T
        if self._mistake != "no derivative of tanh":
            second *= 1 - layers["squashed"] ** 2
        slope = np.where(layers["z1"] > 0, 1, 0.2 * (self._mistake == "leaky")).astype("f4")
        first = second @ w["w2"].T * gates * slope
        gradients: Tensors = {}
        for n, below, above in (
            (1, x, first),
            (2, layers["dropped"], second),
            (3, layers["squashed"], third),
        ):
            gradients |= {f"w{n}": below.T @ above, f"b{n}": above.sum(0)}
        return Result(-np.log(p[np.arange(len(x)), y]).sum() / rows, gradients, layers)

    def _forward(self, x: Array, gates: Array) -> Tensors:
        w = self._weights
        z1 = x @ w["w1"] + w["b1"]
        hidden = np.maximum(z1, 0.2 * (self._mistake == "leaky") * z1)
        z2 = (dropped := hidden * gates) @ w["w2"] + w["b2"]
        logits = (squashed := np.tanh(z2)) @ w["w3"] + w["b3"]
        values = z1, hidden, dropped, z2, squashed, logits
        return dict(
            zip(("z1", "hidden", "dropped", "z2", "squashed", "logits"), values, strict=True)
        )
