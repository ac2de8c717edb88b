"""A SavedModel's serving signature, as a `tf.Module`."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from interop.base.errors import InputError
from interop.frontends.tensorflow.saved.inlined import InlinedFunction
from interop.text.names import listed

_SERVING = "serving_default"


class SavedSignature(tf.Module):  # type: ignore[misc]
    """It declares its inputs as a functional Keras model does. Its weights keep their names."""

    def __init__(self, folder: Path, loaded: Any) -> None:
        super().__init__()
        names = list(loaded.signatures)
        if _SERVING not in names and len(names) != 1:
            has = f"the signatures {listed(names)}" if names else "no signature"
            raise InputError(f"{folder} has {has}; save it with one named {_SERVING!r}")
        self._function = loaded.signatures[_SERVING if _SERVING in names else names[0]]
        self._inlined = InlinedFunction(self._function.graph)
        self._layers = list(self._inlined.normalizations.values())
        self._loaded = loaded  # The function's tables last only as long as this.
        specs = sorted(self._function.structured_input_signature[1].items())
        self.inputs = [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in specs]
        self.input = list(self.inputs)
        for variable in self._function.variables:
            name = variable.name.removesuffix(":0")
            while hasattr(self, name):
                name += "_"
            setattr(self, name, variable)

    def __call__(self, inputs: Any) -> dict[str, Any]:
        function, arguments = self._function, tf.nest.flatten(inputs)
        if tf.executing_eagerly():
            names = [spec.name for spec in self.inputs]
            return function(**dict(zip(names, arguments, strict=True)))
        outer = tf.compat.v1.get_default_graph()
        for variable in function.variables:
            outer.watch_variable(variable)
        captured = [outer.capture(tensor) for tensor in function.captured_inputs]
        outputs = self._inlined([*arguments, *captured])
        return tf.nest.pack_sequence_as(function.structured_outputs, outputs)
