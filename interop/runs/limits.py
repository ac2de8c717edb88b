"""How large a prediction, or a step with layers, may be. The C# recorder has the same limits."""

MAX_BYTES = 2 << 30
"""The values of one file. All layers of ResNet50 take about 150 MB an image."""
MAX_LAYERS = 10_000

TOO_LARGE = (
    f"a file of a run may hold {MAX_BYTES >> 30} GiB; record a smaller batch, or fewer layers"
)


def excess(size: int, layers: int) -> str | None:
    """What is wrong with a file of `size` bytes of values and so many layers, if anything."""
    if size > MAX_BYTES:
        return f"it holds {size:,} bytes, and {TOO_LARGE}"
    if layers > MAX_LAYERS:
        return f"it holds {layers:,} layers, and the limit is {MAX_LAYERS:,}; record fewer layers"
    return None
