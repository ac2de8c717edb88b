"""PyTorch models, through `torch.onnx`: its tracer first, and else its exporter for onnxscript."""

import io
import logging
import warnings
from contextlib import redirect_stderr, redirect_stdout, suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx
import torch

from interop.base.errors import InputError
from interop.export.flat_module import FlatModule
from interop.export.interface import OPSET
from interop.export.source import Source
from interop.frontends.torch.borrowing import borrowed
from interop.frontends.users_code import gist


def convert(source: Source) -> onnx.ModelProto:
    network: Any = source.original.network
    # Traced on another batch size than it is verified on, in case the trace fixes that.
    rows = np.arange(3 if source.rows == 2 else 2) % source.rows
    batch = {name: tensor[rows] for name, tensor in source.batch.items()}
    example = tuple(network.inputs.tensors(batch).values())
    names = [slot.name for slot in source.interface.inputs.values()]
    file, chatter = io.BytesIO(), io.StringIO()
    with borrowed(network.module, {}, training=False), warnings.catch_warnings(action="ignore"):
        flat = FlatModule(network, source.batch)
        try:
            # An operator that ONNX lacks stays in the graph, where its node names the layer.
            keep = torch.onnx.OperatorExportTypes.ONNX_FALLTHROUGH
            torch.onnx.export(
                flat,
                example,
                file,  # type: ignore[arg-type]
                opset_version=OPSET,
                dynamo=False,
                operator_export_type=keep,
                input_names=names,
                dynamic_axes={name: {0: "batch"} for name in names},
            )
            model, reason = onnx.load_from_string(file.getvalue()), None
        except Exception as error:  # It raises whatever PyTorch does.
            model, reason = None, gist(error)
        if (model is None or len(model.opset_import) > 1) and find_spec("onnxscript"):
            logging.getLogger("torch.onnx").setLevel(logging.CRITICAL)
            free = (tuple({0: torch.export.Dim.DYNAMIC} for _ in example),)
            with suppress(Exception), redirect_stdout(chatter), redirect_stderr(chatter):
                program: Any = torch.onnx.export(flat, example, dynamo=True, dynamic_shapes=free)
                return program.model_proto
    if model is None:
        raise InputError(f"torch.onnx fails: {reason}")
    return model
