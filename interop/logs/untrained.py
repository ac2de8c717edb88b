"""Losses that a model gives before it has learned anything, whatever its seed.

With small weights, every output is near zero. A cross-entropy over k classes is then ln k, so two
runs that agree on it need not have started from the same weights.
"""

import math

_USUAL_CLASSES = (*range(2, 21), 100, 1000)
_MOST_CLASSES = 300_000
_MOST_SUMMED = 1024
_OTHER_LOSSES = (
    1.0,  # a hinge loss, or the squared error of standardized targets
    0.5,  # half that squared error
    0.25,  # the squared error of a sigmoid
    0.1,  # the squared error of zeros against ten one-hot classes
    0.09,  # the same of a softmax
)
_CROWDED = 20
"""Runs crowd round these values, so within this many tolerances of one they match by chance."""
_FARTHEST = 0.02
"""But, as a part of the loss, no farther than this."""
_ROUNDING = 1e-5


def untrained_value(loss: float, tolerance: float) -> str | None:
    """What the loss is, such as "ln 2", if it is such a value. `tolerance` is of its digits."""
    tolerance += _ROUNDING * abs(loss)
    near = max(tolerance, min(_CROWDED * tolerance, _FARTHEST * abs(loss)))
    classes = min(_USUAL_CLASSES, key=lambda k: abs(loss - math.log(k)))
    if abs(loss - math.log(classes)) <= near:
        return f"ln {classes}"
    for value in _OTHER_LOSSES:
        if abs(loss - value) <= near:
            return f"{value:g}"
    # The rest lie so close together that only a match to the printed digits means anything.
    if 1 < loss < math.log(_MOST_CLASSES):
        classes = round(math.exp(loss))
        if abs(loss - math.log(classes)) <= tolerance:
            return f"ln {classes}"
    for classes in (2, 10):
        terms = round(min(max(loss / math.log(classes), 2), _MOST_SUMMED))
        if abs(loss - terms * math.log(classes)) <= tolerance:
            return f"{terms} × ln {classes}"
    return None
