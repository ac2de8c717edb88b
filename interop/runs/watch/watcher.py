"""Gives a watched model's layers for the batch being recorded, and never those of another."""

import sys
from typing import Any, Protocol

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.runs.watch.generation import GenerateHook, Predict
from interop.runs.watch.passes import Passes
from interop.runs.watch.torch_hooks import TorchHooks
from interop.system.keras_versions import is_layer


class _Hooks(Protocol):
    advice: str
    """How to call the model so that the hooks run."""

    def remove(self) -> None: ...


class Watcher:
    """Its methods raise ValueError."""

    def __init__(self, model: Any, predict: Predict) -> None:
        """`predict` records each pass inside the model's `generate`, if it is Hugging Face's."""
        self._passes = Passes()
        self._hooks = _hook(model, self._passes)
        self._generate: GenerateHook | None = None
        generates = hasattr(model, "generate") and hasattr(model, "generation_config")
        if generates and isinstance(self._hooks, TorchHooks):
            self._generate = GenerateHook(model, predict, self._hooks.begin_early)

    def layers(self, inputs: Arrays, outputs: Arrays) -> Tensors:
        """The layers of the last forward pass, which should have had these inputs or outputs."""
        last, count = self._passes.take()
        if self._generate:
            self._generate.forget_cache()
        if not count:
            raise ValueError(
                f"the watched model has not run since the last record; {self._hooks.advice}"
            )
        if last.problem:
            raise ValueError(last.problem)
        given = list(named(inputs).values())
        if not (
            _within(given, last.inputs)
            or _within(last.inputs, given)
            or any(_within([output], last.outputs) for output in named(outputs).values())
        ):
            if count > 1:
                raise ValueError(
                    f"the watched model ran {count} times since the last record, and the last "
                    "time not on this batch; run the whole batch in one call, just before you "
                    "record it (Keras's predict needs batch_size=len(x))"
                )
            self._passes.warn(
                "the watched model's last call did not have the recorded inputs. Its layers are "
                "recorded all the same, which is right only if it was the same batch"
            )
        return last.layers

    def discard(self) -> None:
        """Forget the last pass, which belongs to a batch that is not recorded."""
        self._passes.take()

    def stop(self) -> None:
        self._hooks.remove()
        if self._generate:
            self._generate.remove()
        self.discard()


def _hook(model: Any, passes: Passes) -> _Hooks:
    # A framework that is not imported yet cannot have made the model.
    if is_layer(model):
        from interop.runs.watch.keras_hooks import KerasHooks

        return KerasHooks(model, passes)
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        return TorchHooks(model, passes)
    raise ValueError(
        f"it is a {type(model).__name__}, and not a torch.nn.Module or a Keras model; "
        "give its layers' outputs as layers="
    )


def _within(some: list[Array], others: list[Array]) -> bool:
    return bool(some) and all(any(_same_rows(one, other) for other in others) for one in some)


def _same_rows(one: Array, other: Array) -> bool:
    """Whether each row has the same values, in any layout, and up to a cast to half precision."""
    if one.size != other.size:
        return False
    rows = min(len(np.atleast_1d(values)) for values in (one, other))
    first, second = (np.sort(values.reshape(rows, -1)) for values in (one, other))
    return np.allclose(first, second, rtol=2.0**-7, atol=2.0**-24, equal_nan=True)
