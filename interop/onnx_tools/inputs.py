"""The inputs that an ONNX file declares."""

import numpy as np
import onnx

from interop.onnx_tools import structure
from interop.port_files.feeds import FileInput

_CHANNELS_FIRST = ("Conv", "ConvTranspose", "BatchNormalization", "MaxPool", "AveragePool")


def file_inputs(model: onnx.ModelProto) -> list[FileInput]:
    fed = {value.name for value in structure.fed_inputs(model)}
    convolved = {node.input[0] for node in model.graph.node if node.op_type in _CHANNELS_FIRST}
    found = []
    for value in model.graph.input:
        tensor, dtype = structure.tensor_type(value.type), None
        if tensor.elem_type in onnx.helper.get_all_tensor_dtypes():
            dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        declared = FileInput(
            name=value.name,
            text=structure.type_text(value.type),
            dtype=dtype,
            sizes=structure.fixed_sizes(tensor) if tensor.HasField("shape") else None,
            size_names=tuple(size.dim_param for size in tensor.shape.dim),
            is_optional=value.type.HasField("optional_type"),
            has_default=value.name not in fed,
            has_channels_first=value.name in convolved,
        )
        found.append(declared)
    return found
