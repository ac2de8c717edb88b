"""Writes small `.tflite` files by hand, which is far quicker than the converter."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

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


class Convnet:
    """A convolution with a ReLU, a mean and a dense layer: an ONNX reference, and ports of it."""

    def __init__(self):
        random = np.random.default_rng(0)
        shapes = {"kernel": (4, 2, 3, 3), "bias": (4,), "matrix": (6, 4)}
        self.weights = {k: random.normal(0, 0.4, shape).astype("f") for k, shape in shapes.items()}
        self.x = random.normal(size=(4, 2, 5, 6)).astype("f")
        self.reference = parser.parse_model(
            """<ir_version: 9, opset_import: ["": 17]>
            net (float[n, 2, 5, 6] x) => (float[n, 6] y) {
                [conv] summed = Conv <pads = [1, 1, 1, 1]> (x, kernel, bias)
                [relu] active = Relu(summed)
                [mean] pooled = ReduceMean <axes = [2, 3], keepdims = 0> (active)
                [dense] y = Gemm <transB = 1> (pooled, matrix)
            }"""
        )
        stored = (numpy_helper.from_array(values, name) for name, values in self.weights.items())
        self.reference.graph.initializer.extend(stored)
        self.values = ReferenceEvaluator(self.reference).run(None, {"x": self.x}, intermediate=True)

    def port(self, form="float32", fault=None, file=None, signature="serve"):
        """`form` is float32, float16, dynamic, int4 (also dynamic), int8 or uint8."""
        graph, is_integer = (file or File()).graph(), form in ("int8", "uint8")
        grids = {name: grid_for(self.values[name]) for name in ("x", "active", "pooled", "y")}

        def typed(name):
            return ("int8", grids[name]) if is_integer else ("float32", None)

        def weight(name, values, bits=8):
            if form == "float32":
                return graph.constant(name, values), None
            if form == "float16":
                stored = graph.constant(name, values, "float16")
                return graph.apply("DEQUANTIZE", [stored], f"{name}/widened"), None
            scales = np.abs(values).reshape(len(values), -1).max(1) / (2 ** (bits - 1) - 1)
            return graph.constant(name, values, f"int{bits}", (scales, 0)), scales

        shape = (None, 5, 6, 2)
        if form == "uint8":
            pixels = graph.input("x", shape, "uint8", grid_for(self.x, "uint8"))
            x = graph.apply("QUANTIZE", [pixels], "signed", *typed("x"))
        else:
            x = graph.input("x", shape, *typed("x"))
        values = self.weights["kernel"].transpose(0, 2, 3, 1)
        kernel, scales = weight("kernel", values[:, ::-1, ::-1] if fault == "flip" else values)
        bias_type = ("int32", (scales * grids["x"][0], 0)) if is_integer else ()
        bias = graph.constant("bias", self.weights["bias"] * (fault != "bias"), *bias_type)
        options = schema.Conv2DOptionsT(0, 1, 1, fusedActivationFunction=int(fault != "no relu"))
        x = graph.apply(
            "CONV_2D", [x, kernel, bias], "net/conv;net/bias", *typed("active"), options
        )
        if fault == "grid":
            grids["active"] = 1.1 * grids["active"][0], grids["active"][1]
            x = graph.apply(
                "TILE", [x, graph.constant("", [1] * 4, "int32")], "t", *typed("active")
            )
        axes = graph.constant("axes", [1, 2], "int32")
        x = graph.apply("MEAN", [x, axes], "net/mean", *typed("pooled"), schema.ReducerOptionsT())
        matrix, _ = weight("matrix", self.weights["matrix"], bits=4 if form == "int4" else 8)
        options = schema.FullyConnectedOptionsT()
        y = graph.apply("FULLY_CONNECTED", [x, matrix, -1], "net/dense", *typed("y"), options)
        if form == "uint8":
            y = graph.apply("QUANTIZE", [y], "out", "uint8", grid_for(self.values["y"], "uint8"))
        return graph.gives(signature, y=y)
