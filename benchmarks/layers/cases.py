"""Runs one model's correct and faulty ports, and says what the check made of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.layers import runs
from benchmarks.layers.planted import Planted, placements
from benchmarks.layers.port import Port, channels_first
from interop.base.verdict import Verdict
from interop.frontends.tensorflow.network import TensorFlowNetwork
from interop.inference.check import Recorded, check_predictions
from interop.inference.onnx_port.check import check_onnx_port
from interop.onnx_tools.port import OnnxPort
from interop.runs.reader import Run

ENGINES = ("pytorch", "onnx")


@dataclass
class Case:
    engine: str
    planted: Planted | None
    layer: str | None
    outcome: str
    blamed: dict[str, str]
    """The cause of each layer that the verdict blames. A span counts as its first to its last."""
    summary: str
    over_tolerance: dict[float, list[int]] = field(default_factory=dict)
    """The layers that fail each fixed tolerance, counted from the first that the fault reaches."""

    @property
    def caught(self) -> bool:
        return self.outcome == "diverged" and self.layer in self.blamed

    @property
    def blames_another(self) -> bool:
        return bool(self.blamed.keys() - {self.layer})

    @property
    def named(self) -> bool:
        return self.planted is not None and self.blamed.get(str(self.layer)) == self.planted.id

    @property
    def misnamed(self) -> bool:
        return self.caught and not self.named and self.blamed[str(self.layer)] != "unknown"

    @property
    def is_right(self) -> bool:
        return (
            self.named and not self.blames_another if self.planted else self.outcome == "equivalent"
        )


class Bench:
    def __init__(self, model: Any, inputs: Any, folder: Path) -> None:
        self._inputs, self._folder = inputs, folder
        self._network, self._port = TensorFlowNetwork(model), Port(model)
        self._port(*channels_first(inputs))
        self._correct = [it.values.numpy() for it in runs.shown(self._port)]

    def faults(self) -> list[tuple[Planted, Any]]:
        return list(placements(self._port, channels_first(self._inputs)))

    def cases(
        self, faults: Sequence[tuple[Planted, Any]], engines: Sequence[str], tolerances: bool
    ) -> Iterator[Case]:
        """The correct port first."""
        for planted, layer in [(None, None), *faults]:
            for engine in engines:
                yield self.case(engine, planted, layer, tolerances)

    def case(
        self, engine: str, planted: Planted | None, layer: Any, tolerances: bool = False
    ) -> Case:
        port, network, over = self._port, self._network, {}
        port.faults = {layer: planted.key} if planted else {}
        if engine == "pytorch":
            run = Run(runs.record(port, self._inputs, self._folder / "port.run"))
            verdict = check_predictions(network, Recorded(run))
        else:
            path = self._folder / "port.onnx"
            values = runs.export(port, self._inputs, path)
            verdict = check_onnx_port(network, OnnxPort(path), network.shaped(self._inputs))
            if tolerances:
                from benchmarks.layers.tolerances import failing

                first = self._first_shown(layer)
                found = failing(self._correct, values).items()
                over = {key: [it - first for it in places] for key, places in found}
        summary = verdict.finding.cause.summary if verdict.finding else verdict.summary
        return Case(
            engine, planted, layer and layer.name, verdict.outcome, _blamed(verdict), summary, over
        )

    def _first_shown(self, layer: Any) -> int:
        seen, shown = self._port.seen, {id(it) for it in runs.shown(self._port)}
        first = next((place for place, it in enumerate(seen) if it.layer is layer), 0)
        return sum(id(it) in shown for it in seen[:first])


def _blamed(verdict: Verdict) -> dict[str, str]:
    """Under each layer's plain name, without the layers round it or the number of its call."""
    return {
        (f"{it.span[0]} to " if it.span else "")
        + it.layer.rpartition("/")[2].partition("#")[0]: it.cause.id
        for it in verdict.wrong_layers
    }
