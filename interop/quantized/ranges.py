"""Whether each range of a quantized file is sound: one that is not does harm at the outputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.numerics.coverage import CEILING
from interop.port_files.quantized import Constant, Grid, Site
from interop.quantized.cost import Losses
from interop.quantized.errors import channel_sizes, is_live, relative_error
from interop.text.amounts import counted
from interop.text.percent import percent

CLIPPED, TOO_COARSE = "quantization-clipped", "quantization-too-coarse"

HARM = 0.2
"""A range that loses over the ceiling of its own tensor is at fault if it also moves the outputs by
this share of the error that is accepted there."""
_ANY_HARM = 2.0**-15
"""For a stray ReLU, which no accepted error excuses. It is what float32 alone may do."""
_RARE, _BY_CHANCE = 0.01, 3
"""A share of a tensor, and a count. So many of its elements may lie outside a sound range."""
_LEAST_USED = 1 / 8
"""Of a range. Less wastes three bits."""
_FEWEST = 32
"""Elements. Fewer may all be small by chance."""
_LOST = 0.5
"""A channel is lost if its error is over this share of it."""
_KEEP_APART = "Give them a tensor of their own, or scale all channels alike"
_CALIBRATE = "Calibrate on data that is like this, and prepared the same way"
_Faults = Iterator[tuple[Site, Cause]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranges:
    losses: Losses
    kernels: Mapping[str, tuple[Constant, Array]]
    """By site, with the exact weights."""
    output_error: float
    accepted_error: float

    def faults(self) -> _Faults:
        """Each summary follows the layer's name.

        A pool takes over the range of its input, and is not blamed for that again.
        """
        blamed: Grid | None = None
        for site in self.losses.errors:
            if site.name not in self.kernels and _are_same(site.grid, blamed):
                continue
            fault = next(self._faults(site), None)
            blamed = site.grid if fault else None
            if fault:
                yield fault

    def _faults(self, site: Site) -> _Faults:
        if site.grid and site.may_hide_a_clamp and not site.grid.ends[0].any():  # It starts at 0.
            yield from self._capped(site, site.grid)
            yield from self._floored(site, site.grid)
        if site.grid:
            yield from self._clipped(site, site.grid)
        if site.grid and not site.has_fixed_range:
            yield from self._too_wide(site, site.grid)
            yield from self._lost_channels(site, site.grid)
        if site.name in self.kernels:
            yield from self._of_weights(site, *self.kernels[site.name])

    def _capped(self, site: Site, grid: Grid) -> _Faults:
        """No calibration ends on 6 by chance. That is a bug, however little it costs."""
        values, (_, high) = self.losses.true[site.name], grid.ends
        if not np.allclose(high, 6):
            return
        change = np.where(is_live(values) & grid.cuts_off(values), values.clip(0, 6) - values, 0)
        if change.any() and (effect := self.losses.effect(site, change)):
            live = values[is_live(values)]
            summary = (
                f"has a range of exactly 0 to 6, which acts as a ReLU6, and the reference's values "
                f"run from {_span(live, live)}; {_moves(effect)}. Give it the reference's "
                "activation"
            )
            yield site, Cause("activation-differs", summary, (CLIPPED,))

    def _floored(self, site: Site, grid: Grid) -> _Faults:
        """Calibration would have met values that are so often negative, but for a ReLU."""
        values, (_, high) = self.losses.true[site.name], grid.ends
        is_cut = is_live(values) & (values < -grid.step)
        if is_cut.sum() <= max(_RARE * values.size, _BY_CHANCE):
            return
        if relative_error(values.clip(0, high), values.clip(0)) > CEILING:  # It is short too.
            return
        if (effect := self.losses.effect(site, np.where(is_cut, -values, 0))) > _ANY_HARM:
            summary = (
                f"has a range that starts at zero, which acts as a ReLU, and the reference has "
                f"none; {_moves(effect)}. Remove the ReLU, or calibrate on data that is like this"
            )
            yield site, Cause("activation-differs", summary, (CLIPPED,))

    def _clipped(self, site: Site, grid: Grid) -> _Faults:
        values, (low, high) = self.losses.true[site.name], grid.ends
        clipped = np.where(grid.cuts_off(values), np.clip(values, low, high), values)
        if relative_error(clipped, values) <= CEILING:
            return
        effect = self.losses.effect(site, np.where(is_live(values), clipped - values, 0))
        if effect <= HARM * self.accepted_error:
            return
        live, is_cut = values[is_live(values)], clipped != values
        summary = (
            f"has the range {_span(low, high)}, and its values run from {_span(live, live)}: "
            f"{percent(float(is_cut.mean()), 2)} of them are cut off, and {_moves(effect)}"
        )
        yield site, Cause(CLIPPED, f"{summary}. {_CALIBRATE}")

    def _too_wide(self, site: Site, grid: Grid) -> _Faults:
        values = self.losses.true[site.name]
        live = values[is_live(values)]
        if live.size < _FEWEST or self._uses_its_range(site, grid):
            return
        change = self._rounding(site, grid)
        if relative_error(values + change, values) <= CEILING:
            return
        if (effect := self.losses.effect(site, change)) <= HARM * self.accepted_error:
            return
        levels = counted(len(np.unique(grid.levels(live.reshape(-1)))), "level")
        which, remedy = "its", _CALIBRATE
        if live.size < values.size:
            remedy = "Its range spans a mask: keep it in float, or mask with a smaller number"
        elif joining := self._joining(site, grid):
            site, which, remedy = joining, "some of its", _KEEP_APART
        summary = (
            f"has the range {_span(*grid.ends)}, and {which} values run only from "
            f"{_span(live, live)}: they use {levels}, and {_moves(effect)}. {remedy}"
        )
        yield site, Cause(TOO_COARSE, summary)

    def _uses_its_range(self, site: Site, grid: Grid) -> bool:
        values, (low, high) = self.losses.true[site.name], grid.ends
        live = values[is_live(values)]
        return bool(live.max(initial=0) - live.min(initial=0) > _LEAST_USED * np.min(high - low))

    def _joining(self, site: Site, grid: Grid) -> Site | None:
        """The concatenation that needs this range, and has handed it to each of its parts."""
        later = self.losses.sites[self.losses.sites.index(site) + 1 :]
        joining = (own for own in later if own.operator.lower().startswith("concat"))
        sharing = (own for own in joining if _are_same(own.grid, grid))
        return next((own for own in sharing if self._uses_its_range(own, grid)), None)

    def _lost_channels(self, site: Site, grid: Grid) -> _Faults:
        values = self.losses.true[site.name]
        if self.output_error <= self.accepted_error or values.ndim < 2:
            return
        change, live = self._rounding(site, grid), np.where(is_live(values), values, 0)
        for axis in dict.fromkeys((site.channel_axis % values.ndim, 1, values.ndim - 1)):
            sizes = channel_sizes(live, axis)
            is_lost = channel_sizes(change, axis) > _LOST * sizes
            if effect := self._effect_of_most(site, change, is_lost):
                summary = (
                    f"has steps of {grid.step.max():.3g}, and {is_lost.sum():,} of its "
                    f"{counted(is_lost.size, 'channel')} along axis {axis} are only about "
                    f"{np.median(sizes[is_lost]):.2g} in size: they are lost, and {_moves(effect)}"
                )
                yield site, Cause(TOO_COARSE, f"{summary}. {_KEEP_APART}")

    def _of_weights(self, site: Site, kernel: Constant, exact: Array) -> _Faults:
        assert kernel.channel_axis is not None
        gaps = kernel.values - exact
        cut_off = np.where(np.abs(gaps) > kernel.step, gaps, 0)
        if cut_off.any() and relative_error(exact + cut_off, exact) > CEILING:
            effect = self.losses.effect(site, self.losses.own_error(site))
            if effect > HARM * self.accepted_error:
                summary = (
                    f"has weights of up to {np.abs(exact).max():.3g}, and a range for them that "
                    f"cuts off {percent(float(np.mean(cut_off != 0)), 2)}; {_moves(effect)}"
                )
                yield site, Cause(CLIPPED, f"{summary}. Let the range span them")
        if self.output_error <= self.accepted_error:
            return
        axis, error = kernel.channel_axis, self.losses.own_error(site)
        is_lost = (channel_sizes(gaps, axis) > _LOST * channel_sizes(exact, axis)).ravel()
        if error.ndim and error.shape[site.channel_axis] == is_lost.size:
            along = is_lost.reshape(-1, *[1] * (error.ndim - 1 - site.channel_axis % error.ndim))
            if effect := self._effect_of_most(site, error, along):
                summary = (
                    f"has steps of up to {kernel.step.max():.3g} for its weights, in which those "
                    f"of {is_lost.sum():,} of its {counted(is_lost.size, 'channel')} are lost; "
                    f"{_moves(effect)}. Quantize them by channel"
                )
                yield site, Cause(TOO_COARSE, summary)

    def _effect_of_most(self, site: Site, change: Array, is_lost: Array) -> float:
        """That of the lost channels, if it is not accepted and is most of the port's error; or 0.

        Most networks have some channels that are next to nothing, and lose them to no harm.
        """
        if not is_lost.any():
            return 0.0
        effect = self.losses.effect(site, np.where(is_lost, change, 0))
        return effect if effect > max(self.accepted_error, self.output_error / 2) else 0.0

    def _rounding(self, site: Site, grid: Grid) -> Array:
        values = self.losses.true[site.name]
        is_rounded = is_live(values) & ~grid.cuts_off(values)
        return np.where(is_rounded, grid.values(grid.levels(values)) - values, 0)


def _are_same(one: Grid | None, other: Grid | None) -> bool:
    return bool(one and other and np.array_equal(one.ends, other.ends))


def _span(low: Array, high: Array) -> str:
    return f"{low.min():.3g} to {high.max():.3g}"


def _moves(effect: float) -> str:
    return f"that moves the outputs by {percent(effect, 2)}"
