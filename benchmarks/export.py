"""Exports real models to every target. Exits with 1 unless each written target holds, and the
whole command takes at most twice as long as a script with the framework's own export to ONNX.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import cost
from benchmarks.harness.command import count, parser_of, scratch
from benchmarks.harness.report import conclude, show
from benchmarks.models import exported
from benchmarks.models.zoo import MODELS
from interop.export import targets
from interop.export.exporter import export

LIMIT = 2.0
SAVED = {
    "convnet": MODELS["mnist-convnet"].build,
    "resnet": MODELS["resnet"].build,
    "gru": MODELS["bidirectional-gru"].build,
    "mobilenet_v2": exported.mobilenet_v2,
}
NAMES = (*SAVED, "transformer", "pytorch_resnet")
"""The others have code of their own, so each is given as a function."""


def _source_and_data(name: str, folder: Path) -> tuple[str, Path | None]:
    if name in SAVED:
        SAVED[name]().save(file := folder / f"{name}.keras")
        return str(file), None
    np.savez(data := folder / "data.npz", x=exported.PICTURES)
    return f"{exported.__file__}:{name}", data if name == "pytorch_resnet" else None


def failures() -> Iterator[str]:
    parser = parser_of("export", __doc__, model=NAMES)
    parser.add_argument("--rounds", type=count, default=3, help="of each whole command (3)")
    options = parser.parse_args()
    rows, costs = [["", *targets.NAMES]], []
    for name in options.model or NAMES:
        with scratch() as folder:
            source, data = _source_and_data(name, folder)
            checks = export(source, folder / name, targets.NAMES, data).checks
            rows.append([name, *{check.target: check.result for check in checks}.values()])
            if {check.result for check in checks} - {"verified", "simulated", "not written"}:
                yield f"{name}: a target does not hold"
                continue
            plain = ["-m", exported.__name__, source, folder / "own.onnx"]
            ours = ["export", source, "--to", folder / name, *(["--data", data] if data else [])]
            costs.append(cost.of_commands(name, plain, ours, options.rounds))
    show("Targets", rows)
    yield from cost.judge("All targets, against the framework's own export", costs, LIMIT)


if __name__ == "__main__":
    conclude(failures())
