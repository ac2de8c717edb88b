"""The recipes near a given one: the values that programs use, in the fields that shape a result."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, get_args

from interop.pipeline.sounds import recipe as kinds
from interop.pipeline.sounds.comparison import Example
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.samples import own_length, rate_of
from interop.pipeline.sounds.spectrum import shape_of

RATES = (16_000, 22_050, 24_000, 44_100, 48_000, 32_000, 8_000)
"""The most usual first."""

_HOPS = (64, 80, 100, 128, 160, 192, 200, 240, 256, 300, 320, 384, 400, 480, 512, 1024)
_HOP_MILLISECONDS = (5, 8, 10, 12.5, 15, 16, 20, 25)
_FRAMES = (128, 256, 320, 400, 480, 512, 600, 640, 800, 1024, 1200, 2048, 4096)
_FRAME_MILLISECONDS = (20, 25, 30, 32, 40, 50, 64)
_LOWEST = (0, 20, 30, 40, 50, 55, 60, 64, 80, 90, 100, 125, 300)
_HIGHEST = (None, 3_800, 4_000, 6_000, 7_000, 7_500, 7_600, 8_000, 11_025, 12_000, 14_000, 16_000)
_EMPHASES = (0.0, 0.95, 0.97)
_DELAYS = (0, 4, 8, 12, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128)
_MOST_EXACT_HOPS = 16
_BOTH = (False, True)


def varied(recipe: Recipe, **options: Iterable[Any]) -> Iterator[Recipe]:
    """With every combination of these values."""
    for values in product(*options.values()):
        yield replace(recipe, **dict(zip(options, values, strict=True)))


def near_moves(recipe: Recipe, examples: Sequence[Example]) -> Iterator[Recipe]:
    """One step of the recipe is done otherwise."""
    for moved in _sample_moves(recipe, examples):
        yield from _ended(moved, examples)
    if recipe.is_waveform:
        return
    yield from _placed(recipe, examples)
    yield from varied(recipe, edge=get_args(kinds.Edge))
    yield from varied(recipe, window=get_args(kinds.Window), is_symmetric=_BOTH)
    if recipe.bands is None:
        return
    yield replace(recipe, power=2, power_epsilon=0.0)
    yield from varied(recipe, power=[1], power_epsilon=(0.0, 1e-9, 1e-6))
    yield from _mel_forms(recipe, triangles=get_args(kinds.Triangles))
    # Both tilt the spectrum, so one may have stood in for the other.
    yield from varied(recipe, emphasis=_EMPHASES, has_unit_area=_BOTH)
    yield from varied(recipe, lowest=_LOWEST)
    yield from varied(recipe, highest=_highest(recipe, examples))


def far_moves(recipe: Recipe, examples: Sequence[Example]) -> Iterator[Recipe]:
    """Another rate, or other sizes. These move the frames, so each comes in every placing."""
    for moved in varied(recipe, rate=RATES, resampler=["polyphase"]):
        yield from _placed(moved, examples)
    if recipe.is_waveform:
        return
    for hop in _hops(recipe, examples[0]):
        yield from _placed(replace(recipe, hop=hop), examples)
    yield from frame_moves(recipe, examples)


def frame_moves(recipe: Recipe, examples: Sequence[Example]) -> Iterator[Recipe]:
    """Each size comes with the usual windows, since a narrow one looks like a short frame."""
    rate = rate_of(recipe, examples[0].sound)
    frames = {recipe.frame, recipe.fft, *_FRAMES, *_in_samples(_FRAME_MILLISECONDS, rate)}
    windows = dict.fromkeys((recipe.window, "hann", "hamming"))
    for frame in sorted(frames | {2 * recipe.hop, 4 * recipe.hop}):
        power_of_two = 1 << (frame - 1).bit_length()
        sizes = {recipe.fft, frame, power_of_two, 2 * power_of_two}
        for fft in sorted(sizes if recipe.bands else {recipe.fft}):
            if recipe.hop <= frame <= fft <= min(16 * recipe.hop, 4 * frame):
                for placed in _placed(replace(recipe, frame=frame, fft=fft), examples):
                    yield from varied(placed, window=windows)


def mel_moves(recipe: Recipe, examples: Sequence[Example]) -> Iterator[Recipe]:
    """Filters that differ in several ways at once."""
    if not recipe.is_waveform and recipe.bands:
        for moved in varied(recipe, lowest=_LOWEST, highest=_highest(recipe, examples)):
            yield from _mel_forms(moved, triangles=["hertz"])


def _mel_forms(recipe: Recipe, triangles: Iterable[str]) -> Iterator[Recipe]:
    scales = get_args(kinds.MelScale)
    return varied(recipe, mel_scale=scales, has_unit_area=_BOTH, triangles=triangles)


def _highest(recipe: Recipe, examples: Sequence[Example]) -> list[int | None]:
    rate = rate_of(recipe, examples[0].sound)
    return [hertz for hertz in _HIGHEST if hertz is None or hertz < rate / 2]


def _sample_moves(recipe: Recipe, examples: Sequence[Example]) -> Iterator[Recipe]:
    yield recipe
    yield from varied(recipe, emphasis=_EMPHASES)
    if any(example.sound.channels > 1 for example in examples):
        yield from varied(recipe, mix=("mean", "first", "last", "interleaved"))
    if any(example.sound.rate != recipe.rate for example in examples):
        resamplers = [name for name in get_args(kinds.Resampler) if name != "other"]
        yield from varied(recipe, resampler=resamplers, rounds_length_up=(True, False))
        if recipe.resampler != "none":
            yield from varied(recipe, delay=_DELAYS)
    if len({example.sound.rate for example in examples} | {recipe.rate} - {None}) > 1:
        yield from varied(recipe, rate=(None, examples[0].sound.rate), resampler=["none"])


def usual_hops(rate: int) -> set[int]:
    return {*_HOPS, *_in_samples(_HOP_MILLISECONDS, rate)}


def _hops(recipe: Recipe, example: Example) -> list[int]:
    hops = usual_hops(rate_of(recipe, example.sound))
    length, count = own_length(recipe, example.sound), len(example.values)
    exact = range(max((length - recipe.fft) // count, 1), length // max(count - 1, 1) + 1)
    return sorted(hops | set(exact[-_MOST_EXACT_HOPS:]))


def _in_samples(milliseconds: Iterable[float], rate: int) -> set[int]:
    return {rounded(rate * time / 1000) for time in milliseconds for rounded in (int, round)}


def _placed(recipe: Recipe, examples: Sequence[Example]) -> Iterator[Recipe]:
    """With each place of the first frame."""
    if recipe.is_waveform:
        yield from _ended(recipe, examples)
        return
    centrings = dict.fromkeys((recipe.centring, *get_args(kinds.Centring)))
    in_middle = [recipe.is_frame_centred] if recipe.frame == recipe.fft else _BOTH
    for moved in varied(recipe, centring=centrings, is_frame_centred=in_middle):
        yield from _ended(moved, examples)


def _ended(recipe: Recipe, examples: Sequence[Example]) -> Iterator[Recipe]:
    """With an end that gives the examples' shapes: the nearest for each way of padding."""
    for padded in dict.fromkeys(_paddings(recipe, examples)):
        endings = [] if recipe.is_waveform else get_args(kinds.Ending)
        for ending in dict.fromkeys((recipe.ending, *endings)):
            ended = replace(padded, ending=ending)
            if all(shape_of(ended, one.sound) == one.values.shape for one in examples):
                yield ended
                break


def _paddings(recipe: Recipe, examples: Sequence[Example]) -> Iterator[Recipe]:
    yield recipe
    yield replace(recipe, length=None, frames=None)
    count = len(examples[0].values)
    if any(len(example.values) != count for example in examples):
        return
    if recipe.is_waveform:
        # Any one sound that is a little short would fit a length that nobody chooses.
        is_usual = count % 100 == 0 or count % 256 == 0
        if is_usual or examples[0].is_padded or len(set(examples)) > 1:
            yield replace(recipe, length=count)
    elif examples[0].is_padded or len(examples) > 1:
        rate = rate_of(recipe, examples[0].sound)
        whole_seconds = round(count * recipe.hop / rate) * rate
        yield from varied(recipe, length=(whole_seconds or None, count * recipe.hop), frames=[None])
        yield replace(recipe, length=None, frames=count)
