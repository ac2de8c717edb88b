"""The causes in which two recipes differ, each with both sides' values and the fix."""

from collections.abc import Callable

from interop.base.verdict import Cause
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.sound import FULL_SCALE
from interop.text.amounts import number
from interop.text.names import some_of

MIXES = {
    "mean": "the mean of the channels",
    "sum": "the sum of the channels",
    "first": "the first channel alone",
    "last": "the last channel alone",
    "interleaved": "the channels interleaved, as one",
}
_RESAMPLERS = {
    "none": "no resampling",
    "polyphase": "the filter of SciPy's resample_poly",
    "fourier": "resampling by FFT",
    "linear": "linear interpolation",
    "nearest": "samples dropped or repeated",
    "other": "a low-pass resampler of its own",
}
_NORMALIZATIONS = {
    "none": "the samples as they are",
    "standard": "each sound at mean 0 and variance 1",
    "standard with padding": "each sound at mean 0 and variance 1, padding included",
    "peak": "each sound at a peak of 1",
}
_EDGES = {
    "reflect": "reflected edges",
    "zeros": "zeros beyond the edges",
    "repeat": "the edge sample repeated",
    "mirror": "mirrored edges that repeat the edge sample",
}
_ENDINGS = {
    "whole": "every whole frame",
    "drop last": "every whole frame but the last",
    "pad last": "a last frame that is filled up with zeros",
    "hops down": "floor(samples / hop) frames",
    "hops up": "ceil(samples / hop) frames",
    "hops and one": "floor(samples / hop) + 1 frames",
}
_FFT_SCALES = {
    "none": "an unscaled FFT",
    "root": "an FFT divided by the root of its size",
    "size": "an FFT divided by its size",
    "window": "an FFT divided by the window's norm",
}
_TRIANGLES = {
    "hertz": "triangles that are straight in hertz",
    "mels": "triangles that are straight in mels",
    "bins down": "triangles with corners rounded down to bins",
    "bins nearest": "triangles with corners rounded to the nearest bin",
}

SCRAMBLED = Cause(
    "data-layout-differs",
    "the port's values run along time where their shape says bands, or the reverse; "
    "transpose them, or record their true shape",
)


def gain_phrase(gain: float) -> str:
    if gain == FULL_SCALE:
        return "16-bit samples as whole numbers"
    return f"16-bit samples divided by {number(FULL_SCALE / gain)}"


def _rate(recipe: Recipe) -> str:
    return f"a rate of {recipe.rate:,} Hz" if recipe.rate else "each file's own rate"


def _length(recipe: Recipe) -> str:
    if recipe.frames:
        return f"the result filled with zeros or cut to {recipe.frames:,} frames"
    if recipe.length:
        return f"the sound padded or cut to {recipe.length:,} samples"
    return "the sound at its own length"


def _centring(recipe: Recipe) -> str:
    if not recipe.padding:
        return f"frames that start at sample {recipe.start:,}, with no padding"
    centred = "centred frames, with " if recipe.centring == "half" else ""
    inset = recipe.start + recipe.padding
    inside = f" and the window {inset:,} samples into the FFT" if inset else ""
    return f"{centred}{recipe.padding:,} samples of padding at each end{inside}"


def _window(recipe: Recipe) -> str:
    if recipe.window == "rectangular":
        return "no window"
    kind = "symmetric" if recipe.is_symmetric else "periodic"
    name = recipe.window if recipe.window == "sine" else recipe.window.title()
    return f"a {kind} {name} window (over {'N - 1' if recipe.is_symmetric else 'N'})"


def _power(recipe: Recipe) -> str:
    if recipe.power == 2:
        return "the power, re² + im²"
    epsilon = f" + {number(recipe.power_epsilon)}" if recipe.power_epsilon else ""
    return f"the magnitude, √(re² + im²{epsilon})"


def _range(recipe: Recipe) -> str:
    highest = f"{recipe.highest:,g} Hz" if recipe.highest else "half the rate"
    return f"filters from {recipe.lowest:,g} Hz to {highest}"


def _logarithm(recipe: Recipe) -> str:
    if recipe.logarithm == "none":
        return "no logarithm"
    floor = number(recipe.floor)
    inner = f"x + {floor}" if recipe.adds_floor else f"max(x, {floor})" if recipe.floor else "x"
    return f"{recipe.logarithm}({inner})" + (" less its largest" if recipe.is_below_peak else "")


def _affine(recipe: Recipe) -> str:
    if (recipe.scale, recipe.shift) == (1, 0):
        return "no final scale or shift"
    sign = "-" if recipe.shift < 0 else "+"
    return f"a final {number(recipe.scale)} x {sign} {number(abs(recipe.shift))}"


_STEPS: dict[str, dict[str, Callable[[Recipe], str]]] = {
    "samples-differ": {
        "mix": lambda r: MIXES[r.mix],
        "rate": _rate,
        "resampler": lambda r: _RESAMPLERS[r.resampler],
        "delay": lambda r: f"a delay of {r.delay} samples in resampling",
        "rounds_length_up": lambda r: f"a length rounded {'up' if r.rounds_length_up else 'down'}",
        "gain": lambda r: gain_phrase(r.gain),
        "emphasis": lambda r: f"a pre-emphasis of {number(r.emphasis)}",
    },
    "data-normalized": {
        "normalization": lambda r: _NORMALIZATIONS[r.normalization],
        "variance_epsilon": lambda r: f"{number(r.variance_epsilon)} added to the variance",
        "is_variance_unbiased": lambda r: (
            f"a variance over {'N − 1' if r.is_variance_unbiased else 'N'}"
        ),
    },
    "framing-differs": {
        "length frames": _length,
        "frame": lambda r: f"frames of {r.frame:,} samples",
        "hop": lambda r: f"a hop of {r.hop:,}",
        "fft": lambda r: f"an FFT of {r.fft:,}",
        "centring is_frame_centred": _centring,
        "edge": lambda r: _EDGES[r.edge],
        "ending": lambda r: _ENDINGS[r.ending],
    },
    "window-differs": {"window is_symmetric": _window},
    "mel-filters-differ": {
        "bands": lambda r: f"{r.bands} mel bands" if r.bands else "no mel filters",
        "mel_scale": lambda r: "HTK's mel scale" if r.mel_scale == "htk" else "Slaney's mel scale",
        "lowest highest": _range,
        "triangles": lambda r: _TRIANGLES[r.triangles],
        "has_unit_area": lambda r: f"filters of {'area' if r.has_unit_area else 'height'} 1",
    },
    "spectrum-scale-differs": {
        "fft_scale": lambda r: _FFT_SCALES[r.fft_scale],
        "power power_epsilon": _power,
        "logarithm floor adds_floor is_below_peak": _logarithm,
        "clamp": lambda r: (
            f"a clamp {number(r.clamp)} below the largest" if r.clamp else "no clamp"
        ),
    },
    "data-scaled": {"scale shift": _affine},
}
"""For each cause, the phrase for each of its steps, under the names of that step's fields."""
ORDER = (*_STEPS, SCRAMBLED.id, "unknown")
"""Of the causes' ids."""
_FIXES = {
    "samples-differ": "read the samples as Python does",
    "data-normalized": "normalize as Python does",
    "framing-differs": "pad and cut the sound as Python does",
    "window-differs": "use Python's window",
    "mel-filters-differ": "build the filters as Python does, or load Python's matrix",
    "spectrum-scale-differs": "use Python's formula",
    "data-scaled": "scale and shift as Python does",
}
_OTHER_FILTER = (
    "no two resamplers agree to rounding, so port Python's, or give both sides files at {rate:,} Hz"
)


def changed_fields(port: Recipe, reference: Recipe) -> dict[str, list[str]]:
    """By the id of their cause, in causal order."""
    changes = port.changes_from(reference)
    by_cause = {
        cause: [name for fields in steps for name in fields.split() if name in changes]
        for cause, steps in _STEPS.items()
    }
    if _is_as_long_at_other_rate(port, reference):
        by_cause["framing-differs"].remove("length")
        by_cause["samples-differ"].append("length")
    return {cause: names for cause, names in by_cause.items() if names}


def _is_as_long_at_other_rate(port: Recipe, reference: Recipe) -> bool:
    if not (port.length and port.rate and reference.length and reference.rate):
        return False
    is_as_long = port.length * reference.rate == reference.length * port.rate
    return is_as_long and port.rate != reference.rate


def cause_of(cause: str, port: Recipe, reference: Recipe) -> Cause:
    changes = set(port.changes_from(reference))
    if "rate" in changes:  # One of the sides may have had no file to resample.
        changes.discard("resampler")
    steps = _STEPS[cause].items()
    phrases = [phrase for fields, phrase in steps if changes.intersection(fields.split())]
    ports, pythons = (
        some_of([phrase(recipe) for phrase in phrases], len(phrases))
        for recipe in (port, reference)
    )
    fix = _FIXES[cause]
    if cause == "samples-differ" and "resampler" in changes and port.resampler == "other":
        fix = _OTHER_FILTER.format(rate=reference.rate or port.rate)
    return Cause(cause, f"the port has {ports}; Python has {pythons}; {fix}")


def two_filters(rate: int) -> Cause:
    """Where neither side's resampler is one that a recipe has."""
    fix = _OTHER_FILTER.format(rate=rate)
    return Cause("samples-differ", f"the port resamples with another filter than Python; {fix}")
