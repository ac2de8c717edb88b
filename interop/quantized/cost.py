"""What each site of a quantized file loses, and how much of that reaches the outputs."""

from collections.abc import Collection, Mapping
from functools import cached_property
from math import hypot

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import QuantizedLayer
from interop.port_files.quantized import FloatCopy, QuantizedFile, Site
from interop.quantized.errors import output_error, relative_error
from interop.quantized.float_check import JudgedBatch

_NUMBERS, _FEWEST_PASSES = 1.2e9, 8
"""The passes that measure effects read and write about this many numbers in all."""
_NEGLIGIBLE = 1e-6


class Losses:
    """On one batch. `exact` is the file in floats, with the model's own weights."""

    def __init__(
        self, file: QuantizedFile, exact: FloatCopy, batch: JudgedBatch, outputs: Collection[str]
    ) -> None:
        self._file, self._exact, self._batch = file, exact, batch
        self.sites, inputs = file.sites, batch.inputs
        self.actual, _ = file.site_values(inputs, file.ways[-1])
        self.unrounded, _ = exact.results(inputs, self.actual, held=self.actual)
        """By site: from the port's own inputs, with nothing rounded there."""
        self.true, every_output = exact.results(inputs, self.actual)
        """With nothing rounded anywhere."""
        self._outputs = {name: every_output[name] for name in outputs}

    @cached_property
    def errors(self) -> dict[Site, float]:
        """Of the sites that lose anything. One that only moves levels does not."""
        errors = {
            site: relative_error(self.actual[site.name], self.unrounded[site.name])
            for site in self.sites
            if site.name in self.actual
        }
        return {site: error for site, error in errors.items() if error > _NEGLIGIBLE}

    def own_error(self, site: Site) -> Array:
        return np.nan_to_num(self.actual[site.name] - self.unrounded[site.name], posinf=0, neginf=0)

    def effect(self, site: Site, change: Array) -> float:
        """The error at the outputs, if this change to the site were the only one."""
        _, outputs = self._exact.results(self._batch.inputs, (), self._changed(site, change))
        return output_error(outputs, self._outputs, self._batch.padded)

    def _own_effect(self, site: Site) -> float:
        """That of its own error. It is only reported, so float32's rounding may show in it."""
        held = self._changed(site, self.own_error(site))
        outputs = self._exact.quick_outputs(self._batch.inputs, held)
        return output_error(outputs, self._outputs, self._batch.padded)

    def _changed(self, site: Site, change: Array) -> dict[str, Array]:
        return {site.name: (self.true[site.name] + change).astype(np.float32)}

    def by_layer(self, layers: Mapping[str, str], *, with_effects: bool) -> list[QuantizedLayer]:
        """`layers` has the model's layer for each site. Their errors add up as if at random."""
        sites: dict[str, list[Site]] = {}
        for site in self.errors:
            sites.setdefault(layers[site.name], []).append(site)
        # A value inside a layer may be mere noise, as the mean of centred values is.
        weighted = {constant.site for constant in self._file.constants}
        results = {
            layer: [site for site in own if site.name in weighted or site is own[-1]]
            for layer, own in sites.items()
        }
        errors = {layer: hypot(*map(self.errors.__getitem__, results[layer])) for layer in sites}
        passes, effects = self._passes() if with_effects else 0, {}
        for layer in sorted(sites, key=errors.__getitem__, reverse=True):
            if passes > 0:
                effects[layer] = hypot(*map(self._own_effect, sites[layer]))
                passes -= len(sites[layer])
        return [
            QuantizedLayer(
                layer=layer,
                error=errors[layer],
                clipped=max(map(self._clipped, own)),
                levels=min(filter(None, map(self._levels, own)), default=None),
                effect=effects.get(layer),
            )
            for layer, own in results.items()
        ]

    def _passes(self) -> int:
        tensors = (*self.true.values(), *(own.values for own in self._file.constants))
        return max(_FEWEST_PASSES, int(_NUMBERS / sum(values.size for values in tensors)))

    def _clipped(self, site: Site) -> float:
        return float(site.grid.cuts_off(self.true[site.name]).mean()) if site.grid else 0.0

    def _levels(self, site: Site) -> int | None:
        if site.grid is None:
            return None
        levels = site.grid.levels(self.actual[site.name]) - site.grid.lowest
        return int(np.count_nonzero(np.bincount(levels.astype(np.int32).ravel())))
