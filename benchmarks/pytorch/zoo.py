"""Records each port, right and wrong, and checks it against its PyTorch reference."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import interop
from benchmarks.harness.answers import ask
from benchmarks.harness.command import scratch
from benchmarks.harness.marks import Case
from benchmarks.models.pytorch import REFERENCES
from benchmarks.models.synthetic import Batch
from benchmarks.ports.loop import Loop, Parts, train, write_run
from benchmarks.ports.rules import Updater
from benchmarks.pytorch.numpy_port import NumPyPort
from benchmarks.pytorch.planted import INFERENCE, LAYERS, MODES, PLANTED, RULES, WEIGHTS, Planted

_RIGHT = Planted("", "right", MODES)


def cases(name: str, seeds: int) -> Iterator[Case]:
    """Every fault counts, however little it moves a number."""
    runs = [(_RIGHT, seed) for seed in range(seeds)] + [(fault, 0) for fault in PLANTED[name]]
    for planted, seed in runs:
        for mode in planted.modes:
            with scratch() as run:
                Ported(name, planted, seed).record(run, mode)
                answer = ask(run, REFERENCES[name].parts(seed))
            yield Case(mode, name, f"{planted.mistake}, seed {seed}", answer, planted.id or None)


class Ported:
    steps = 5

    def __init__(self, name: str, planted: Planted, seed: int) -> None:
        entry = REFERENCES[name]
        self._rule = replace(RULES[name], **planted.rule)
        self._batches = [
            Batch(*pair).map(lambda a: np.moveaxis(a, 1, -1) if a.ndim == 4 else a)
            for pair in entry.batches(seed, self.steps)
        ]
        reference = entry.parts(seed)["model"]
        if name == "mlp":
            self._port: Any = NumPyPort(reference, planted.mistake, seed)
        else:
            from benchmarks.pytorch.keras_port import KerasPort  # TensorFlow takes seconds.

            self._port = KerasPort(name, reference, planted.mistake)

    def parts(self, port: Loop) -> Parts:
        return Parts(
            self._port.start, self._port.evaluate, Updater(self._rule), iter(self._batches)
        )

    def record(self, run: Path, mode: str) -> None:
        if mode == INFERENCE:
            with interop.Recorder(run) as recorder:
                for batch in self._batches[:2]:
                    layers = self._port.predict(batch.inputs)
                    recorder.predict(batch.inputs, [*layers.values()][-1], layers=layers)
            return
        steps = list(train(self, Loop(records_gradients=mode != WEIGHTS)))
        for step in steps:
            for name in list(step.layers):
                if mode != LAYERS and name != "dropped":
                    del step.layers[name]
        write_run(steps, run)
