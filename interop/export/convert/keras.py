"""Keras models and `tf.Module`s, through tf2onnx, which Keras's own `export` calls."""

import logging
from logging.handlers import BufferingHandler
from typing import Any

import onnx
import tensorflow as tf

from interop.base.errors import InputError
from interop.export.interface import OPSET
from interop.export.source import Source
from interop.frontends.tensorflow.batches import InputForm
from interop.frontends.users_code import gist
from interop.onnx_tools.extra import require_extra


def convert(source: Source) -> onnx.ModelProto:
    model, interface = source.original.model, source.interface
    require_extra("exporting this model", modules=["tf2onnx"])
    import keras
    import tf2onnx

    def infer(*inputs: Any) -> dict[str, Any]:
        returned = InputForm(model).infer(dict(zip(interface.inputs, inputs, strict=True)))
        outputs = filter(tf.is_tensor, keras.tree.flatten(returned))
        return {f"output_{n}": tf.identity(output) for n, output in enumerate(outputs)}

    slots = enumerate(interface.inputs.values())
    signature = [tf.TensorSpec(slot.shape, slot.type, f"input_{n}") for n, slot in slots]
    # It logs the node that it fails at, and goes on.
    log, handler = logging.getLogger("tf2onnx"), BufferingHandler(1 << 20)
    handler.setLevel(logging.ERROR)
    log.handlers, log.propagate = [handler], False
    try:
        converted, _ = tf2onnx.convert.from_function(tf.function(infer), signature, OPSET)
    except Exception as error:  # It raises whatever TensorFlow does.
        converted, reason = None, gist(error)
    for record in handler.buffer:
        failure = record.exc_info[1] if record.exc_info else None
        if failure and isinstance(record.args, tuple) and record.args:
            raise InputError(f"tf2onnx fails at {record.args[0]}: {gist(failure)}")
    if converted is None:
        raise InputError(f"tf2onnx fails: {reason}")
    converted.graph.output.sort(key=lambda output: int(output.name.rpartition("_")[2]))
    return converted
