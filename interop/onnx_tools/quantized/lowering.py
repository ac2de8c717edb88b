"""Spells each integer operator as the float one, between DequantizeLinear and QuantizeLinear."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from interop.base.arrays import Array
from interop.onnx_tools.quantized.stored import (
    Stored,
    attribute,
    operand,
    readers_of,
    unknown_scheme,
)

MADE = "tfmirror/"
"""Starts the name of each value that the file itself does not have."""

_UNARY = ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool", "Softmax")
_NOT_OF_THE_FLOAT_FORM = ("channels_last", "opset")
_FLOAT_SUMS = 1
"""The last `accuracy_level` of MatMulNBits at which it leaves its input as it is."""


class Lowering:
    def __init__(self, nodes: Sequence[NodeProto], stored: Stored) -> None:
        self._stored = stored
        self._makers = {name: node for node in nodes for name in node.output}
        self._readers = readers_of(nodes)
        self.dynamic: dict[str, str] = {}
        """The products that round their input as they run. For the result of each, the first
        tensor that the file itself has of it."""
        self.nodes: list[NodeProto] = []
        self._replaced = set[str]()
        for node in nodes:
            if node.output and node.output[0] in self._replaced:
                continue
            self.nodes += self._lowered(node)

    def _lowered(self, node: NodeProto) -> list[NodeProto]:
        self._before: list[NodeProto] = []
        after = list(self._forms(node))
        return [*self._before, *after]

    def _forms(self, node: NodeProto) -> Iterator[NodeProto]:
        kind = node.op_type.removeprefix("QLinear")
        if attribute(node, "channels_last") and kind != node.op_type:
            raise unknown_scheme(
                node, "it was optimized for one machine; give the file from before"
            )
        match node.op_type:
            case "QLinearConv":
                operands = [self._read(node, 0), self._read(node, 3, axis=0)]
                yield from self._static(node, kind, [*operands, *self._bias(node, 8)], 6)
            case "QLinearMatMul" | "QLinearAdd" | "QLinearMul":
                operands = [self._read(node, 0), self._read(node, 3, axis=-1)]
                yield from self._static(node, kind, operands, 6)
            case "QGemm":
                axis = 0 if attribute(node, "transB") else 1
                operands = [self._read(node, 0), self._read(node, 3, axis=axis)]
                yield from self._static(node, "Gemm", [*operands, *self._bias(node, 6)], 7)
            case "QLinearConcat":
                operands = [self._read(node, place) for place in range(2, len(node.input), 3)]
                yield from self._static(node, kind, operands, 0)
            case "QLinearWhere":
                operands = [node.input[0], self._read(node, 1), self._read(node, 4)]
                yield from self._static(node, kind, operands, 7)
            case _ if kind in _UNARY and kind != node.op_type:
                yield from self._static(node, kind, [self._read(node, 0)], 3)
            case "MatMulInteger" | "ConvInteger":
                yield self._integer_product(node)
            case "MatMulIntegerToFloat":
                scale, zero = operand(node, 3), operand(node, 5)
                kernel = self._dequantized(node, node.input[1], scale, zero, axis=-1)
                yield from self._product(node, self._unrounded(node), kernel, operand(node, 6))
            case "DynamicQuantizeMatMul":
                kernel = self._read(node, 1, axis=-1)
                yield from self._product(node, node.input[0], kernel, operand(node, 4))
            case "MatMulNBits":
                is_dynamic = attribute(node, "accuracy_level", 0) > _FLOAT_SUMS
                kernel, bias = self._unpacked(node), operand(node, 5)
                yield from self._product(node, node.input[0], kernel, bias, is_dynamic=is_dynamic)
            case "GatherBlockQuantized" if self._stored[node.input[0]].dtype != np.uint8:
                blocks = {"block_size": attribute(node, "block_size", 128)}
                blocks["axis"] = attribute(node, "quantize_axis", 1)
                scale, zero = node.input[2], operand(node, 3)
                table = self._dequantized(node, node.input[0], scale, zero, **blocks)
                axis = attribute(node, "gather_axis", 0)
                yield helper.make_node(
                    "Gather", [table, node.input[1]], node.output, node.name, axis=axis
                )
            case _:
                yield node

    def _read(self, node: NodeProto, place: int, **settings: Any) -> str:
        """An operand that its scale and zero point follow."""
        scale, zero = operand(node, place + 1), operand(node, place + 2)
        return self._dequantized(node, node.input[place], scale, zero, **settings)

    def _dequantized(self, node: NodeProto, *inputs: str, **settings: Any) -> str:
        """`inputs` are the levels, their scale and their zero point."""
        output = f"{MADE}{node.output[0]}/{len(self._before)}"
        name = f"{node.name or node.output[0]} (its input)"
        self._before.append(
            helper.make_node("DequantizeLinear", inputs, [output], name, **settings)
        )
        return output

    def _bias(self, node: NodeProto, place: int) -> list[str]:
        """Its step is that of the sums: the input's times the kernel's."""
        if not operand(node, place):
            return []
        if not all(name in self._stored for name in (node.input[1], node.input[4])):
            raise unknown_scheme(node, "its scales are computed as the file runs")
        step = (
            self._stored[node.input[1]] * self._stored[node.input[4]] * attribute(node, "alpha", 1)
        )
        scale = self._stored.add(f"{MADE}{node.output[0]}/scale", np.asarray(step, np.float32))
        return [self._dequantized(node, node.input[place], scale, "", axis=-1)]

    def _static(
        self, node: NodeProto, kind: str, operands: list[str], scale: int
    ) -> Iterator[NodeProto]:
        """`scale` is the place of the result's. QGemm may have none, and then gives floats."""
        result = f"{MADE}{node.output[0]}" if operand(node, scale) else node.output[0]
        yield self._in_floats(node, kind, operands, result)
        if operand(node, scale):
            inputs = [result, operand(node, scale), operand(node, scale + 1)]
            yield helper.make_node("QuantizeLinear", inputs, node.output, node.name)

    def _in_floats(self, node: NodeProto, kind: str, operands: list[str], result: str) -> NodeProto:
        made = helper.make_node(kind, operands, [result], node.name or node.output[0])
        made.attribute.extend(
            own for own in node.attribute if own.name not in _NOT_OF_THE_FLOAT_FORM
        )
        return made

    def _unrounded(self, node: NodeProto) -> str:
        rounding = self._makers.get(node.input[0])
        if rounding is None or rounding.op_type != "DynamicQuantizeLinear":
            raise unknown_scheme(node, "its input is not from a DynamicQuantizeLinear")
        return str(rounding.input[0])

    def _integer_product(self, node: NodeProto) -> NodeProto:
        """Its sums are cast to floats, and multiplied by the product of both scales."""
        x, rounding = self._unrounded(node), self._makers[node.input[0]]
        cast = self._sole_reader(node, node.output[0], "Cast")
        scaling = self._sole_reader(node, cast.output[0], "Mul")
        [both] = (self._makers.get(name) for name in scaling.input if name != cast.output[0])
        scales = set(both.input if both and both.op_type == "Mul" else ())
        if rounding.output[1] not in scales or operand(node, 2) != rounding.output[2]:
            raise unknown_scheme(node, "it does not use its own input's scale and zero point")
        if node.input[1] not in self._stored:
            raise unknown_scheme(node, "both of its factors are quantized as the file runs")
        [scale] = scales - {rounding.output[1]}
        kind = node.op_type.removesuffix("Integer")
        axis = 0 if kind == "Conv" else -1
        kernel = self._dequantized(node, node.input[1], scale, operand(node, 3), axis=axis)
        self._replaced |= {cast.output[0], scaling.output[0]}
        self.dynamic[scaling.output[0]] = scaling.output[0]
        return self._in_floats(node, kind, [x, kernel], scaling.output[0])

    def _sole_reader(self, product: NodeProto, tensor: str, kind: str) -> NodeProto:
        readers = self._readers[tensor]
        if [reader.op_type for reader in readers] != [kind]:
            raise unknown_scheme(product, "its sums are not cast to floats and scaled")
        return readers[0]

    def _product(
        self, node: NodeProto, x: str, kernel: str, bias: str, *, is_dynamic: bool = True
    ) -> Iterator[NodeProto]:
        output = node.output[0]
        sums = f"{MADE}{output}" if bias else output
        name = node.name or output
        yield helper.make_node("MatMul", [x, kernel], [sums], f"{name} (product)" if bias else name)
        if bias:
            yield helper.make_node("Add", [sums, bias], [output], name)
        if is_dynamic:
            self.dynamic[sums] = output

    def _unpacked(self, node: NodeProto) -> str:
        """MatMulNBits holds each output's weights in blocks, with several levels in a byte."""
        if operand(node, 4):
            raise unknown_scheme(node, "it reorders its blocks, with g_idx")
        inputs, outputs, block = (attribute(node, name) for name in ("K", "N", "block_size"))
        bits, blocks, stored = attribute(node, "bits", 4), -(-inputs // block), self._stored
        levels = _from_bytes(stored[node.input[1]].reshape(outputs, -1), bits)[:, :inputs]
        zeros = np.full((outputs, blocks), 1 << bits - 1, np.uint8)
        if zero := operand(node, 3):
            if stored[zero].dtype != np.uint8:
                raise unknown_scheme(node, "its zero points are not integers")
            zeros = _from_bytes(stored[zero].reshape(outputs, -1), bits)[:, :blocks]
        dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, f"UINT{bits}"))
        parts = (
            stored.add(f"{node.input[1]} ", levels.T.astype(dtype)),
            stored.add(f"{MADE}{node.input[2]}", stored[node.input[2]].reshape(outputs, -1).T),
            stored.add(f"{MADE}{node.output[0]}/zeros", zeros.T.astype(dtype)),
        )
        return self._dequantized(node, *parts, axis=0, block_size=block)


def _from_bytes(packed: Array, bits: int) -> Array:
    """The first level of each byte is in its lowest bits."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return ((packed[..., None] >> shifts) & ((1 << bits) - 1)).reshape(len(packed), -1)
