"""A few columns of each tensor over many steps, on which a variant can be tried in a moment.

Optimizers treat each column alone, so a sample of columns is enough to fit their constants.
Clipping needs whole norms, so each tensor gets one more column with the norm of all the rest.
"""

from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array, Shapes
from interop.base.verdict import Divergence
from interop.models.protocol import Evaluation
from interop.numerics.packing import Packing
from interop.numerics.rounding import Bounded
from interop.optimizers.chain import Context, Flow, Slices, Transform
from interop.runs.steps import Steps
from interop.training.blocks import Block
from interop.training.prediction import Prediction

_NUMBERS = 4000
_LEAST_COLUMNS = 4
_NO_ROWS = Slices(np.empty(0, int), Bounded(np.empty(0), np.empty(0)))


@dataclass(frozen=True, eq=False)
class _KnownStep(Transform):
    step: Bounded
    by_column = False

    def __call__(self, flow: Flow, context: Context) -> Flow:
        return Flow(self.step)


@dataclass(frozen=True, eq=False)
class ColumnSample:
    block: Block
    evaluation: Evaluation
    real: Array
    """False in the columns that stand for the rest of a tensor."""
    own_update: Transform
    """Stands in for the user's own optimizer, which cannot run on a few columns."""


class ColumnSampler:
    def __init__(self, packing: Packing, steps: int, divergence: Divergence) -> None:
        self._packing, self._divergence = packing, divergence
        self._share = max(_NUMBERS // (steps * len(packing.names)), _LEAST_COLUMNS)
        self._chosen: dict[str, Array] = {}
        self._parts: dict[str, list[Array]] = {}
        self._with_gradient = frozenset(packing.names)
        self._sparse: list[str] = []
        self._has_loss = True

    def add(self, prediction: Prediction) -> None:
        block, evaluation = prediction.block, prediction.evaluation
        self._sparse, self._has_loss = [*(evaluation.slices or [{}])[0]], evaluation.has_loss
        if not self._chosen:
            gradient = np.abs(evaluation.gradient.value[0])
            for name, columns in self._packing.columns.items():
                self._chosen[name] = self._choose(gradient[columns])
            # With the worst element among them, a variant that leaves it wrong fails at once.
            at, shapes = self._divergence, self._packing.shapes
            if at.tensor in shapes and at.mismatch and at.stage != "layer":
                worst = np.ravel_multi_index(at.mismatch.index, shapes[at.tensor])
                self._chosen[at.tensor] = np.union1d(self._chosen[at.tensor], [worst])
        self._with_gradient &= block.with_gradient
        wide = {
            "weights": block.weights,
            "after": block.after,
            "rounding": block.rounding,
            "gradient": block.gradient,
            "expected": evaluation.gradient.value,
            "error": evaluation.gradient.error,
            "penalty_gradient": evaluation.penalty_gradient,
        }
        if evaluation.drift:
            wide["drift"], wide["drift_error"] = evaluation.drift
        if evaluation.squares:
            wide["root"], wide["root_error"] = map(np.sqrt, evaluation.squares)
        if predicted := prediction.stages.get("update"):
            wide["predicted"], wide["predicted_error"] = predicted.expected
        elif prediction.skipped:
            wide["predicted"], wide["predicted_error"] = block.after, np.zeros(block.after.shape)
        parts = {
            **{key: self._narrowed(array) for key, array in wide.items() if array is not None},
            "rows": block.batches.rows,
            "loss": block.loss,
            "expected_loss": evaluation.loss.value,
            "loss_error": evaluation.loss.error,
            "penalties": evaluation.penalties,
        }
        for key, values in parts.items():
            if values is not None:
                self._parts.setdefault(key, []).append(values)

    def build(self) -> ColumnSample:
        whole = {key: np.concatenate(parts) for key, parts in self._parts.items()}
        steps, after = len(whole["rows"]), whole.pop("after")
        predicted = (whole.pop(key, after) for key in ("predicted", "predicted_error"))
        step = Bounded(*(np.vstack([array, whole["weights"][len(after) :]]) for array in predicted))
        step.value[:] = whole["weights"] - step.value
        whole = {key: values for key, values in whole.items() if len(values) == steps}
        shapes: Shapes = {name: (len(chosen) + 1,) for name, chosen in self._chosen.items()}
        squares = Bounded(whole["root"] ** 2, whole["root_error"] ** 2) if "root" in whole else None
        block = Block(
            first=0,
            packing=Packing(shapes, self._packing.state),
            batches=Steps(whole["rows"], np.empty(0), np.empty(0), {}),
            weights=whole["weights"],
            after=after,
            loss=whole.get("loss"),
            gradient=whole.get("gradient"),
            with_gradient=self._with_gradient,
            rounding=whole.get("rounding"),
        )
        evaluation = Evaluation(
            loss=Bounded(whole["expected_loss"], whole["loss_error"]),
            gradient=Bounded(whole["expected"], whole["error"]),
            kink_slack=None,
            out_of_range=np.zeros(steps, bool),
            may_overflow=np.zeros(steps, bool),
            penalties=whole.get("penalties"),
            penalty_gradient=whole.get("penalty_gradient"),
            drift=Bounded(whole["drift"], whole["drift_error"]) if "drift" in whole else None,
            squares=squares,
            slices=[dict.fromkeys(self._sparse, _NO_ROWS)] * steps if self._sparse else None,
            has_loss=self._has_loss,
        )
        real = np.concatenate([np.arange(size) < size - 1 for (size,) in shapes.values()])
        return ColumnSample(block, evaluation, real, _KnownStep(step))

    def _choose(self, gradient: Array) -> Array:
        """Columns with gradients of every size: clipping shows in the large, ε in the small."""
        ranks = np.linspace(0, len(gradient) - 1, min(self._share, len(gradient)))
        return np.argsort(-gradient)[ranks.round().astype(int)]

    def _narrowed(self, packed: Array) -> Array:
        pieces = []
        for name, chosen in self._chosen.items():
            tensor = packed[:, self._packing.columns[name]]
            rest = np.delete(tensor, chosen, axis=1)
            pieces += [tensor[:, chosen], np.linalg.norm(rest, axis=1, keepdims=True)]
        return np.hstack(pieces)
