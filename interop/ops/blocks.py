"""What a layer's name says of the repeated block that it is in. It only groups candidates."""

import re

_BLOCK = re.compile(r".*?[./]\d+(?=[./]|$)")
"""Up to the first number in a list of modules, as in `model.layers.3.mlp`."""


def block_of(layer: str) -> str:
    """Or "" if its name shows none."""
    match = _BLOCK.match(layer)
    return match[0] if match else ""


def within_block(layer: str) -> str:
    """What its twins in the other blocks are called too."""
    block = block_of(layer)
    return layer.removeprefix(block)[1:] if block else re.sub(r"_?\d+", "", layer)
