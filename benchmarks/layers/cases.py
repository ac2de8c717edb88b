"""Runs one model's correct and faulty ports, and says what the check made of each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.answers import answer_of
from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.layers import runs
from benchmarks.layers.planted import Planted, placements
from benchmarks.layers.port import Port, channels_first
from benchmarks.models.inference import MAKERS
from interop.frontends.tensorflow.network import TensorFlowNetwork
from interop.inference.batch import Settings
from interop.inference.check import check_predictions
from interop.inference.file_port.check import check_file_port
from interop.inference.ports import recorded_port
from interop.onnx_tools.opening import open_onnx
from interop.runs.reader import Run

ENGINES = ("pytorch", "onnx")
_ONLY_CORRECT = ("resnet50",)


def cases_of(name: str, engines: Sequence[str], ids: Sequence[str] | None) -> list[Case]:
    """The correct port first, and then the faults with these ids, or all."""
    with scratch() as folder:
        bench = Bench(*MAKERS[name](), folder, name)
        faults = [] if name in _ONLY_CORRECT else bench.faults()
        faults = [(planted, layer) for planted, layer in faults if not ids or planted.id in ids]
        return [
            bench.case(engine, planted, layer, tolerances=True)
            for planted, layer in [(None, None), *faults]
            for engine in engines
        ]


class Bench:
    def __init__(self, model: Any, inputs: Any, folder: Path, name: str = "") -> None:
        self._inputs, self._folder, self._name = inputs, folder, name
        self._network, self._port = TensorFlowNetwork(model), Port(model)
        self._port(*channels_first(inputs))
        self._correct = [result.values.numpy() for result in runs.shown(self._port)]

    def faults(self) -> list[tuple[Planted, Any]]:
        return list(placements(self._port, channels_first(self._inputs)))

    def case(
        self, engine: str, planted: Planted | None, layer: Any, tolerances: bool = False
    ) -> Case:
        port, network, remarks = self._port, self._network, set[str]()
        port.faults = {layer: planted.key} if planted else {}
        if engine == "pytorch":
            run = Run(runs.record(port, self._inputs, self._folder / "port.run"))
            answer = answer_of(lambda: check_predictions(Settings(network), recorded_port(run)))
        else:
            path, inputs = self._folder / "port.onnx", network.shaped(self._inputs)
            values = runs.export(port, self._inputs, path)
            answer = answer_of(lambda: check_file_port(Settings(network), open_onnx(path), inputs))
            if tolerances:
                from benchmarks.layers.tolerances import remarks_on

                first = self._first_shown(layer) if planted else None
                remarks.update(remarks_on(self._correct, values, first))
        return Case(
            engine,
            self._name,
            f"{planted.key} in {layer.name}" if planted else "correct",
            answer,
            planted=planted.id if planted else None,
            layer=layer and layer.name,
            remarks=frozenset(remarks),
        )

    def _first_shown(self, layer: Any) -> int:
        seen, shown = self._port.seen, {id(result) for result in runs.shown(self._port)}
        first = next((place for place, result in enumerate(seen) if result.layer is layer), 0)
        return sum(id(result) in shown for result in seen[:first])
