"""A small convnet that can have faults, and ONNX Runtime's own quantizers."""

import warnings

import numpy as np
import torch
from onnxruntime import quantization
from torch import nn

import interop

_RANDOM = np.random.default_rng(0)
ROWS = _RANDOM.normal(size=(8, 3, 12, 12)).astype("float32")
CALIBRATION = _RANDOM.normal(size=(96, 3, 12, 12)).astype("float32")
UNSIGNED = {"activation_type": quantization.QuantType.QUInt8}
OPERATORS = {"quant_format": quantization.QuantFormat.QOperator, **UNSIGNED}


class Convnet(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.stem_norm = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8)
        self.stem_relu = nn.ReLU6()
        self.depthwise, self.relu = nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.ReLU()
        self.project, self.after_project = nn.Conv2d(8, 8, 1), nn.Identity()
        self.pool, self.hidden = nn.MaxPool2d(2), nn.Linear(72, 24)
        self.tanh, self.logits = nn.Tanh(), nn.Linear(24, 10)
        self.stem_norm.running_var.uniform_(0.1, 0.5)
        self.stem_norm.running_mean.normal_(0, 0.1)
        self.stem_norm.weight.data.uniform_(0.7, 1.5)
        self.eval()

    def forward(self, x):
        x = self.stem_relu(self.stem_norm(self.stem(x)))
        branch = self.after_project(self.project(self.relu(self.depthwise(x))))
        return self.logits(self.tanh(self.hidden(self.pool((x + branch).relu()).flatten(1))))


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, rows):
        self._batches = iter([{"x": rows}])

    def get_next(self):
        return next(self._batches, None)


def exported(model, folder, rows=ROWS):
    path = folder / "floats.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (torch.tensor(rows),),
            path,
            input_names=["x"],
            dynamic_axes={"x": {0: "batch"}},
            opset_version=18,
            dynamo=False,
        )
    return path


def quantized(model, folder, calibration=CALIBRATION, **options):
    floats, path = exported(model, folder, calibration[:2]), folder / "port.onnx"
    quantization.quantize_static(floats, path, _Reader(calibration), **options)
    return path


def checked(path, model=None, rows=ROWS, **options):
    options = {"precision": "quantized", "progress": False} | options
    return interop.check(path, model=model or Convnet(), data=rows, **options)


def blamed(verdict):
    return {wrong.layer: wrong.cause.id for wrong in verdict.wrong_layers}
