"""The ports' optimizers, in NumPy's float32. Each setting may be PyTorch's or a mistake."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from benchmarks.pytorch.references import warm_cosine
from interop.base.arrays import Array, Tensors


@dataclass
class Rule:
    kind: str
    rate: float
    schedule: Callable[[int], float] = lambda step: 1.0
    momentum: float = 0.9
    rho: float = 0.999
    epsilon: float = 1e-8
    nesterov: bool = False
    as_keras: bool = False
    """Keras's place for ε, or for the rate in SGD."""
    corrects: bool = True
    decay: float = 0.0
    decoupled: bool = False
    decays_vectors: bool = True
    clip: float = 0.0
    forgets: bool = False
    _moments: dict[str, tuple[Array, Array]] = field(default_factory=dict, init=False)

    def __call__(self, step: int, weights: Tensors, gradients: Tensors) -> Tensors:
        rate, scale = self.rate * self.schedule(step), 1.0
        if self.clip:
            norm = np.sqrt(sum((it * it).sum() for it in gradients.values()))
            scale = min(1.0, self.clip / float(norm))
        after = {}
        for name, gradient in gradients.items():
            w, g = weights[name], scale * gradient
            # Keras gives attention's biases an axis for the heads.
            decay = self.decay * (
                self.decays_vectors or not name.endswith(("bias", "beta", "gamma"))
            )
            w, g = (w * (1 - rate * decay), g) if self.decoupled else (w, g + decay * w)
            after[name] = w - self._step(name, 1 if self.forgets else step + 1, rate, g)
        return after

    def _step(self, name: str, t: int, rate: float, g: Array) -> Array:
        m, v = (0 * g, 0 * g) if t == 1 else self._moments[name]
        if self.kind == "sgd":
            g, rate = (rate * g, 1.0) if self.as_keras else (g, rate)
            self._moments[name] = (m := self.momentum * m + g), v
            return rate * (g + self.momentum * m if self.nesterov else m)
        m = self.momentum * m + (1 - self.momentum) * g
        v = v + g * g if self.kind == "adagrad" else self.rho * v + (1 - self.rho) * g * g
        self._moments[name] = m, v
        if self.kind != "adam":
            return (
                rate
                * g
                / (np.sqrt(v + self.epsilon) if self.as_keras else np.sqrt(v) + self.epsilon)
            )
        first, second = (1 - it**t * self.corrects for it in (self.momentum, self.rho))
        if self.as_keras:
            return rate * second**0.5 / first * m / (np.sqrt(v) + self.epsilon)
        return rate / first * m / (np.sqrt(v / second) + self.epsilon)


RULES = {
    "mlp": Rule("adam", 0.01),
    "lenet": Rule("sgd", 0.05, lambda step: 0.5 ** (step // 2)),
    "resnet": Rule("sgd", 0.05, nesterov=True, decay=5e-4),
    "gpt": Rule(
        "adam",
        0.01,
        warm_cosine,
        rho=0.95,
        decay=0.1,
        decoupled=True,
        decays_vectors=False,
        clip=0.5,
    ),
    "encoder": Rule("adam", 0.01),
    "gru": Rule("rmsprop", 0.01, rho=0.99),
    "autoencoder": Rule("adagrad", 0.05, epsilon=1e-10),
}
