"""Scores the verdict on PyTorch references and lower precisions. Exits with 1 on a failure."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path

from benchmarks.harness import report
from benchmarks.harness.marks import failures
from benchmarks.pytorch import cost, precisions, zoo
from benchmarks.pytorch.references import REFERENCES
from benchmarks.zoo.results import Results
from interop.numerics.precision import PRECISIONS

PARTS = ("zoo", "precisions", "smallest", "cost")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pytorch", description=__doc__)
    add = parser.add_argument
    add("--part", action="append", choices=PARTS, help="only this part; may be repeated")
    add("--model", action="append", choices=REFERENCES, help="only this model; may be repeated")
    add("--precision", action="append", choices=PRECISIONS, help="only this one; may be repeated")
    add("--seeds", type=int, default=2, help="seeds for the right ports (2)")
    add("--verbose", action="store_true", help="list every case, not only the misses")
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        return report.exit_code(_run(args, Path(scratch)))


def _run(args: argparse.Namespace, folder: Path) -> Iterator[str]:
    parts, models = args.part or PARTS, args.model or REFERENCES
    kinds = args.precision or list(PRECISIONS)
    if "zoo" in parts:
        ports = chain.from_iterable(zoo.cases(name, args.seeds, folder) for name in models)
        cases = report.show_misses(ports, every=args.verbose)
        columns = [*report.OF_RIGHT_PORTS, *report.OF_FAULTS]
        report.show("Ports of PyTorch models", report.counts(cases, report.by_model, columns))
        yield from Results(cases).failures()
    if "precisions" in parts:
        ports = chain.from_iterable(
            precisions.right_ports(name, kind, args.seeds, folder)
            for kind, name in product(kinds, models)
        )
        cases = report.show_misses(ports, every=args.verbose)
        columns = [*report.OF_RIGHT_PORTS, "unresolved"]
        report.show("Simulated precisions", report.counts(cases, lambda case: case.part, columns))
        yield from failures(cases)
    if "smallest" in parts:
        rows = [["", *kinds]]
        for probe in precisions.PROBES:
            errors = (precisions.smallest_caught(probe, kind, folder) for kind in kinds)
            rows.append([probe, *("none" if error is None else f"{error:g}" for error in errors)])
        report.show("The smallest error that is caught, simulated", rows)
    if "cost" in parts:
        plain, check = cost.measure(folder)
        heading = ["", "import, load and run once", "check every layer", "ratio"]
        row = ["ResNet-50", f"{plain:.2f} s", f"{check:.2f} s", f"{check / plain:.2f}×"]
        report.show("Cost", [heading, row])
        if check > cost.LIMIT * plain:
            yield f"the check costs over {cost.LIMIT:g} times a run"


if __name__ == "__main__":
    sys.exit(main())
