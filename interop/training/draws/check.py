"""Puts each layer's draws to all the tests, step by step."""

from interop.base.verdict import Cause, Divergence, Finding
from interop.models.protocol import Draws
from interop.training.draws.distribution import Distribution
from interop.training.draws.repeats import Repeats
from interop.training.draws.sharing import Sharing


class DrawCheck:
    def __init__(self) -> None:
        self.finding: Finding | None = None
        self._sharing, self._distribution, self._repeats = Sharing(), Distribution(), Repeats()
        self._is_shared = False

    def add(self, step: int, by_layer: dict[str, Draws]) -> None:
        for layer, draws in by_layer.items():
            at = self.finding.divergence if self.finding else Divergence(step, "layer", layer)
            if self._is_shared or at.tensor != layer:
                continue
            # Shared draws fail the other tests too, and perhaps sooner. This one has the last word.
            summary = self._sharing.fault(layer, draws)
            self._is_shared = summary is not None
            if not (summary or self.finding):
                summary = self._distribution.fault(layer, draws)
                summary = summary or self._repeats.fault(step, layer, draws)
            if summary:
                cause = Cause("unknown" if draws.keep is None else "dropout-differs", summary)
                self.finding = Finding(at, cause)
