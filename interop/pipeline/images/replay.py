"""Says whether a recipe gives a side's values, in any honest arithmetic."""

from dataclasses import replace
from math import sqrt

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import Precision
from interop.pipeline.images import bounds, jpeg
from interop.pipeline.images.bounds import COEFFICIENTS, ROUNDING_VARIANCE, Allowance
from interop.pipeline.images.kernels import weights_of
from interop.pipeline.images.levels import Levels, fitted_levels, per_channel, thinned
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.recipe import Recipe, unweighted, weighted

_AGREED = 0.05
"""In levels. Where the exact results lie closer than this, there is only one."""


class Replay:
    """The part of the output that shows the source, in levels.

    Libraries clip a kernel's overshoot after each pass, at the end or never, and treat the border
    in two ways. So each element has a range of right values, from `low` to `high`.
    """

    def __init__(self, recipe: Recipe, picture: Picture) -> None:
        self._picture = picture
        source = weighted(recipe.source(picture))
        placement, resampler = recipe.placement, recipe.resampler
        down, across = (weights_of(span, resampler, span.inside) for span in placement)
        other_down, other_across = (
            weights_of(span, resampler, span.inside, other_edge=True) for span in placement
        )
        self._gain = max(down.gain, across.gain)
        self._source_gains = down.gain * across.gain, down.noise_gain * across.noise_gain
        lowered, other_lowered = down.down(source), other_down.down(source)
        narrowed = across.across(source)
        exact = across.across(lowered)
        results = [exact, other_across.across(other_lowered)]
        if resampler.has_ties:
            results += [other_across.across(lowered), across.across(other_lowered)]
        if self._gain > 1 + 1e-6:
            results += [across.across(lowered.clip(0, 255)), down.down(narrowed.clip(0, 255))]
            results += [result.clip(0, 255) for result in results]
        in_bytes = [_bytes(down.down(_bytes(narrowed))), _bytes(exact)]
        mixed = [recipe.mixed(unweighted(result)) for result in results]
        self._in_bytes = [recipe.mixed(unweighted(result)) for result in in_bytes]
        self._makes_grey = recipe.grey is not None and not picture.is_grey
        if self._makes_grey and len(source) == 3:  # It may do so first.
            grey = across.across(_bytes(recipe.mixed(source)[:1]))
            self._in_bytes.append(_bytes(down.down(_bytes(grey))))
            clipped = [
                across.across(recipe.mixed(lowered).clip(0, 255)),
                down.down(recipe.mixed(narrowed).clip(0, 255)),
            ]
            mixed += clipped + [result.clip(0, 255) for result in (*mixed, *clipped)]
        self._exact = mixed[0]
        self.low, self.high = self._exact.copy(), self._exact.copy()
        for result in mixed[1:]:
            self._admit(result)
        # Dividing by a small alpha magnifies each error.
        self._opacity = exact[3:].clip(1e-3, 255) / 255 if len(source) == 4 else np.float32(1)
        self._varied = bounds.is_varied(self._exact)
        self._settled = self._varied & (self.high - self.low < _AGREED) & (self._opacity > 0.9)
        if picture.is_jpeg:
            self._settled &= (self._exact > 2) & (self._exact < 253)  # Clipping hides an error.
        for result in self._in_bytes:
            self._admit(result)

    def _admit(self, result: Array) -> None:
        np.minimum(self.low, result, out=self.low)
        np.maximum(self.high, result, out=self.high)

    def share(self, recipe: Recipe, planes: Array, precision: Precision) -> float:
        """The largest error of a side's planes, as a share of its bound.

        `recipe` may differ from the replayed one in what follows the resize, and in its decoder's
        transform.
        """
        levels = recipe.levels.to_levels(self._inside(recipe, planes))
        restored = (levels + self._lost(recipe)).astype(np.float32)
        allowance = self._allowance(recipe, precision)
        errors = (restored - restored.clip(self.low, self.high)) * self._opacity
        shares = [float(np.max(np.abs(errors))) / float(allowance.each)]
        if not shares[0] <= 1:
            return np.inf if np.isnan(shares[0]) else shares[0]
        if recipe.truncations:  # It leaves whole levels.
            shares.append(float(np.abs(levels - np.rint(levels)).max()) / allowance.exact)
        shares.append(bounds.scatter_share(errors[self._varied], allowance))
        darkening = self._lost(replace(recipe, truncations=0))
        for channel, settled in enumerate(self._settled):
            exact = self._exact[channel][settled]
            biases = [0.0]
            if exact.size:
                rounded = (result[channel % len(result)][settled] for result in self._in_bytes)
                biases += [float(np.mean(values - exact)) for values in rounded]
            low, high = allowance.bias
            high += max(float(darkening[channel, 0, 0]), 0) / 3  # A flat block may lose nothing.
            own = replace(allowance, bias=(low + min(biases), high + max(biases)))
            shares.append(bounds.shared_share(exact, restored[channel][settled] - exact, own))
            shares.append(bounds.grid_share(levels[channel], own))
        if self._picture.is_jpeg and recipe.reading.decoder != jpeg.PILLOW:
            shares.append(self._smoothing_share(recipe, restored))
        return max(shares)

    def _smoothing_share(self, recipe: Recipe, levels: Array) -> float:
        """The room for another decoder must not hide a blur, such as that of a second resize."""
        weights = jpeg.LUMA[::-1] if recipe.bgr else jpeg.LUMA
        luma, own = (
            np.tensordot(weights, planes, 1) if len(planes) == 3 else planes[0]
            for planes in (self._exact, levels)
        )
        _, noise_gain = self._source_gains
        return bounds.smoothing_share(
            luma,
            own - luma,
            np.asarray(self._settled.all(axis=0)),
            rounding=2 * (jpeg.LUMA_VARIANCE * noise_gain + ROUNDING_VARIANCE),
            filtering=self._picture.filtering_of(recipe.reading.decoder),
        )

    def scatter(self, recipe: Recipe, planes: Array) -> float:
        """The variance of a side's errors, in levels, without what a channel's errors share."""
        levels = recipe.levels.to_levels(self._inside(recipe, planes))
        errors = zip(levels - self._exact, self._settled, strict=True)
        return float(np.mean([np.var(own[where]) if where.any() else 0 for own, where in errors]))

    def is_unshifted(self, recipe: Recipe, planes: Array) -> bool:
        """Whether a side's planes are as bright as this replay, with nothing lost on the way."""
        errors = recipe.levels.to_levels(self._inside(recipe, planes)) - self._exact
        return bool(np.abs(errors.mean(axis=(1, 2))).max() < bounds.BIAS)

    def levels_of(self, recipe: Recipe, planes: Array, precision: Precision) -> list[Levels]:
        """The scales and shifts that lead from this replay to a side's planes."""
        inside = self._inside(recipe, planes)
        expected = self._exact - self._lost(replace(recipe, truncations=0))
        agreed = [one if one.sum() > 16 else np.ones_like(one) for one in self._settled]
        replayed = [thinned(plane[where]) for plane, where in zip(expected, agreed, strict=True)]
        values = [thinned(plane[where]) for plane, where in zip(inside, agreed, strict=True)]
        if recipe.standard is None or recipe.standard.is_per_channel:
            return fitted_levels(replayed, values, precision)
        tied = fitted_levels([np.concatenate(replayed)], [np.concatenate(values)], precision)
        return [Levels(one.scale * len(inside), one.shift * len(inside)) for one in tied]

    @property
    def has_fractions(self) -> bool:
        """Whether truncation would lose anything."""
        return bool((np.abs(self._exact - np.rint(self._exact)) > _AGREED).any())

    def _inside(self, recipe: Recipe, planes: Array) -> Array:
        return recipe.arrangement.undo(planes)[recipe.placement.inside]

    def _lost(self, recipe: Recipe) -> Array:
        lost = np.full((recipe.channels, 1, 1), recipe.truncations / 2 * self.has_fractions)
        if self._picture.is_jpeg:
            colours = jpeg.darkening(recipe.reading.decoder, is_grey=self._picture.is_grey)
            lost += recipe.mixed(per_channel(colours))
        return lost

    def _allowance(self, recipe: Recipe, precision: Precision) -> Allowance:
        """Each rounding moves a value by half a level, and later passes spread that."""
        picture, (gain, noise_gain) = self._picture, self._source_gains
        exact = recipe.levels.float_error(precision)
        each, variance, bias = exact, 1e-8, 0.0
        if recipe.placement.resizes and recipe.resampler.kernel != "nearest":
            each += 0.5 + 0.5 * self._gain + 2 * COEFFICIENTS
            variance += 2 * ROUNDING_VARIANCE
        roundings = self._makes_grey + (
            picture.has_alpha and recipe.reading.format.alpha != "dropped"
        )
        each += roundings * (0.5 + COEFFICIENTS) * gain
        variance += roundings * ROUNDING_VARIANCE
        if recipe.truncations and self.has_fractions:  # A flat area loses nothing, or all of one.
            each += recipe.truncations / 2
            variance += recipe.truncations * ROUNDING_VARIANCE
        if picture.is_deep and recipe.reading.format.deep == "scaled":  # By 256 or by 257.
            each, variance, bias = each + gain, (sqrt(variance) + 0.5) ** 2, 0.5
        decoding = picture.errors_of(recipe.reading.decoder)
        each += decoding.largest * gain
        variance += decoding.variance_after(noise_gain)
        rows, columns = recipe.placement
        shown = len(rows.inside) * rows.kept / rows.size
        shown *= len(columns.inside) * columns.kept / columns.size
        return Allowance(
            each=each, variance=variance, exact=exact, bias=(-bias, bias), independent=max(shown, 1)
        )


def _bytes(values: Array) -> Array:
    return np.floor(values + 0.5).clip(0, 255)
