"""Names for the array types that every layer of the package passes around."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]
"""Arrays by tensor name, in the model's order."""
Arrays = Array | Tensors
"""A lone array, or several by name. A list has the names "0", "1", ...; nothing at all is {}."""
Shapes = dict[str, tuple[int, ...]]


def named(arrays: Arrays) -> Tensors:
    """The arrays by name. A lone array gets the name ""."""
    return arrays if isinstance(arrays, dict) else {"": arrays}


def each(function: Callable[[Array], Array], arrays: Arrays) -> Arrays:
    """`function` of every array, in the same form: lone or by name."""
    if isinstance(arrays, dict):
        return {name: function(values) for name, values in arrays.items()}
    return function(arrays)
