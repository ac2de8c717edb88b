"""Scores the verdict on PyTorch references and lower precisions. Exits with 1 on a failure."""

from collections.abc import Iterator

import torch

import interop
from benchmarks.harness import cost, marks, report
from benchmarks.harness.command import count, parser_of, scratch
from benchmarks.models import resnet50
from benchmarks.models.pytorch import REFERENCES
from benchmarks.pytorch import precisions, zoo
from benchmarks.zoo.criteria import missed_criteria
from interop.numerics.precision import PRECISIONS

PARTS = ("zoo", "precisions", "smallest", "cost")
COST_LIMIT = 3.0


def failures() -> Iterator[str]:
    parser = parser_of(
        "pytorch", __doc__, "verbose", part=PARTS, model=REFERENCES, precision=PRECISIONS
    )
    parser.add_argument("--seeds", type=count, default=2, help="for the right ports (2)")
    options = parser.parse_args()
    parts, models = options.part or PARTS, options.model or REFERENCES
    kinds, seeds = options.precision or list(PRECISIONS), options.seeds
    if "zoo" in parts:
        cases = report.collect((zoo.cases(name, seeds) for name in models), verbose=options.verbose)
        report.show_counts("Ports of PyTorch models", cases, report.OF_ALL)
        yield from missed_criteria(cases)
    if "precisions" in parts:
        ports = (precisions.right_ports(name, kind, seeds) for kind in kinds for name in models)
        cases = report.collect(ports, verbose=options.verbose)
        columns = (*report.OF_RIGHT_PORTS, "unresolved")
        report.show_counts("Simulated precisions", cases, columns, by="part")
        yield from marks.failures(cases)
    if "smallest" in parts:
        rows = [["", *kinds]]
        for probe in precisions.PROBES:
            errors = (precisions.smallest_caught(probe, kind) for kind in kinds)
            rows.append([probe, *("none" if error is None else f"{error:g}" for error in errors)])
        report.show("The smallest error that is caught, simulated", rows)
    if "cost" in parts:
        yield from cost.judge("Every layer, against one import and call", [_cost()], COST_LIMIT)


def _cost() -> cost.Cost:
    """On one image, with moving averages that are set from a batch."""
    torch.manual_seed(0)
    model = resnet50.build()
    with scratch() as folder, torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
        torch.save(model.eval().state_dict(), folder / "resnet50.pt")
        with interop.Recorder(folder / "resnet50.run") as recorder:
            recorder.watch(model)
            recorder.predict(image := torch.randn(1, 3, 224, 224), model(image))
        check = ["check", "resnet50.run", "--model", f"{resnet50.__file__}:load"]
        return cost.of_commands("ResNet-50", [resnet50.__file__], check, rounds=5, folder=folder)


if __name__ == "__main__":
    report.conclude(failures())
