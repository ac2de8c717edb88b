"""Reports the calls of a Keras model and its layers. Keras has no hooks, so `call` is wrapped."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from keras.src.backend.common.symbolic_scope import in_symbolic_scope

from interop.runs.watch.passes import Passes
from interop.system.keras_versions import KERAS_2, KERAS_3, is_keras, is_layer, keras_of

_IN_A_GRAPH = "the model ran inside a tf.function, where its layers have no values"


class KerasHooks:
    advice = "call it eagerly, outside any tf.function, before each record"

    def __init__(self, model: Any, passes: Passes) -> None:
        if _is_graph(model):
            raise ValueError("its call is a tf.function, which hides its layers; remove that")
        self._passes = passes
        self._wrapped: set[int] = set()
        self._undo: list[Callable[[], None]] = []
        self._wrap(model, "")
        if is_keras(model, "Model"):
            # So that predict and train_on_batch run the hooks in every call.
            self._undo.append(functools.partial(_set_eager, model, model.run_eagerly))
            _set_eager(model, True)

    def remove(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _wrap(self, layer: Any, name: str) -> None:
        method = "quantized_call" if getattr(layer, "quantization_mode", None) else "call"
        call, own = getattr(layer, method), vars(layer).get(method)

        @functools.wraps(call)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if in_symbolic_scope():  # Keras is only working out shapes.
                return call(*args, **kwargs)
            if "tensorflow" in sys.modules and sys.modules["tensorflow"].inside_function():
                self._passes.spoil(f"{_IN_A_GRAPH}; {self.advice}, and watch it after compile()")
                return call(*args, **kwargs)
            self._wrap_new_children(layer, name)
            if name:
                self._passes.enter(name)
                self._passes.leave(name, output := call(*args, **kwargs))
            else:
                self._passes.begin((args, kwargs))
                self._passes.end(output := call(*args, **kwargs))
            return output

        def unwrap() -> None:
            if vars(layer).get(method) is watched:
                del vars(layer)[method]
                vars(layer).update({} if own is None else {method: own})

        if _is_graph(layer) and _children(layer):
            self._passes.warn(f"{name!r} is a tf.function, so the layers in it are not recorded")
        vars(layer)[method] = watched
        self._wrapped.add(id(layer))
        self._undo.append(unwrap)

    def _wrap_new_children(self, layer: Any, name: str) -> None:
        """Done at each call, since a layer may make its children when it is built."""
        for child in [] if _is_graph(layer) else _children(layer):
            if id(child) not in self._wrapped:
                self._wrap(child, f"{name}/{child.name}" if name else child.name)


def _children(layer: Any) -> list[Any]:
    """Those of a model or a custom layer. Keras's own layers, such as an LSTM, count as one."""
    if is_keras(layer, "Model"):
        return layer.layers
    packages = f"{KERAS_2}.", f"{KERAS_3}."
    base = next(kind for kind in type(layer).__mro__ if kind.__module__.startswith(packages))
    if base is not keras_of(layer).layers.Layer:
        return []
    return list(filter(is_layer, layer._flatten_layers(include_self=False, recursive=False)))


def _is_graph(layer: Any) -> bool:
    return hasattr(type(layer).call, "get_concrete_function")


def _set_eager(model: Any, eager: bool) -> None:
    model.run_eagerly = eager
    model.train_function = model.test_function = model.predict_function = None
