"""Runs a traced step again and again: exactly, or with noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from interop.base.arrays import Tensors
from interop.frontends.torch.changes import LOGITS, TARGETS, draws_of
from interop.frontends.torch.rounding import Rounding
from interop.frontends.torch.trace import Trace
from interop.frontends.users_code import users_code
from interop.models.losses import Loss, loss_of_rows
from interop.models.measuring.draws import either_way
from interop.models.measuring.passes import as_one_step
from interop.models.protocol import Draws
from interop.numerics.noise import Noise
from interop.numerics.precision import Precision
from interop.numerics.rounding import Bounded


class Passes:
    """What follows a recorded layer starts from its record, so each stretch is judged alone."""

    def __init__(self, trace: Trace, records: Tensors, precision: Precision) -> None:
        self.trace = trace
        self.layers = {name: records[name] for name in trace.layers if name in records}
        self.kinks, self.channels, self.precision = trace.kinks, trace.channels, precision
        self.jumps = trace.jumps
        self.draws = {
            name: Draws(site.sure, None if site.rate is None else 1 - site.rate)
            for name, site in trace.parts.sites.items()
            if site.sure is not None
        }

    def run(
        self, fetches: list[str], feeds: Mapping[str, Any] = {}, noise: Noise | None = None
    ) -> Tensors:
        given = {**self.trace.fed, **feeds}
        if noise is not None:
            for name, site in self.trace.parts.sites.items():
                if (gates := site.draws) is not None:
                    given[draws_of(name)] = either_way(gates, np.isnan(gates), noise.seed)
        wanted = [*fetches, TARGETS] if LOGITS in fetches else fetches
        with users_code("the step cannot be computed in float64"):
            return self.trace.program.run(wanted, given, Rounding(noise, self.trace.in_float32))

    def shared(self, feeds: Tensors) -> Mapping[str, Any]:
        return feeds

    def run_in_float32(self) -> tuple[bool, Tensors]:
        trace = self.trace
        results = [str(trace.loss), *trace.gradients.values(), *trace.written.values()]
        with users_code():
            found = trace.program.run([*results, *self.kinks], trace.fed, None)
        finite = all(np.isfinite(found[name]).all() for name in results)
        return finite, found

    def loss_of(self, loss: Loss, results: Tensors) -> tuple[Bounded, Bounded]:
        return loss_of_rows(loss, as_one_step(results[LOGITS]), results[TARGETS])
