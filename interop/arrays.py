"""Names for the array types that every layer of the package passes around."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]
"""Arrays by tensor name, in the model's order."""
Shapes = dict[str, tuple[int, ...]]
