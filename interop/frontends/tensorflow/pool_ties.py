"""The other way in which a 3-D max pool passes its gradient back.

TensorFlow's plain CPU kernel gives all of it to every element within 1e-5 of the window's largest.
Its oneDNN kernel gives it to the first largest alone, as PyTorch and every 2-D pool do. Which one a
model gets depends on the processor, so a port may follow either.
"""

from functools import partial

import numpy as np

from interop.frontends.tensorflow.function import Function, Node
from interop.frontends.tensorflow.retype import DOUBLE
from interop.frontends.tensorflow.sums import INT32


def to_first_largest(function: Function, node: Node, x: str, gradient: str) -> str:
    """What `node`, a `MaxPool3DGrad`, gives that way: a pool of each plane, then one in depth."""
    add, whole = partial(function.add, T=DOUBLE), partial(function.constant, dtype=np.int32)
    count = partial(function.add, T=INT32)

    def axes(tensor: str, *chosen: int) -> str:
        shape = add("Shape", tensor)
        return function.add("Gather", shape, whole(chosen), Tparams=INT32, Tindices=INT32)

    def reshaped(tensor: str, *parts: str) -> str:
        return add("Reshape", tensor, count("ConcatV2", *parts, whole(0), N=len(parts)))

    def pooling(op: str, *inputs: str, in_depth: bool) -> str:
        windows = {
            name: (1, depth, 1, 1) if in_depth else (1, height, width, 1)
            for name in ("ksize", "strides")
            for _, depth, height, width, _ in [node.attr[name].list.i]
        }
        return add(op, *inputs, padding=node.attr["padding"].s.decode(), **windows)

    def as_columns(tensor: str, like: str) -> str:
        """As images whose height is the depth."""
        return reshaped(tensor, axes(like, 0, 1), whole([-1]), axes(like, 4))

    planes = reshaped(x, whole([-1]), axes(x, 2, 3, 4))
    in_planes = pooling("MaxPool", planes, in_depth=False)
    columns = as_columns(in_planes, x)
    largest = pooling("MaxPool", columns, in_depth=True)
    back = pooling("MaxPoolGrad", columns, largest, as_columns(gradient, gradient), in_depth=True)
    back = add("Reshape", back, add("Shape", in_planes))
    back = pooling("MaxPoolGrad", planes, in_planes, back, in_depth=False)
    return add("Reshape", back, add("Shape", x))
