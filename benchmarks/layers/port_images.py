"""The PyTorch port's layers for images and volumes."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F

if TYPE_CHECKING:
    from benchmarks.layers.port import Port


def _pads(port: "Port", layer: Any, x: Tensor, size: Any) -> list[int]:
    """For `F.pad`, which starts at the last axis."""
    pads: list[int] = []
    for length, window, stride in zip(x.shape[2:], size, layer.strides, strict=True):
        total = max(window - (int(length) % stride or stride), 0) * (layer.padding == "same")
        both = port.faults.get(layer) == "padding"
        pads = ([window // 2] * 2 if both else [total // 2, total - total // 2]) + pads
    return pads


def _kernel(port: "Port", layer: Any, variable: Any) -> Tensor:
    kernel = port.weight(layer, variable)
    match port.faults.get(layer):
        case "flipped":
            return kernel.flip(tuple(range(kernel.ndim - 2)))
        case "swapped":
            return kernel.swapaxes(0, 1)
    return kernel


def _outputs_first(kernel: Tensor) -> Tensor:
    return kernel.movedim((-1, -2), (0, 1)).contiguous()


def _convolution(port: "Port", layer: Any, x: Tensor) -> Tensor:
    pads, separable = _pads(port, layer, x, layer.kernel_size), hasattr(layer, "pointwise_kernel")
    kernel = _kernel(port, layer, layer.depthwise_kernel if separable else layer.kernel)
    groups = kernel.shape[-2] if hasattr(layer, "depth_multiplier") else 1
    kernel = kernel.flatten(-2).unsqueeze(-2) if hasattr(layer, "depth_multiplier") else kernel
    bias, convolve = port.weight(layer, layer.bias), F.conv2d if x.ndim == 4 else F.conv3d
    even = pads[::2] == pads[1::2]
    x, padding = (x, pads[::2][::-1]) if even else (F.pad(x, pads), 0)
    z = convolve(
        x, _outputs_first(kernel), None if separable else bias, layer.strides, padding, 1, groups
    )
    if separable:
        z = F.conv2d(z, _outputs_first(port.weight(layer, layer.pointwise_kernel)), bias)
    return port.activated(layer, z)


def _transposed(port: "Port", layer: Any, x: Tensor) -> Tensor:
    kernel = _outputs_first(_kernel(port, layer, layer.kernel))
    bias = port.weight(layer, layer.bias)
    if port.faults.get(layer) == "padding":
        return port.activated(layer, F.conv_transpose2d(x, kernel, bias, 2, 1, 1))
    return port.activated(layer, F.conv_transpose2d(x, kernel, bias, 2)[..., :-1, :-1])


def _max_pool(port: "Port", layer: Any, x: Tensor) -> Tensor:
    pads = _pads(port, layer, x, layer.pool_size)
    x = F.pad(x, pads, value=-torch.inf) if any(pads) else x
    pool = F.max_pool2d if x.ndim == 4 else F.max_pool3d
    return port.note(layer, pool(x, layer.pool_size, layer.strides))


def _average_pool(port: "Port", layer: Any, x: Tensor) -> Tensor:
    padding, counts = _pads(port, layer, x, layer.pool_size)[0], layer in port.faults
    return port.note(layer, F.avg_pool2d(x, layer.pool_size, layer.strides, padding, False, counts))


def _zero_padding(port: "Port", layer: Any, x: Tensor) -> Tensor:
    order = -1 if layer in port.faults else 1
    pads = [pad for pair in layer.padding[::-1] for pad in pair[::order]]
    return port.note(layer, F.pad(x, pads))


def _normalization(port: "Port", layer: Any, x: Tensor) -> Tensor:
    fault = port.faults.get(layer)
    epsilon = {"epsilon": 1e-5, "odd epsilon": 2e-3}.get(str(fault), layer.epsilon)
    weights = port.weight(layer, layer.gamma), port.weight(layer, layer.beta)
    if hasattr(layer, "groups"):
        return port.note(layer, F.group_norm(x, layer.groups, *weights, epsilon))
    mean = torch.from_numpy(layer.moving_mean.numpy())
    variance = torch.from_numpy(layer.moving_variance.numpy())
    if fault == "mode":
        axes = (0, *range(2, x.ndim))
        mean, variance = x.mean(axes), x.var(axes, unbiased=False)
    return port.note(layer, F.batch_norm(x, mean, variance, *weights, eps=epsilon))


def _resize(port: "Port", layer: Any, x: Tensor) -> Tensor:
    doubled = [2 * int(length) for length in x.shape[2:]]
    size = (layer.height, layer.width) if hasattr(layer, "height") else doubled
    if port.faults.get(layer) == "nearest":
        return port.note(layer, F.interpolate(x, size))
    corners = port.faults.get(layer) == "corners"
    return port.note(layer, F.interpolate(x, size, mode="bilinear", align_corners=corners))


def _global_average(port: "Port", layer: Any, x: Tensor) -> Tensor:
    return port.note(layer, x.mean(tuple(range(2, x.ndim))))


LAYERS = {
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2D", "SeparableConv2D"), _convolution),
    "Conv2DTranspose": _transposed,
    **dict.fromkeys(("MaxPooling2D", "MaxPooling3D"), _max_pool),
    "AveragePooling2D": _average_pool,
    "ZeroPadding2D": _zero_padding,
    **dict.fromkeys(("BatchNormalization", "GroupNormalization"), _normalization),
    **dict.fromkeys(("UpSampling2D", "Resizing"), _resize),
    **dict.fromkeys(("GlobalAveragePooling2D", "GlobalAveragePooling3D"), _global_average),
}
