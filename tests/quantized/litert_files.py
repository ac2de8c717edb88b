"""Writes small `.tflite` files by hand, which is far quicker than the converter."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from interop.litert.flatbuffer import pack


def grid_for(values, dtype="int8"):
    """The scale and zero point that a calibration on these values gives."""
    low, high, levels = min(np.min(values), 0), max(np.max(values), 0), np.iinfo(dtype)
    if dtype == "int16":
        return max(high, -low) / levels.max, 0
    scale = (high - low) / (levels.max - levels.min)
    return scale, round(levels.min - low / scale)


class Graph:
    def __init__(self, file):
        self.file = file
        self.table = schema.SubGraphT(tensors=[], operators=[], inputs=[], outputs=[])

    def tensor(self, name, shape=(), dtype="float32", grid=None):
        """A size of None is free."""
        tensor = schema.TensorT(
            name=name,
            shape=[size or 1 for size in shape],
            shapeSignature=[size or -1 for size in shape],
            type=getattr(schema.TensorType, dtype.upper()),
        )
        if grid:
            scale, zero = map(np.ravel, np.broadcast_arrays(*grid))
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale.astype("f"), zeroPoint=zero.astype(np.int64)
            )
        self.table.tensors.append(tensor)
        return len(self.table.tensors) - 1

    def input(self, name, shape, dtype="float32", grid=None):
        self.table.inputs.append(self.tensor(name, shape, dtype, grid))
        return self.table.inputs[-1]

    def constant(self, name, values, dtype="float32", grid=None):
        """Several scales lie along the first axis."""
        values = np.asarray(values)
        if grid:
            scale = np.reshape(grid[0], (-1, *[1] * (values.ndim - 1))) if values.ndim else grid[0]
            values = np.rint(values / scale) + grid[1]
        data = values.astype("int8" if dtype == "int4" else dtype).ravel().view(np.uint8)
        if dtype == "int4":
            data = data[::2] & 15 | data[1::2] << 4
        tensor = self.tensor(name, values.shape, dtype, grid)
        self.table.tensors[tensor].buffer = len(self.file.model.buffers)
        self.file.model.buffers.append(schema.BufferT(data=data))
        return tensor

    def apply(self, kind, inputs, name, dtype="float32", grid=None, options=None, custom=None):
        """With its result. The runtime works out the shape of that."""
        codes, number = self.file.model.operatorCodes, getattr(schema.BuiltinOperator, kind)
        codes.append(schema.OperatorCodeT(min(number, 127), custom, builtinCode=number))
        result = self.tensor(name, self.table.tensors[inputs[0]].shape, dtype, grid)
        operator = schema.OperatorT(len(codes) - 1, inputs, [result], builtinOptions=options)
        if options:
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__[:-1]
            )
        self.table.operators.append(operator)
        return result

    def gives(self, signature=None, **outputs):
        self.table.outputs = list(outputs.values())
        model = self.file.model
        model.subgraphs.append(self.table)
        if signature:
            inputs = {self.table.tensors[own].name: own for own in self.table.inputs}
            maps = ([schema.TensorMapT(*pair) for pair in own.items()] for own in (inputs, outputs))
            model.signatureDefs.append(
                schema.SignatureDefT(*maps, signature, len(model.subgraphs) - 1)
            )
        return self.file


class File:
    def __init__(self):
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()], signatureDefs=[]
        )

    def graph(self):
        return Graph(self)

    def save(self, path):
        path.write_bytes(pack(self.model))
        return path
