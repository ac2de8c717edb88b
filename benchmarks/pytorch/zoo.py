"""Records each port, right and wrong, and checks it against its PyTorch reference."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import interop
from benchmarks.harness.answers import ask
from benchmarks.harness.marks import Case
from benchmarks.pytorch.numpy_port import NumPyPort
from benchmarks.pytorch.planted import INFERENCE, LAYERS, MODES, PLANTED, WEIGHTS, Planted
from benchmarks.pytorch.port import Port
from benchmarks.pytorch.references import REFERENCES
from benchmarks.pytorch.updates import RULES

STEPS = 5

_RIGHT = Planted("", "", MODES)


def cases(name: str, seeds: int, folder: Path) -> Iterator[Case]:
    """Every fault counts, however little it moves a number."""
    runs = [(_RIGHT, seed) for seed in range(seeds)] + [(it, 0) for it in PLANTED[name]]
    for number, (planted, seed) in enumerate(runs):
        for mode in planted.modes:
            run = folder / f"{name} {number} {mode}"
            record(run, name, planted, mode, seed)
            answer = ask(run, REFERENCES[name].parts(seed))
            if planted is _RIGHT:
                yield Case("correct", name, f"seed {seed}, {mode}", answer)
            else:
                yield Case("faults", name, f"{planted.mistake}, {mode}", answer, planted.id)


def record(run: Path, name: str, planted: Planted, mode: str, seed: int) -> None:
    entry = REFERENCES[name]
    port, rule = _port(name, planted.mistake, seed), replace(RULES[name], **planted.rule)
    with interop.Recorder(run) as recorder:
        for step, batch in enumerate(entry.batches(seed, 2 if mode == INFERENCE else STEPS)):
            x, y = map(port.arranged, batch)
            if mode == INFERENCE:
                outputs, layers = port.predict(x)
                recorder.predict(x, outputs, layers=layers)
                continue
            weights = port.weights()
            loss, gradients, layers = port.step(x, y)
            layers = {key: it for key, it in layers.items() if mode == LAYERS or key == "dropped"}
            recorder.step(
                x, y, weights, loss, None if mode == WEIGHTS else gradients, layers=layers
            )
            port.assign(rule(step, weights, gradients))
        if mode != INFERENCE:
            recorder.finish(port.weights())


def _port(name: str, mistake: str, seed: int) -> Port:
    reference = REFERENCES[name].parts(seed)["model"]
    if name == "mlp":
        return NumPyPort(reference, mistake, seed)
    from benchmarks.pytorch.keras_port import KerasPort  # TensorFlow takes seconds.

    return KerasPort(name, reference, mistake)
