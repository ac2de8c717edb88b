"""Records a port's training or inference from Python. It imports no framework."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from interop.base.arrays import Arrays, Tensors, named
from interop.base.errors import InputError
from interop.runs import layout
from interop.runs.answers import read_answers
from interop.runs.arguments import read_arrays, read_gradients, read_layers, read_loss, read_weights
from interop.runs.batch import Batch, Names, read_batch
from interop.runs.prediction import Prediction
from interop.runs.sources import read_sources
from interop.runs.steps import Steps
from interop.runs.uneven_rows import uneven_rows
from interop.runs.watch.watcher import Watcher
from interop.runs.writer import RunWriter

_log = logging.getLogger(__name__)


class Recorder:
    """Writes each training step or prediction to a run folder, for `tfmirror check`.

    Leaving a `with` block closes the run, except by an exception: the steps so far stay readable,
    and the run shows that it was cut short.

    Args:
        path: A new or empty folder.
        max_steps: How many steps to keep, from the first, and how many predictions. One that
            `continues` counts with the one before it. None keeps them all.
        overwrite: Whether to replace a run that the folder already holds.
        precision: How the port computes: "float32", "tf32", "bfloat16" or "float16". For mixed
            precision, give the lower one.

    Example:
        with interop.Recorder("port.run") as recorder:
            for x, y in batches:
                loss, gradients = loss_and_gradients(weights, x, y)
                recorder.step(x, y, weights, loss, gradients)
                weights = updated(weights, gradients)
            recorder.finish(weights)
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        max_steps: int | None = 200,
        overwrite: bool = False,
        precision: str = "float32",
    ) -> None:
        if max_steps is not None and max_steps < 1:
            raise InputError(f"max_steps is {max_steps}; it must be at least 1, or None for all")
        if precision not in layout.PRECISIONS:
            raise InputError(f"precision is {precision!r}; it must be {layout.ANY_PRECISION}")
        folder = Path(path).absolute()
        self._writer = RunWriter(folder, "port", precision=precision, overwrite=overwrite)
        self._max_steps = max_steps
        self._trained = 0
        self._predicted = 0
        self._sequences = 0
        """The predictions that continue no other."""
        self._can_continue = False
        self._watcher: Watcher | None = None
        self._names: Names | None = None

    def step(
        self,
        inputs: Any,
        targets: Any,
        weights: Mapping[str, Any],
        loss: Any = None,
        gradients: Mapping[str, Any] | None = None,
        *,
        sample_weights: Any = None,
        layers: Mapping[str, Any] | None = None,
    ) -> None:
        """Record one step. It is on disk on return, so the arrays are free to change.

        An array is anything that NumPy can convert, or a tensor or variable of TensorFlow, Keras
        or PyTorch, on any device and in any precision. A target, sample weight, gradient or layer
        of None counts as not recorded.

        Args:
            inputs: The batch, with one row for each example: an array, a list of arrays in the
                model's order, or a dict by name. A list of arrays is read as the rows of one
                array where the number of rows says so. A dict is never in doubt.
            targets: Its targets or labels, in the same forms. None if the loss needs none.
            weights: The weights from before this step's update, by name. They may include state
                that is not trained, such as moving averages and counters.
            loss: The loss of those weights on this batch.
            gradients: Its gradients, under the names of their weights.
            sample_weights: The weight of each example in the loss, in the same forms as `targets`.
            layers: The outputs of any of the layers, by name and in the order computed. A
                dropout layer's output shows the check which elements were dropped.

        Raises:
            TfmirrorError: A value has the wrong shape or type. The step is then not recorded.

        Example:
            recorder.step(
                {"tokens": tokens, "age": age}, labels, weights, loss, gradients,
                sample_weights=class_weights[labels], layers={"dropout": dropped},
            )
        """
        with self._at(f"step {self._trained}"):
            if self._keeps(self._trained, "steps"):
                batch, guessed = read_batch(inputs, targets, sample_weights, self._names)
                tensors = read_weights(weights, self._writer.manifest.tensors)
                step = Steps(
                    np.array([batch.rows]),
                    batch.inputs,
                    batch.targets,
                    _stacked(tensors),
                    None if loss is None else read_loss(loss),
                    _stacked({} if gradients is None else read_gradients(gradients, tensors)),
                    batch.sample_weights,
                    _stacked(self._layers(layers, batch.inputs, {})),
                )
                self._writer.append(step)
                self._names = batch.names
                if guessed:
                    self._tell_the_guess(batch)
        self._trained += 1

    def predict(
        self,
        inputs: Any,
        outputs: Any = None,
        *,
        layers: Mapping[str, Any] | None = None,
        weights: Mapping[str, Any] | None = None,
        sources: Iterable[str | os.PathLike[str]] | None = None,
        answers: Any = None,
        continues: bool = False,
    ) -> None:
        """Record one batch of inference. It is on disk on return.

        In a run that trains, it is held to the weights after the steps recorded so far.

        Args:
            inputs: What the model was given: an array, a list or tuple of arrays in the model's
                order, a dict or a dataclass. Nested ones get dotted names. None, caches and
                whatever else is not a tensor are skipped.
            outputs: What it returned, in the same forms, Hugging Face's `ModelOutput` among them.
                Leave it out to check only the preprocessing, or the layers written so far.
            layers: The outputs of any of the layers, in the order computed, under the port's own
                names and in its own layout.
            weights: The port's weights by name. Without them, the reference's are assumed,
                or the run's own if it trains.
            sources: What the program was given, one for each row. A `str` is a text, and a `Path`
                is a file, which is copied into the run. Rows of token ids that differ in length
                become a prediction each.
            answers: What the program finally gives: an array, strings, or lists and dicts of them.
            continues: Whether this call decodes on from the one before it, with a cache. `inputs`
                then holds only the new tokens. Outputs may cover only the last position, here and
                in the first call.

        Raises:
            TfmirrorError: A value has the wrong type, or the batch is too large for a run.

        Example:
            recorder.predict(x, scores, layers={"conv": features, "pool": pooled})
            recorder.predict(pixels, scores, sources=[Path("cat.jpg")], answers=["tabby"])
            recorder.predict(next_token, logits, continues=True)
        """
        if isinstance(sources, list | tuple) and (rows := uneven_rows(inputs, len(sources))):
            with self._at(f"prediction {self._predicted}"):
                if continues or any(part is not None for part in (outputs, layers, answers)):
                    raise ValueError(
                        "the rows of the inputs are not one batch, so no model took them; with "
                        "outputs, layers or answers, record the padded batch, or each source alone"
                    )
            for row, source in zip(rows, sources, strict=True):
                self.predict(row, weights=weights, sources=[source])
            return
        with self._at(f"prediction {self._predicted}"):
            if continues and not self._can_continue:
                raise ValueError(
                    "it continues, and the call before it is not in the run; record the prompt "
                    "first, without continues"
                )
            self._can_continue = False
            sequence = self._sequences - bool(continues)
            if self._keeps(sequence, "predictions", warns=not continues):
                # An empty text may have no tokens.
                given = read_arrays("inputs", inputs, may_be_empty=sources is not None)
                returned: Arrays = {}
                if outputs is not None:
                    returned = read_arrays("outputs", outputs, may_be_empty=True)
                tensors = {} if weights is None else read_weights(weights, {})
                prediction = Prediction(
                    inputs=given,
                    outputs=returned,
                    layers=self._layers(layers, given, returned),
                    weights=tensors,
                    trained_steps=self._trained,
                    sources=() if sources is None else read_sources(sources),
                    answers={} if answers is None else read_answers(answers),
                    continues=bool(continues),
                )
                self._writer.append_prediction(prediction)
        self._predicted += 1
        self._sequences, self._can_continue = sequence + 1, True

    def watch(self, model: Any) -> None:
        """Hook a model, so that `step` and `predict` record the layers of its last forward pass.

        Their own `layers` are added, and win. The hooks are removed when the run closes. Until
        then, a Keras model runs eagerly. Each pass inside a Hugging Face model's `generate` is
        recorded as a prediction, with no call of `predict`.

        Args:
            model: A `torch.nn.Module` or a Keras model.

        Raises:
            TfmirrorError: It is neither, it is compiled, or a model is watched already.

        Example:
            recorder.watch(model)
            recorder.predict(x, model(x))
        """
        with self._at("cannot watch the model"):
            if self._watcher:
                raise ValueError("one is watched already; watch a model that holds both")
            self._watcher = Watcher(model, self.predict)

    def finish(self, weights: Mapping[str, Any]) -> None:
        """Store the final weights, so that the last update is checked too, and close the run.

        Args:
            weights: The weights after the last step, under the same names as in `step`.
        """
        with self._at(f"step {self._trained}"):
            final = read_weights(weights, self._writer.manifest.tensors)
        self._stop_watching()
        self._writer.close(final, trained_steps=self._trained)

    def close(self) -> None:
        """Mark the run as whole. Closing twice does no harm."""
        self._stop_watching()
        if not self._writer.manifest.closed:
            self._writer.close(trained_steps=self._trained)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stop_watching()
        if error is None:
            self.close()

    def _keeps(self, count: int, what: str, *, warns: bool = True) -> bool:
        """Whether there is room after `count` steps or predictions."""
        if self._max_steps is None or count < self._max_steps:
            return True
        if count == self._max_steps and warns:
            _log.warning(
                "tfmirror: %s keeps the first %d %s; set max_steps to keep more",
                self._writer.folder.name,
                count,
                what,
            )
        if self._watcher:
            self._watcher.discard()
        return False

    def _layers(self, given: Mapping[str, Any] | None, inputs: Arrays, outputs: Arrays) -> Tensors:
        explicit = {} if given is None else read_layers(given)
        return (self._watcher.layers(inputs, outputs) if self._watcher else {}) | explicit

    def _stop_watching(self) -> None:
        if self._watcher:
            self._watcher.stop()
            self._watcher = None

    def _tell_the_guess(self, batch: Batch) -> None:
        _log.warning(
            "tfmirror: in %s, a list of arrays could be several tensors or the rows of one, and "
            "is read as %d input(s) and %d target(s) of %d rows; give a dict, or one array, to "
            "leave no doubt",
            self._writer.folder.name,
            len(named(batch.inputs)),
            len(named(batch.targets)),
            batch.rows,
        )

    @contextmanager
    def _at(self, place: str) -> Iterator[None]:
        """Require an open run, and name the run and the place in any error."""
        try:
            if self._writer.manifest.closed:
                raise ValueError("the run is already closed")
            yield
        except ValueError as error:
            raise InputError(f"{self._writer.folder}, {place}: {error}") from None


def _stacked(tensors: Tensors) -> Tensors:
    return {name: values[np.newaxis] for name, values in tensors.items()}
