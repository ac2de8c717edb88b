"""Exports a port with PyTorch, and quantizes it with ONNX Runtime's own tools."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from benchmarks.layers import runs
from benchmarks.layers.port import Port, channels_first
from benchmarks.quantized.models import Subject
from benchmarks.quantized.quantizer import Fault, Rounded
from interop.base.arrays import Array

logging.disable(logging.WARNING)  # The quantizers give advice on every call.

_UNSIGNED = {"activation_type": QuantType.QUInt8}
_OPERATORS = _UNSIGNED | {"quant_format": QuantFormat.QOperator}
_STATIC: dict[str, dict[str, Any]] = {
    "QDQ, int8, by channel": {"per_channel": True},
    "QDQ, int8, by tensor": {},
    "QDQ, uint8, by channel": _UNSIGNED | {"per_channel": True},
    "QDQ, uint8, by tensor": _UNSIGNED | {"weight_type": QuantType.QUInt8},
    "operators, int8, by channel": {"quant_format": QuantFormat.QOperator, "per_channel": True},
    "operators, uint8, by channel": _OPERATORS | {"per_channel": True},
    "operators, uint8, by tensor": _OPERATORS | {"weight_type": QuantType.QUInt8},
}
_DYNAMIC: dict[str, dict[str, Any]] = {
    "dynamic, int8, by channel": {"per_channel": True},
    "dynamic, uint8, by tensor": {"weight_type": QuantType.QUInt8},
}
_FOUR_BITS: dict[str, dict[str, Any]] = {
    "4 bits, symmetric": {"is_symmetric": True},
    "4 bits, with inputs in int8": {"is_symmetric": False, "accuracy_level": 4},
}


class _Batches(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: list[Array]) -> None:
        self._feeds = map(_feed, batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


class OnnxQuantizer:
    name = "onnx"

    def __init__(self, subject: Subject, model: Any, folder: Path) -> None:
        self._subject, self._model = subject, model
        self._float, self._quantized = folder / "float.onnx", folder / "quantized.onnx"
        has_matmul = "transformer" in subject.name
        self.forms = [*_STATIC, *_DYNAMIC, *(_FOUR_BITS if has_matmul else ())]
        # In operator form, the quantizer itself fails on some faults behind a mask.
        second = "QDQ, uint8, by tensor" if subject.has_mask else "operators, uint8, by tensor"
        self.forms_for_faults = [self.forms[0], second, self.forms[-1]]

    def can_plant(self, key: str, layer: Any) -> bool:
        return True

    def plant(self, fault: Fault) -> None:
        runs.export(Port(self._model, fault), self._subject.checked_rows(), self._float)
        quantization.quant_pre_process(self._float, self._float, skip_symbolic_shape=True)

    def write_float(self) -> Path:
        return self._float

    def write(self, form: str, calibration: list[Array], **extra_options: Any) -> Path:
        if form in _STATIC:
            quantization.quantize_static(
                self._float,
                self._quantized,
                _Batches(calibration),
                op_types_to_quantize=["MatMul", "Gemm"] if self._subject.has_mask else None,
                extra_options=extra_options,
                **_STATIC[form],
            )
        elif form in _DYNAMIC:
            quantization.quantize_dynamic(self._float, self._quantized, **_DYNAMIC[form])
        else:
            tool = MatMulNBitsQuantizer(onnx.load(self._float), block_size=16, **_FOUR_BITS[form])
            tool.process()
            tool.model.save_model_to_file(str(self._quantized))
        return self._quantized

    def write_with_range(self, calibration: list[Array], tensor: Rounded, factor: float) -> Path:
        step, zero = np.array(tensor.step * factor, np.float32), np.array(tensor.zero, np.int8)
        overrides = {tensor.name: [{"scale": step, "zero_point": zero}]}
        return self.write(self.forms[0], calibration, TensorQuantOverrides=overrides)

    def rounded(self, path: Path, inputs: Array) -> list[Rounded]:
        graph = (model := onnx.load(path)).graph
        stored = {own.name: onnx.numpy_helper.to_array(own) for own in graph.initializer}
        readers = {
            node.output[0]: node.input
            for node in graph.node
            if node.op_type == "DequantizeLinear" and node.input[0] not in stored
        }
        if not readers or any(node.op_type.startswith("QLinear") for node in graph.node):
            return []
        hidden = readers.keys() - {output.name for output in graph.output}
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in hidden)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 3, 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        found = session.run(list(readers), _feed(inputs))
        return [
            Rounded(step.removesuffix("_scale"), values, stored[step].item(), stored[zero].item())
            for (_, step, zero), values in zip(readers.values(), found, strict=True)
        ]


def _feed(inputs: Array) -> dict[str, Array]:
    return {"x": channels_first(inputs)[0].numpy()}
