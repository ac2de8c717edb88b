"""A tied weight, which PyTorch's `state_dict` holds under each of its names."""

import numpy as np

from interop.arrays import Shapes, Tensors


def without_copies(port: Tensors, model: Shapes) -> Tensors:
    """Without those that equal another, where the model's own names leave no place for them.

    If the port has untied one, its gradient or its next forward pass shows that.
    """
    unnamed = {shape for name, shape in model.items() if name not in port}
    own = [it for name, it in port.items() if name in model]
    return {
        name: values
        for name, values in port.items()
        if name in model
        or values.shape in unnamed
        or not any(np.array_equal(values, it) for it in own)
    }
