"""The cause for each step in which two recipes differ: what each side does, and the fix."""

from collections.abc import Iterable

import numpy as np

from interop.base.verdict import Cause
from interop.pipeline.images import jpeg
from interop.pipeline.images.blame import Step, is_uniform
from interop.pipeline.images.levels import Levels
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.recipe import Recipe
from interop.text.names import quoted

_FORMATS = {
    ("alpha", "dropped"): "drops the alpha",
    ("alpha", "black"): "lays the image on black, as premultiplied alpha does",
    ("alpha", "white"): "lays the image on white",
    ("alpha", "weighted"): "weights the pixels by their alpha as it resizes",
    ("deep", "scaled"): "scales 16 bits to 8",
    ("deep", "clipped"): "clips 16-bit values at 255",
    ("deep", "low byte"): "keeps the low byte of 16 bits",
    ("palette", "colours"): "looks up the palette's colours",
    ("palette", "indices"): "takes the palette's indices for grey",
    ("grey", "repeated"): "repeats grey in each channel",
    ("grey", "first channel"): "puts grey in the red channel only",
    ("stride", "right"): "reads each row from its start",
    ("stride", "ignored"): "ignores that rows are padded to 4 bytes",
}
_CENTRES = {
    "half": "pixel centres at halves",
    "corner": "no half-pixel offset",
    "aligned": "aligned corners",
}
_POSITIONS = {
    "half": "(i + 0.5) · old / new − 0.5",
    "corner": "i · old / new",
    "aligned": "i · (old − 1) / (new − 1)",
}
_LAYOUTS = {
    "interleaved": "feeds interleaved pixels (RGBRGB...) as planar ones (RR...GG...BB)",
    "planar": "feeds planar pixels (RR...GG...BB) as interleaved ones (RGBRGB...)",
}
_FLIPS = {
    "none": "does not flip it",
    "rows": "reads the image bottom row first",
    "columns": "reads each row from right to left",
    "both": "turns the image by 180°",
}


def cause_of(step: Step, port: Recipe, reference: Recipe, picture: Picture) -> Cause:
    name, recipes = quoted(picture.path.name), (port, reference)
    match step:
        case "format":
            sides = _format(port, reference), _format(reference, port)
            fix = "convert the pixels as Python does, before the resize"
            return _cause("pixel-format-differs", sides, fix, f"for {name}, ")
        case "orientation":
            verbs = ["applies" if one.reading.upright else "ignores" for one in recipes]
            sides = f"{verbs[0]} the EXIF orientation of {name}", f"{verbs[1]} it"
            fix = "turn the image upright first" if reference.reading.upright else "do not turn it"
            return _cause("orientation-ignored", sides, fix)
        case "crop":
            fix = "use Python's sizes and offsets"
            if port.placement == reference.placement:
                fix = "use Python's fill"
            rows, columns = picture.size(port.reading)
            return _cause("crop-differs", map(_geometry, recipes), fix, f"from {columns}×{rows}, ")
        case "resize":
            sides = _resize(port, reference), _resize(reference, port)
            return _cause("resize-differs", sides, _resize_fix(port, reference))
        case "order":
            orders = (f"feeds {'BGR' if one.bgr else 'RGB'}" for one in recipes)
            if port.grey:
                orders = (f"makes grey from {'BGR' if one.bgr else 'RGB'}" for one in recipes)
            return _cause("data-channels-swapped", orders, "swap the first and third channels")
        case "levels":
            id = "data-scaled" if is_uniform(port, reference) else "data-normalized"
            fix = "use Python's numbers"
            if reference.standard:
                fix = "take the numbers from each image, as Python does"
            return _cause(id, map(_scaling, recipes), fix, "for a pixel's value x, ")
        case "flip":
            flips = (_FLIPS[one.arrangement.flip] for one in recipes)
            return _cause("data-flipped", flips, "flip it")
        case "layout":
            return _cause("data-layout-differs", map(_layout, recipes), "reorder the pixels")


def cause_without_recipe(step: Step, port: Recipe, unchanged: Recipe, picture: Picture) -> Cause:
    """Where `port` leads from the reference's values to the port's, and no more is known."""
    cause = cause_of(step, port, unchanged, picture)
    if step == "levels":
        summary = f"the port feeds {_formula(port.levels)} for Python's x; use Python's numbers"
        return Cause(cause.id, summary)
    if step == "order":
        summary = "the port feeds BGR for RGB, or the reverse; swap the first and third channels"
        return Cause(cause.id, summary)
    return cause


def decoder_cause(ours: jpeg.Decoder, theirs: jpeg.Decoder) -> Cause:
    """The first is the port's."""
    how = "rounds otherwise than Python's"
    if ours.repeats_chroma != theirs.repeats_chroma:
        how = f"{_chroma(ours)} the chroma samples, and Python's {_chroma(theirs)} them"
    return Cause("jpeg-decoder-differs", f"the port's JPEG decoder {how}, as the standard allows")


def described(recipe: Recipe) -> str:
    """All of it, in short."""
    colours = "grey" if recipe.grey else "BGR" if recipe.bgr else "RGB"
    kernel = f", {_kernel(recipe)}" if recipe.placement.resizes else ""
    return f"{_geometry(recipe)}{kernel}, in {colours}, and {_scaling(recipe)}"


def _cause(id: str, sides: Iterable[str], fix: str, opening: str = "") -> Cause:
    port, reference = sides
    return Cause(id, f"{opening}the port {port}; Python {reference}; {fix}")


def _chroma(decoder: jpeg.Decoder) -> str:
    return "repeats" if decoder.repeats_chroma else "interpolates"


def _format(recipe: Recipe, other: Recipe) -> str:
    own, others = recipe.reading.format._asdict(), other.reading.format._asdict()
    phrases = [_FORMATS[field, value] for field, value in own.items() if value != others[field]]
    if recipe.grey != other.grey:
        phrases.append(_grey(recipe.grey))
    if recipe.channels != other.channels:
        phrases.append(f"feeds {'one channel' if recipe.channels == 1 else 'three channels'}")
    return " and ".join(phrases)


def _grey(weights: str | None) -> str:
    if weights is None:
        return "keeps the colours"
    if weights.startswith("BT"):
        return f"makes grey with the weights of {weights}"
    return f"takes the {weights} {'of the colours' if weights == 'mean' else 'channel'} for grey"


def _geometry(recipe: Recipe) -> str:
    placement, (rows, columns) = recipe.placement, recipe.placement
    size, output = f"{columns.size:.6g}×{rows.size:.6g}", f"{columns.length}×{rows.length}"
    is_cropped = any(span.size > span.length for span in placement)
    rounding = rows.kept + columns.kept
    if not placement.resizes:
        words = "keeps the size"
    elif abs(rows.size * columns.kept - columns.size * rows.kept) > rounding:
        words = f"stretches to {size}"
    elif is_cropped:
        words = f"scales the short side to {min(rows.size, columns.size):.6g} ({size})"
    else:
        words = f"scales to {size}"
    if rows.first or columns.first:
        corner = f"x = {columns.first}, y = {rows.first}"
        words = f"crops {columns.kept}×{rows.kept} at {corner} first, and {words}"
    if placement.is_padded:
        corner = f"x = {columns.offset:.6g}, y = {rows.offset:.6g}"
        fill = f" filled with {_numbers(np.round(recipe.fill, 2))}" if recipe.fill else ""
        return f"{words} and puts that at {corner} in {output}{fill}"
    if is_cropped:
        corner = f"x = {abs(columns.offset):.6g}, y = {abs(rows.offset):.6g}"
        return (
            f"{words} and crops {'the centre ' if placement.is_centred else ''}{output} at {corner}"
        )
    return words


def _kernel(recipe: Recipe) -> str:
    kernel, antialias, _ = recipe.resampler
    if kernel in ("nearest", "area", "adaptive average") or not recipe.placement.shrinks:
        return kernel
    return f"{kernel} with {'' if antialias else 'no '}antialiasing"


def _resize(recipe: Recipe, other: Recipe) -> str:
    words = f"resizes by {_kernel(recipe)}"
    if recipe.resampler.kernel == "bicubic" and other.resampler.kernel.startswith("bicubic ("):
        words = words.replace("bicubic", "bicubic (a = −0.5)")
    if recipe.resampler.centre != other.resampler.centre:
        words += f", with {_CENTRES[recipe.resampler.centre]}"
    if recipe.truncations != other.truncations:
        ways = ("does not truncate", "truncates to bytes", "truncates to bytes after each pass")
        words += f", and {ways[recipe.truncations]}"
    return words


def _resize_fix(port: Recipe, reference: Recipe) -> str:
    own, wanted = port.resampler, reference.resampler
    fixes = []
    if own.kernel != wanted.kernel:
        fixes.append("use Python's kernel")
    if own.antialias != wanted.antialias and reference.placement.shrinks:
        verb = "widen" if wanted.antialias else "do not widen"
        fixes.append(f"{verb} the kernel as the image shrinks")
    if own.centre != wanted.centre:
        fixes.append(f"sample the source at {_POSITIONS[wanted.centre]}")
    if port.truncations != reference.truncations:
        fixes.append("truncate as Python does" if reference.truncations else "round to the nearest")
    return ", and ".join(fixes) or "resize as Python does"


def _layout(recipe: Recipe) -> str:
    if recipe.arrangement.transposed != "no":
        return "swaps height and width"
    return _LAYOUTS.get(recipe.arrangement.memory, "has the order that its shape says")


def _scaling(recipe: Recipe) -> str:
    return recipe.standard.words if recipe.standard else f"feeds {_formula(recipe.levels)}"


def _formula(levels: Levels) -> str:
    deviation = 1 / np.array(levels.scale)
    mean = np.round(-np.array(levels.shift) * deviation, 3)
    shifted = f"(x + {_numbers(-mean)})" if (mean < 0).all() else f"(x − {_numbers(mean)})"
    if not mean.any():
        shifted = "x"
    if np.allclose(deviation, 1, rtol=1e-5):
        return shifted[1:-1] or shifted
    return f"{shifted} / {_numbers(deviation)}"


def _numbers(values: Iterable[float]) -> str:
    """One, if all channels have the same."""
    numbers = [f"{value + 0:.6g}" for value in values]
    return numbers[0] if len(set(numbers)) == 1 else f"({', '.join(numbers)})"
