"""Finds the exact numbers that each of a file's constants was rounded from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause, Mismatch
from interop.graph.graph import Graph
from interop.port_files.quantized import Clamp, Constant, QuantizedFile
from interop.quantized.weights import differences
from interop.quantized.weights.arrangements import (
    Arrangement,
    Sample,
    by_channel,
    rarer_orders,
    transposes,
)
from interop.quantized.weights.folds import Affine
from interop.quantized.weights.originals import Original, Originals
from interop.quantized.weights.steps import Fit, factor_range, without_idle_steps

_RELATED = 0.8
"""A cosine."""
_PLAIN = 4096
"""So many elements are not all at their nearest levels by chance."""
_MOSTLY = 0.5


@dataclass(frozen=True, eq=False)
class Restored:
    values: Array
    """The model's numbers where they are within a step of the file's, and otherwise the file's."""
    original: Original | None = None
    uncertainty: Array | None = None
    """How far the values may be from the port's own before rounding, if they were not traced."""
    is_nearest: bool = True
    mismatch: Mismatch | None = None
    """If they are like a kernel of the model's, and further from it than a step."""
    suspected: dict[str, Cause] = field(default_factory=dict)
    """By layer, if they were not traced: the cause, should that layer be wrong."""

    @property
    def is_exact(self) -> bool:
        return self.is_nearest and self.uncertainty is None

    @property
    def layer(self) -> str:
        return self.original.layer if self.original else ""


@dataclass
class Restoration:
    constants: dict[str, Restored] = field(default_factory=dict)
    clamps: dict[str, Clamp] = field(default_factory=dict)
    """By site: the model's own, where the site's range does the same."""

    @property
    def values(self) -> dict[str, Array]:
        return {name: restored.values for name, restored in self.constants.items()}


class _Folded(NamedTuple):
    """A kernel of the model's in the file's order, with some steps round it merged in."""

    fit: Fit
    original: Original
    bias: Array


def restore(file: QuantizedFile, graph: Graph) -> Restoration:
    originals, found = Originals(graph), Restoration()
    by_site: dict[str, list[Constant]] = {}
    for constant in sorted(file.constants, key=lambda own: own.channel_axis is None):
        by_site.setdefault(constant.site, []).append(without_idle_steps(constant))
    for site in file.sites:
        biases, folds, constants = list[Original](), list[_Folded](), by_site.get(site.name, [])
        expected = _next_kernel(constants, originals)
        for constant in constants:
            if constant.channel_axis is None:
                found.constants[constant.name] = _plain(constant, originals, biases)
            else:
                found.constants[constant.name], folds = _kernel(constant, originals)
                biases = [replace(own.original, values=own.bias, is_bias=True) for own in folds]
        if not all(found.constants[own.name].is_exact for own in constants):
            found.constants |= _with_a_slip(constants, folds, originals)
        traced = (found.constants[own.name].original for own in constants)
        clamp = originals.clamp(site, next(traced, None))
        if expected and not clamp:  # It may have been given another layer's weights.
            clamp = originals.clamp(site, expected)
        if clamp and site.may_hide_a_clamp:
            found.clamps[site.name] = clamp
    return found


def _next_kernel(constants: list[Constant], originals: Originals) -> Original | None:
    """The one that a site with these would have, by the model's order."""
    kernels = (own for own in constants if own.channel_axis is not None)
    candidates = (own for kernel in kernels for own in originals.of_size(kernel.values.size))
    return next((own for own in candidates if own.reader), None)


def _plain(constant: Constant, originals: Originals, likely: list[Original]) -> Restored:
    """A bias, a table or a factor."""
    size, sample, fitting = constant.values.size, Sample(constant), list[tuple[Fit, Original]]()
    for original in (*(own for own in likely if own.values.size == size), *originals.of_size(size)):
        for arrange in transposes(original.values.shape):
            arranged = arrange(original.values)
            if size >= _PLAIN and sample.likeness(arranged) < _RELATED:
                continue
            fit = Fit(constant, _in_shape_of(constant, arranged))
            if fit.is_nearest or (size > 1 and fit.is_within_a_step):
                fitting.append((fit, original))
        if fitting and _is_certain(fitting[-1][0]):
            break
    if not fitting:  # A range is made to end on a lone number, so that is exact.
        uncertainty = constant.step / 2 if size > 1 else None
        suspected = differences.of_a_bias(constant, likely)
        return Restored(constant.values, uncertainty=uncertainty, suspected=suspected)
    if constant.ends is None:  # After a huge input, a bias has steps in which any numbers fit.
        fitting.sort(key=lambda pair: not pair[1].is_bias)
    fit, original = min(fitting, key=lambda pair: _rank(pair[0]))
    if size > 1:
        originals.take(original)
    return Restored(fit.exact.astype(np.float32), original, is_nearest=fit.is_nearest)


def _kernel(constant: Constant, originals: Originals) -> tuple[Restored, list[_Folded]]:
    """With the folds that it may have had, which say what its bias may be."""
    tried = list[_Folded]()
    for original, arrange in _related(constant, originals):
        tried += _folds(constant, original, arrange, originals)
        if any(_is_certain(own.fit) for own in tried):
            break
    if not tried:
        suspected = differences.unrelated(originals.of_size(constant.values.size))
        return Restored(constant.values, uncertainty=constant.step / 2, suspected=suspected), []
    best = min(tried, key=lambda own: _rank(own.fit))
    fit, original = best.fit, best.original
    originals.take(original)
    folds = [own for own in tried if own.original is original]
    folds.sort(key=lambda own: _rank(own.fit))
    if not fit.is_nearest and (rescaled := _rescaled(constant, best, originals)):
        return rescaled, folds
    if fit.is_within_a_step:
        return Restored(fit.exact.astype(np.float32), original, is_nearest=fit.is_nearest), folds
    is_near = fit.gaps <= 0.5
    if is_near.mean() < _MOSTLY:
        is_near[...] = False
    values = np.where(is_near, fit.exact, constant.values).astype(np.float32)
    uncertainty = np.where(is_near, 0, constant.step / 2)
    return Restored(values, original, uncertainty, mismatch=fit.mismatch()), folds


def _with_a_slip(
    constants: list[Constant], folds: list[_Folded], originals: Originals
) -> dict[str, Restored]:
    """A kernel and its bias, if both are what a mistake in their normalization would give."""
    kernel, *biases = constants
    if not folds or any(own.channel_axis is not None for own in biases):
        return {}
    original, fitting = folds[0].original, list[list[Fit]]()
    assert kernel.channel_axis is not None and original.reader is not None
    normalization = originals.folds.normalization_after(original.reader.outputs[0])
    sizes = {kernel.values.shape[kernel.channel_axis], *(own.values.size for own in biases)}
    if normalization is None or sizes != {normalization.variance.size}:
        return {}
    for folded in folds:
        least, largest = factor_range(kernel, folded.fit.exact, kernel.channel_axis)
        for factor, bias in normalization.slips(folded.bias):
            factor = factor.reshape(least.shape)
            fits = [Fit(own, _in_shape_of(own, bias)) for own in biases]
            if np.all((least <= factor) & (factor <= largest)) and all(f.is_nearest for f in fits):
                fitting.append([Fit(kernel, folded.fit.exact * factor), *fits])
    best = min(fitting, key=lambda fits: _rank(fits[0]), default=[])
    return {fit.constant.name: Restored(fit.exact.astype(np.float32), original) for fit in best}


def _related(constant: Constant, originals: Originals) -> Iterator[tuple[Original, Arrangement]]:
    sample = Sample(constant)
    candidates = [own for own in originals.of_size(constant.values.size) if own.reader]
    for orders in (transposes, rarer_orders):
        for original in candidates:
            scored = [
                (sample.likeness(arrange(original.values)), arrange)
                for arrange in orders(original.values.shape)
            ]
            scored.sort(key=lambda pair: pair[0], reverse=True)
            yield from ((original, own) for likeness, own in scored[:2] if likeness >= _RELATED)


def _folds(
    constant: Constant, original: Original, arrange: Arrangement, originals: Originals
) -> Iterator[_Folded]:
    """The longest first, since a converter folds all that it can."""
    assert constant.channel_axis is not None and original.reader is not None
    axis, kernel = constant.channel_axis, original.values
    channels = constant.values.shape[axis]
    along = [1] * constant.values.ndim
    along[axis] = -1
    earlier, later = originals.round_a_product(original.reader)
    fits: dict[tuple[int, bytes], Fit] = {}
    for number, (factor, shift) in enumerate(_on_inputs(earlier, kernel.shape)):
        scaled = _in_shape_of(constant, arrange(kernel * factor))
        from_inputs = np.zeros(channels)
        if shift.any():
            from_inputs = by_channel(_in_shape_of(constant, arrange(kernel * shift)), axis).sum(1)
        for after in reversed(later):
            if {after.factor.size, after.shift.size} <= {1, channels}:
                if (key := (number, after.factor.tobytes())) not in fits:
                    fits[key] = Fit(constant, scaled * after.factor.reshape(along))
                yield _Folded(fits[key], original, from_inputs * after.factor + after.shift)


def _on_inputs(chains: list[Affine], shape: tuple[int, ...]) -> Iterator[Affine]:
    """Each, shaped for every axis of the kernel that may be that of its inputs."""
    for chain, axis in product(chains, range(len(shape))):
        length = max(part.size for part in chain)
        if length == shape[axis] > 1 or (length == 1 and axis == 0):
            along = [-1 if other == axis else 1 for other in range(len(shape))]
            yield Affine(*(part.reshape(along) for part in chain))


def _rescaled(constant: Constant, folded: _Folded, originals: Originals) -> Restored | None:
    """If it is this kernel but for a factor on each channel, as after a wrong normalization."""
    kernel, original = folded.fit.exact, folded.original
    assert constant.channel_axis is not None and original.reader is not None
    least, largest = factor_range(constant, kernel, constant.channel_axis)
    if not (least <= largest).all():
        return None
    is_own = (least <= 1) & (largest >= 1)
    factor = np.where(is_own, 1, (least + largest) / 2)
    uncertainty = np.nan_to_num(np.abs(kernel) * (largest - least) / 2, posinf=0)
    is_normalized = originals.folds.normalization_after(original.reader.outputs[0]) is not None
    cause = differences.of_a_kernel(constant, least, largest, is_normalized=is_normalized)
    values = (kernel * factor).astype(np.float32)
    return Restored(values, original, uncertainty, suspected={original.layer: cause})


def _in_shape_of(constant: Constant, arranged: Array) -> Array:
    return arranged.astype(np.float64, order="C", copy=False).reshape(constant.values.shape)


def _is_certain(fit: Fit) -> bool:
    return fit.is_nearest and (fit.exact.size >= _PLAIN or fit.gives_the_step)


def _rank(fit: Fit) -> tuple[bool, bool, float]:
    """The least is the best. Among equals, the model's order decides."""
    if fit.is_nearest:
        return False, not fit.gives_the_step, 0.0
    return True, not fit.is_within_a_step, float(np.nan_to_num(fit.gaps, nan=np.inf).mean())
