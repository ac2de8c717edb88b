"""ONNX's text form. Protobuf takes seconds for a million weights, so long tensors go round it."""

import codecs
import re

import onnx

from interop.onnx_tools.structure import copy

_LONG = 1000
_LONG_TENSOR = re.compile(rb'(\n    raw_data: ")(.{%d,})"(?=\n  })' % _LONG)
_HELD_BACK = re.compile(rb'(?<=\n    raw_data: ")held back \d+(?="\n  })')
_FORM = onnx.serialization.registry.get("textproto")


def to_text(model: onnx.ModelProto) -> bytes:
    held, shorter = {}, copy(model)
    for number, tensor in enumerate(shorter.graph.initializer):
        if len(content := tensor.raw_data) >= _LONG:
            tensor.raw_data = key = b"held back %d" % number
            held[key] = codecs.escape_encode(content)[0].replace(b'"', b'\\"')
    return _HELD_BACK.sub(
        lambda match: held.get(match[0], match[0]), _FORM.serialize_proto(shorter)
    )


def from_text(text: bytes) -> onnx.ModelProto:
    held: dict[bytes, bytes] = {}

    def hold(match: re.Match[bytes]) -> bytes:
        key = b"held back %d" % len(held)
        held[key] = codecs.escape_decode(match[2])[0]
        return match[1] + key + b'"'

    model = _FORM.deserialize_proto(_LONG_TENSOR.sub(hold, text), onnx.ModelProto())
    for tensor in model.graph.initializer if held else ():
        if tensor.raw_data in held:
            tensor.raw_data = held.pop(tensor.raw_data)
    return _FORM.deserialize_proto(text, onnx.ModelProto()) if held else model
