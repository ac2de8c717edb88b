"""Reads and writes the flatbuffer of a `.tflite` file, as the objects of LiteRT's schema."""

import struct
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from interop.base.errors import InputError

_IDENTIFIER = b"TFL3"
_LARGEST = 2**31 - 1
"""Bytes in a flatbuffer."""


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


OPERATORS, TYPES = _names(schema.BuiltinOperator), _names(schema.TensorType)

READING_ERRORS = (struct.error, IndexError, KeyError, TypeError, ValueError, OverflowError)
"""What an offset, a length or an index that is out of range raises."""


def read_content(path: Path) -> bytes:
    try:
        if path.stat().st_size > _LARGEST:
            raise InputError(f"{path} is over 2 GB, the most that can be checked")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if content[4:8] != _IDENTIFIER:
        raise InputError(f"{path} is not a LiteRT file: it lacks the identifier TFL3")
    return content


def unpack(content: bytes) -> Any:
    """With a list for each vector that a graph needs, even if the file leaves it out."""
    try:
        model = schema.ModelT.InitFromPackedBuf(content)
    except READING_ERRORS:
        raise ValueError("an offset or a length in it leads outside the file") from None
    _fill(model, "operatorCodes", "subgraphs", "buffers", "signatureDefs")
    for signature in model.signatureDefs:
        _fill(signature, "inputs", "outputs")
    for graph in model.subgraphs:
        _fill(graph, "tensors", "operators", "inputs", "outputs")
        for operator in graph.operators:
            _fill(operator, "inputs", "outputs")
        for tensor in graph.tensors:
            _fill(tensor, "shape")
    for buffer in model.buffers:
        if buffer.offset > 1:  # Its bytes follow the flatbuffer.
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return model


def _fill(table: Any, *fields: str) -> None:
    for field in fields:
        vector = getattr(table, field)
        setattr(table, field, vector.tolist() if isinstance(vector, np.ndarray) else vector or [])


def pack(model: Any) -> bytes:
    size = sum(len(buffer.data) for buffer in model.buffers if buffer.data is not None)
    if size > _LARGEST:
        raise InputError("its weights take over 2 GB in float32, the most that can be checked")
    builder = flatbuffers.Builder(min(size + (1 << 18), _LARGEST))
    builder.Finish(model.Pack(builder), file_identifier=_IDENTIFIER)
    return bytes(memoryview(builder.Bytes)[builder.Head() :])


def text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
