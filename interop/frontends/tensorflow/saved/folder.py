"""Opens a SavedModel: as a Keras 2 model if it is one of Keras's own parts, else as its graph."""

import json
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import tensorflow as tf

from interop.base.errors import InputError, TfmirrorError
from interop.frontends.keras_file import OWN_CODE
from interop.frontends.tensorflow.keras2.configs import first_refused
from interop.frontends.tensorflow.keras2.files import import_keras_2
from interop.frontends.tensorflow.saved.allowed import ALLOWED_OPS
from interop.frontends.tensorflow.saved.signature import SavedSignature
from interop.frontends.users_code import gist
from interop.text.names import listed

_CHECKPOINTING = "__inference__traced_"
"""How the names start of the functions that save and restore, which only TensorFlow 1 runs."""
_KERAS_METADATA = "keras_metadata.pb"


def load_saved_model(folder: Path, *, compiled: bool) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _load(folder, compiled)
    except TfmirrorError:
        raise
    except Exception as error:  # The loaders raise whatever a damaged file leads to.
        raise InputError(f"{folder} cannot be loaded as a SavedModel: {gist(error)}") from None


def _load(folder: Path, compiled: bool) -> Any:
    path = str(folder.absolute())
    graphs = tf.__internal__.saved_model.parse_saved_model(path).meta_graphs
    if len(graphs) != 1 or not graphs[0].HasField("object_graph_def"):
        raise InputError(
            f"{folder} is in TensorFlow 1's format, which runs its graph as it loads; convert it "
            f"to ONNX with tf2onnx, or {OWN_CODE}"
        )
    if refused := sorted(set(_runnable_ops(graphs[0])) - ALLOWED_OPS):
        raise InputError(
            f"{folder} is not opened, since its graph holds {listed(refused)}, and only "
            f"operations that compute on numbers are allowed; {OWN_CODE}"
        )
    why_a_graph = "it holds no Keras 2 model"
    # Up to TensorFlow 2.4, Keras kept its configs in the graph's own file.
    configs = [node.user_object.metadata for node in graphs[0].object_graph_def.nodes]
    if (folder / _KERAS_METADATA).exists() or any(configs):
        keras = import_keras_2(folder)
        configs += _keras_configs(folder / _KERAS_METADATA)
        if refusal := first_refused([json.loads(config) for config in configs if config], keras):
            why_a_graph = refusal
        else:
            try:
                return keras.models.load_model(path, compile=compiled)
            except (TypeError, ValueError) as error:  # It cannot rebuild all that it saves.
                why_a_graph = f"Keras 2 cannot rebuild it ({gist(error)})"
    if compiled:
        raise InputError(
            f"{folder} can only check inference, since {why_a_graph}; for training, {OWN_CODE}"
        )
    return SavedSignature(folder, tf.saved_model.load(path))


def _runnable_ops(graph: Any) -> Iterator[str]:
    """Those of every function, but for checkpointing ones that nothing can lead to."""
    library = graph.graph_def.library
    checkpointing, others = list[Any](), list[Any]()
    for function in library.function:
        is_checkpointing = function.signature.name.startswith(_CHECKPOINTING)
        (checkpointing if is_checkpointing else others).append(function)
    callers = [graph.object_graph_def, *others, *library.gradient, *library.registered_gradients]
    named = any(_CHECKPOINTING.encode() in caller.SerializeToString() for caller in callers)
    # TensorFlow may also run a function in place of another that implements the same.
    stands_in = any("api_implements" in function.attr for function in checkpointing)
    for function in library.function if named or stands_in else others:
        yield from (node.op for node in function.node_def)


def _keras_configs(file: Path) -> list[str]:
    if not file.exists():
        return []
    metadata = import_module("tf_keras.protobuf.saved_metadata_pb2").SavedMetadata
    return [node.metadata for node in metadata.FromString(file.read_bytes()).nodes]
