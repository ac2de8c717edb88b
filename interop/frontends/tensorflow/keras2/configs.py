"""Finds what in a Keras 2 config is more than data.

Keras 2 makes whatever a config names. Its HDF5 and SavedModel loaders have no safe mode, and that
of its `.keras` loader still imports any module and calls any function of TensorFlow's. So each name
must be on a list here before Keras sees the config.
"""

import inspect
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from interop.frontends.tensorflow.saved.allowed import ALLOWED_OPS
from interop.text.names import quoted

_STRUCTURE = """
    Functional Model Sequential Policy TFOpLambda SlicingOpLambda TensorFlowOpLayer AddLoss
    AddMetric BatchNormalizationV1 BatchNormalizationV2 SyncBatchNormalization ConvLSTMCell
    ConvLSTM2DCell LossScaleOptimizer LossScaleOptimizerV1 LossScaleOptimizerV3
    TensorShape TypeSpec __tuple__ __ellipsis__ __slice__ __tensor__ __numpy__ __bytes__
"""
"""The classes in configs that Keras's public modules do not list."""
_WITH_CODE_OR_PATHS = {"Lambda", "DenseFeatures"}
_NO_ARITHMETIC = {"get", "serialize", "deserialize"}
_PARTS = "activations|backend|constraints|engine|initializers|layers|losses|metrics|mixed_precision"
_MODULE = re.compile(
    rf"builtins|(tf_)?keras(\.src)?(\.({_PARTS}|models|optimizers|regularizers)(\.[a-z]\w*)*)?"
)
_FUNCTION_FAMILY = re.compile(
    r"(__operators__|bitwise|linalg|math|nn|signal)\.[a-z][a-z0-9_]*"
    r"|keras\.backend\.\w+_crossentropy"
)
_FUNCTIONS = """
    argsort batch_to_space boolean_mask broadcast_to cast clip_by_norm clip_by_value concat
    convert_to_tensor einsum ensure_shape expand_dims eye fill gather gather_nd identity meshgrid
    norm one_hot ones ones_like pad range rank realdiv repeat reshape reverse reverse_sequence roll
    scatter_nd shape size slice sort space_to_batch space_to_batch_nd split squeeze stack
    stop_gradient strided_slice tensor_scatter_nd_add tensor_scatter_nd_update tensordot tile
    transpose truncatediv truncatemod unstack where zeros zeros_like
    image.central_crop image.convert_image_dtype image.crop_and_resize image.crop_to_bounding_box
    image.extract_patches image.flip_left_right image.flip_up_down image.grayscale_to_rgb
    image.pad_to_bounding_box image.per_image_standardization image.resize image.resize_bicubic
    image.resize_bilinear image.resize_nearest_neighbor image.rgb_to_grayscale
    random.normal random.uniform
"""
"""TensorFlow's, besides whole families, that a model may apply without a layer, as in `a + b`."""


def first_refused(config: Any, keras: Any) -> str | None:
    """Why the config may not be loaded, as a clause, if it may not."""
    return next((reason for part in _dicts(config) if (reason := _refusal(part, keras))), None)


def _dicts(config: Any) -> Iterator[dict[str, Any]]:
    if isinstance(config, dict):
        yield config
        config = list(config.values())
    if isinstance(config, list):
        for part in config:
            yield from _dicts(part)


def _refusal(part: dict[str, Any], keras: Any) -> str | None:
    if "class_name" not in part:
        return None
    kind, config = str(part["class_name"]), part.get("config")
    settings = config if isinstance(config, dict) else {}
    who = f"layer {quoted(str(settings['name']))}" if "name" in settings else "it"
    module = part.get("module")
    names = [config if kind == "function" else kind]
    if part.get("registered_name") not in (None, "function"):
        names.append(part["registered_name"])
    for name in map(str, names):
        # Keras registers its newer optimizers under that prefix.
        if name.removeprefix("Custom>") not in _own_names(keras):
            return f"{who} needs the code of {quoted(name)}"
    if module is not None and not _MODULE.fullmatch(str(module)):
        return f"{who} needs the module {quoted(str(module))}"
    if kind.endswith("OpLambda") and not _only_computes(str(settings.get("function")), keras):
        return f"{who} calls {quoted(str(settings.get('function')))}, which is not allowed"
    if "node_def" in settings and not _is_allowed_node(settings["node_def"]):
        return f"{who} runs an operation that is not allowed"
    if isinstance(settings.get("vocabulary"), str):
        return f"{who} reads its vocabulary from the file {quoted(settings['vocabulary'])}"
    return None


@cache
def _own_names(keras: Any) -> frozenset[str]:
    """Of Keras's public classes and functions, those that only compute."""
    with_classes = [keras.layers, keras.optimizers, keras.optimizers.schedules, keras.constraints]
    with_classes += [keras.initializers, keras.regularizers]
    with_functions = [keras.activations, keras.losses, keras.metrics]
    found = [
        member
        for module in with_classes + with_functions
        for member in vars(module).values()
        if inspect.isclass(member) or (module in with_functions and inspect.isfunction(member))
    ]
    names = {member.__name__ for member in found} | set(_STRUCTURE.split())
    return frozenset(names - _WITH_CODE_OR_PATHS - _NO_ARITHMETIC)


def _only_computes(function: str, keras: Any) -> bool:
    name = function.removeprefix("compat.v1.")
    module, _, own = name.rpartition(".")
    if module in ("keras.activations", "keras.losses", "keras.metrics"):
        return own in _own_names(keras)
    return name in _FUNCTIONS.split() or bool(_FUNCTION_FAMILY.fullmatch(name))


def _is_allowed_node(node: Any) -> bool:
    """Up to TensorFlow 2.3, a bare operation was saved as its node."""
    return isinstance(node, dict) and node.get("op") in ALLOWED_OPS
