"""What the zoo knows of one model: how to build it, feed it and train it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.models.framework import keras, layers_of
from benchmarks.models.synthetic import Batch


@dataclass(frozen=True)
class Optimizer:
    """A class in `keras.optimizers`, and its arguments."""

    kind: str
    learning_rate: Any
    settings: Mapping[str, Any] = field(default_factory=dict)

    def build(self) -> Any:
        return getattr(keras.optimizers, self.kind)(self.learning_rate, **self.settings)


def _classes_from_logits() -> dict[str, Any]:
    return {"loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True)}


@dataclass(frozen=True)
class Entry:
    name: str
    network: Callable[[], Any]
    """Makes the model in Keras's current float type. Every layer with weights has a set name."""
    batch: Callable[[np.random.Generator], Batch]
    optimizer: Optimizer
    compile_arguments: Callable[[], dict[str, Any]] = _classes_from_logits
    loss: Callable[[Any, Any, Any], Any] | None = None
    """`loss(model, inputs, targets)`, for a `tf.Module` or a model with its own `train_step`."""
    class_weight: Mapping[int, float] | None = None
    cell_dropout: bool = False
    """It drops out inside a recurrent cell, where no layer's output shows the mask."""

    def build(self, seed: int = 0, *, cell_dropout: bool = True) -> Any:
        """A new model, compiled if it is a Keras model. The same seed gives the same weights."""
        keras.utils.set_random_seed(seed)
        model = self.network()
        if isinstance(model, keras.Model):
            model.compile(self.optimizer.build(), **self.compile_arguments())
        if self.cell_dropout and not cell_dropout:
            for layer in layers_of(model, keras.layers.RNN):
                layer.cell.dropout = 0.0
        return model

    def reference(self, seed: int = 0) -> dict[str, Any]:
        """The arguments of `interop.check`, round a new model."""
        model = self.build(seed)
        if isinstance(model, keras.Model):
            return {"model": model, "without_dropout": self.cell_dropout}
        return {"model": model, "loss": self.loss, "optimizer": self.optimizer.build()}

    def batches(self, seed: int, count: int) -> Iterator[Batch]:
        rng = np.random.default_rng(seed)
        for _ in range(count):
            batch = self.batch(rng)
            if self.class_weight:
                weights = [self.class_weight[int(label)] for label in batch.targets.ravel()]
                batch = batch._replace(sample_weights=np.array(weights))
            yield batch.map(lambda a: a.astype("float32" if a.dtype.kind == "f" else "int32"))


def in_zoo(*fields: Any, **options: Any) -> Callable[[Callable[[], Any]], Entry]:
    """Turns a `network` into the entry of its name, with these further fields."""
    return lambda network: Entry(network.__name__.replace("_", "-"), network, *fields, **options)
