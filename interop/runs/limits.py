"""How large a prediction, or a step with layers, may be. The C# recorder has the same limits."""

MAX_BYTES = 2 << 30
"""The values of one file. All layers of ResNet50 take about 150 MB an image."""
MAX_LAYERS = 10_000
MAX_SOURCES = 10_000
MAX_SOURCE_FILE = 64 << 20
MAX_SOURCE_TEXT = 1 << 20
"""In bytes of UTF-8."""
MAX_ANSWERS = 100_000
"""Arrays and texts, in the answers of one prediction."""
MAX_ANSWER_TEXTS = 16 << 20
"""In bytes of JSON. They lie in the header, which safetensors limits to 100 MB."""
MAX_NESTING = 16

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


def require_source_size(what: str, size: int, *, is_text: bool) -> None:
    """Raises ValueError."""
    most, kind = (MAX_SOURCE_TEXT, "a text") if is_text else (MAX_SOURCE_FILE, "a file")
    if size > most:
        raise ValueError(f"{what} has {size:,} bytes, and the limit for {kind} is {most >> 20} MiB")


def require_answers_size(size: int) -> None:
    """Raises ValueError."""
    if size > MAX_ANSWER_TEXTS:
        raise ValueError(
            f"the answers hold {size:,} bytes of text, and the limit is "
            f"{MAX_ANSWER_TEXTS >> 20} MiB; record a smaller batch"
        )
