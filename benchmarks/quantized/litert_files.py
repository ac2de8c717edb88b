"""Converts a copy of a Keras model, perhaps with a fault, with LiteRT's own converter."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from benchmarks.layers.port import channels_first
from benchmarks.models.framework import keras, layers, layers_of, tf
from benchmarks.quantized.models import Subject
from benchmarks.quantized.quantizer import Fault, Rounded
from interop.base.arrays import Array
from interop.litert.flatbuffer import pack, unpack

_INTEGER, _INTEGER_ENDS = "full integer", "full integer, by tensor, with uint8 at both ends"
_DYNAMIC, _FLOAT16 = "dynamic range", "float16"
_KEYS = ("flipped", "transposed", "no bias", "epsilon", "linear", "unscaled")


class LitertQuantizer:
    name = "litert"

    def __init__(self, subject: Subject, model: Any, folder: Path) -> None:
        self._subject, self._model, self._path = subject, model, folder / "port.tflite"
        self._function: Any = None
        self.forms = [*(() if subject.has_mask else (_INTEGER, _INTEGER_ENDS)), _DYNAMIC, _FLOAT16]
        self.forms_for_faults = self.forms[:1]

    def can_plant(self, key: str, layer: Any) -> bool:
        return key in _KEYS or (key == "padding" and isinstance(layer, layers.ZeroPadding2D))

    def plant(self, fault: Fault) -> None:
        inputs = self._subject.checked_rows()
        self._copy = self._subject.build()
        self._copy(inputs)
        self._copy.set_weights(self._model.get_weights())
        for layer, key in fault.items():
            _plant(layers_of(self._copy)[layers_of(self._model).index(layer)], key)
        call = tf.function(lambda x: self._copy(x, training=False), autograph=False)
        self._function = call.get_concrete_function(tf.TensorSpec(inputs.shape, inputs.dtype, "x"))

    def write_float(self) -> Path:
        return self._converted(self._converter())

    def write(self, form: str, calibration: list[Array]) -> Path:
        converter = self._converter()
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if form == _FLOAT16:
            converter.target_spec.supported_types = [tf.float16]
        elif form != _DYNAMIC:
            converter.representative_dataset = lambda: ([batch] for batch in calibration)
        if form == _INTEGER_ENDS:
            converter.inference_input_type = converter.inference_output_type = tf.uint8
            converter._experimental_disable_per_channel = True
        return self._converted(converter)

    def write_with_range(self, calibration: list[Array], tensor: Rounded, factor: float) -> Path:
        """The converter takes no range from its user, but its two halves can be run apart."""
        converter = self._converter()
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([batch] for batch in calibration)
        converter._experimental_calibrate_only = True
        model = unpack(self._converted(converter).read_bytes())
        seen = (own.quantization for own in model.subgraphs[0].tensors)
        ranges = [own for own in seen if own and own.min is not None]
        # The second half renames the tensors, so this one is known by its range.
        own = min(ranges, key=lambda own: abs(np.ptp([*own.min, *own.max, 0]) - 255 * tensor.step))
        own.min, own.max = own.min * factor, own.max * factor
        convert = sys.modules["tensorflow.lite.python.convert"]
        with _quietly():
            self._path.write_bytes(convert.mlir_quantize(pack(model)))
        return self._path

    def rounded(self, path: Path, inputs: Array) -> list[Rounded]:
        interpreter = Interpreter(
            model_content=path.read_bytes(),
            experimental_preserve_all_tensors=True,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        [given] = interpreter.get_input_details()
        step, zero = given["quantization"]
        fed = np.clip(np.rint(inputs / step + zero), 0, 255).astype(np.uint8) if step else inputs
        interpreter.set_tensor(given["index"], fed)
        interpreter.invoke()
        operators = unpack(path.read_bytes()).subgraphs[0].operators
        computed = {tensor for operator in operators for tensor in operator.outputs}
        found = []
        for tensor in interpreter.get_tensor_details():
            step, zero = tensor["quantization"]
            if step and tensor["index"] in computed:
                values = (interpreter.get_tensor(tensor["index"]).astype(np.float32) - zero) * step
                found.append(Rounded(tensor["name"], channels_first(values)[0].numpy(), step, zero))
        return found

    def _converter(self) -> Any:
        frozen = sys.modules["tensorflow.python.framework.convert_to_constants"]
        with _quietly():
            function = frozen.convert_variables_to_constants_v2(self._function)
            return tf.lite.TFLiteConverter.from_concrete_functions([function])

    def _converted(self, converter: Any) -> Path:
        with _quietly():
            self._path.write_bytes(converter.convert())
        return self._path


def _plant(layer: Any, key: str) -> None:
    match key:
        case "flipped":
            layer.kernel.assign(layer.kernel.numpy()[::-1, ::-1])
        case "transposed":
            layer.kernel.assign(layer.kernel.numpy().T)
        case "no bias":
            for weight in layer.weights:
                if weight.name in ("bias", "beta"):
                    weight.assign(np.zeros(weight.shape))
        case "epsilon":
            layer.epsilon = 1e-5
        case "linear" if isinstance(layer, layers.ReLU):
            layer.call = lambda x: x
        case "linear":
            layer.activation = keras.activations.linear
        case "padding":
            layer.padding = tuple(pair[::-1] for pair in layer.padding)
        case "unscaled":
            layer._inverse_sqrt_key_dim = 1.0


@contextmanager
def _quietly() -> Iterator[None]:
    """The converter logs from C++, whatever TensorFlow's own level is."""
    errors = os.dup(2)
    with open(os.devnull, "w") as sink, redirect_stdout(sink):
        os.dup2(sink.fileno(), 2)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            os.dup2(errors, 2)
            os.close(errors)
