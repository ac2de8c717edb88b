"""What a report says of a quantized port."""

from interop.base.remarks import Agreement, Caution, Doubt, Note, Remark, Unchecked
from interop.base.verdict import Quantization, QuantizedLayer
from interop.quantized.verdicts import costliest
from interop.report.summaries import Sentences
from interop.report.table import table
from interop.text.amounts import counted
from interop.text.names import listed, some_of
from interop.text.percent import percent

COSTLY_LAYERS = 8
"""The terminal lists at most this many."""


def _too_far(error: float, ceiling: float, layers: list[str]) -> str:
    text = (
        f"the port computes rightly, but quantization moves its outputs by {percent(error, 2)}, "
        f"which is over {percent(ceiling)}; "
    )
    if layers:
        text += f"it loses most in {some_of(layers, 4)}. Keep such layers in float, or "
    return f"{text}accept the error with --accept-error"


SENTENCES: dict[type[Remark], Sentences] = {
    Agreement: {
        "quantized": lambda whole, error: (
            f"quantization moves the outputs by {percent(error, 2)}; beside that, {whole}"
        ),
    },
    Doubt: {
        "quantization-error": _too_far,
        "rounding-unproven": (
            "the port is about as far off as it would be if it rounded the inputs of its products "
            "to 8 bits, but no record shows that it does; record the layers before and after them"
        ),
        "weights-untraced": lambda layer, names: (
            f"{layer} agrees as far as the steps of its weights allow, but {listed(names, 3)} "
            "could not be traced to the model's weights; check the file from before quantization, "
            "and then give that file as the model"
        ),
    },
    Caution: {
        "weights-not-nearest": lambda layers: (
            f"the weights of {some_of(layers, 4)} are within a step of the model's, but not at "
            "the nearest levels, as after a quantizer that truncates or that tunes its rounding"
        ),
    },
    Note: {"if-quantized": "with --precision quantized it would be {outcome}: {reason}"},
    Unchecked: {
        "other-signatures": lambda names: (
            f"the signatures {listed(names)}, which have other inputs or outputs than the model"
        ),
    },
}

HEADINGS = ("layer", "at the outputs", "in its own result", "clipped", "levels used")


def cells(own: QuantizedLayer) -> list[str]:
    """Under `HEADINGS`."""
    return [
        own.layer,
        "" if own.effect is None else percent(own.effect, 2),
        percent(own.error, 2),
        "" if own.levels is None else percent(own.clipped, 2),
        "" if own.levels is None else f"{own.levels:,}",
    ]


def headline(quantization: Quantization) -> str:
    return f"it moves the outputs by {percent(quantization.output_error, 2)}"


def lines(quantization: Quantization | None) -> list[str]:
    if quantization is None:
        return []
    start, layers = f"quantization: {headline(quantization)}", quantization.layers
    count = sum(own.effect is not None for own in layers)
    if not (count and quantization.output_error):
        return [start]
    if shown := costliest(quantization):
        measured = counted(count, "layer") + (" measured" if count < len(layers) else "")
        title = f"of the {measured}, {'these cost' if len(shown) > 1 else 'this one costs'} most"
    else:
        shown = sorted(layers, key=lambda own: own.error, reverse=True)[:COSTLY_LAYERS]
        title = "the model is too large to trace that to each layer, but these lose most themselves"
    rows = [list(HEADINGS), *map(cells, shown[:COSTLY_LAYERS])]
    more = len(shown) - COSTLY_LAYERS
    return [
        f"{start}; {title}",
        *table(rows, "<>>>>", indent="  ").splitlines(),
        *([f"  and {more} more; --json and --html list them"] if more > 0 else []),
    ]
