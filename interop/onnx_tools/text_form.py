"""ONNX's text form. Protobuf takes seconds for a million weights, so long tensors go round it."""

import codecs
import re
from copy import deepcopy

import onnx

_LONG = 1000
_LONG_TENSOR = re.compile(rb'(\n    raw_data: ")(.{%d,})"(?=\n  })' % _LONG)
_HELD_BACK = re.compile(rb'(?<=\n    raw_data: ")held back \d+(?="\n  })')


def to_text(model: onnx.ModelProto) -> bytes:
    held, shorter = {}, deepcopy(model)
    for number, tensor in enumerate(shorter.graph.initializer):
        if len(content := tensor.raw_data) >= _LONG:
            tensor.raw_data = key = b"held back %d" % number
            held[key] = codecs.escape_encode(content)[0].replace(b'"', b'\\"')
    text = onnx.serialization.registry.get("textproto").serialize_proto(shorter)
    return _HELD_BACK.sub(lambda match: held.get(match[0], match[0]), text)


def from_text(text: bytes) -> onnx.ModelProto:
    held: dict[bytes, bytes] = {}

    def hold(match: re.Match[bytes]) -> bytes:
        key = b"held back %d" % len(held)
        held[key] = codecs.escape_decode(match[2])[0]
        return match[1] + key + b'"'

    model = onnx.load_from_string(_LONG_TENSOR.sub(hold, text), "textproto")
    for tensor in model.graph.initializer if held else ():
        if tensor.raw_data in held:
            tensor.raw_data = held.pop(tensor.raw_data)
    return onnx.load_from_string(text, "textproto") if held else model
