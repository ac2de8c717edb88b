"""Scores the check of inference, layer by layer. Exits with 1 if it falls short."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from benchmarks.harness import report
from benchmarks.harness.marks import FAILURES, failures, tally, too_few_named
from benchmarks.harness.processes import each
from benchmarks.layers import cost
from benchmarks.layers.cases import ENGINES, cases_of
from benchmarks.layers.models import MAKERS
from benchmarks.layers.tolerances import TOLERANCES

LEAST_NAMED = 0.95
MOST_COST = 3.0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.layers", description=__doc__)
    add = parser.add_argument
    add("--model", action="append", choices=MAKERS, help="only this model; may be repeated")
    add("--engine", action="append", choices=ENGINES, help="only ports that this computes")
    add("--part", action="append", choices=("faults", "speed"), help="only this part")
    add("--fault", metavar="ID", help="only the cases of this fault")
    add("--jobs", type=int, default=2, help="processes to use (2)")
    return parser


def _faults(args: argparse.Namespace) -> Iterator[str]:
    work = partial(cases_of, engines=args.engine or ENGINES, fault=args.fault)
    by_model = each(work, args.model or list(MAKERS), args.jobs, lifetime=1)
    cases = report.show_misses(chain.from_iterable(by_model))
    columns = ("counted", "located", "named", "wrong", "another blamed", "runs", "false alarm")
    report.show("Faults in single layers", report.counts(cases, report.by_model, columns))
    if total := tally(case for case in cases if case.part == "onnx"):
        marks = ("passed", "misplaced", "another blamed", "false alarm")
        suffixes = {f"{limit:.0e}": f" at {limit:.0e}" for limit in TOLERANCES} | {"tfmirror": ""}
        rows = [
            [name, *(str(total[mark + end]) for mark in marks)] for name, end in suffixes.items()
        ]
        title = (
            f"A fixed tolerance, on {total['counted']} wrong and {total['runs']} right ONNX ports"
        )
        report.show(title, [["", *marks], *rows])
    yield from failures(cases, (*FAILURES, "inconclusive", "misplaced"))
    yield from too_few_named(cases, LEAST_NAMED, "in all")


def _speed(folder: Path) -> Iterator[str]:
    plain, checking = cost.resnet50(folder)
    print(f"ResNet50: {checking:.1f} s, {checking / plain:.1f}× a load and a prediction\n")
    rows = [["layers", "all recorded", "cause", "only the output", "cause"]]
    for depth in cost.DEPTHS:
        timings = (cost.by_depth(folder, depth, every) for every in (1, 0))
        rows.append(
            [str(depth), *(it for seconds, cause in timings for it in (f"{seconds:.1f} s", cause))]
        )
    report.show("A wrong ε, by the model's depth", rows)
    if checking > MOST_COST * plain:
        yield f"ResNet50 cost over {MOST_COST:g} times a load and a prediction"


def main(argv: list[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    parts = args.part or (["faults"] if args.model or args.fault else ["faults", "speed"])
    missed = list(_faults(args)) if "faults" in parts else []
    if "speed" in parts:
        with tempfile.TemporaryDirectory() as scratch:
            missed += _speed(Path(scratch))
    return report.exit_code(missed)


if __name__ == "__main__":
    sys.exit(main())
