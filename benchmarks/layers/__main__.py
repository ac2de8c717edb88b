"""Scores the check of inference, layer by layer. Exits with 1 if it falls short."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.layers import cost
from benchmarks.layers.cases import ENGINES, Bench, Case
from benchmarks.layers.models import MAKERS
from benchmarks.layers.tolerances import TOLERANCES
from interop.report.table import markdown

LEAST_NAMED = 0.95
MOST_COST = 3.0
_ONLY_CORRECT = ("resnet50",)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.layers", description=__doc__)
    add = parser.add_argument
    add("--model", action="append", choices=MAKERS, help="only this model; may be repeated")
    add("--engine", action="append", choices=ENGINES, help="only ports that this computes")
    add("--part", action="append", choices=("faults", "speed"), help="only this part")
    add("--fault", metavar="ID", help="only the cases of this fault")
    return parser


def _counts(cases: list[Case]) -> list[str]:
    faulty, correct = [it for it in cases if it.planted], [it for it in cases if not it.planted]
    marks = ("caught", "named", "misnamed", "blames_another")
    alarms = f"{sum(not it.is_right for it in correct)} of {len(correct)}"
    return [
        str(len(faulty)),
        *(str(sum(getattr(it, mark) for it in faulty)) for mark in marks),
        alarms,
    ]


def _tolerance_rows(cases: list[Case]) -> Iterator[list[str]]:
    faulty, correct = [it for it in cases if it.planted], [it for it in cases if not it.planted]
    yield ["", "missed", "first blames another layer", "also blames later ones", "false alarms"]
    for tolerance in TOLERANCES:
        over = [it.over_tolerance[tolerance] for it in faulty]
        counts = [not it for it in over], [any(it[:1]) for it in over], [any(it[1:]) for it in over]
        alarms = sum(bool(it.over_tolerance[tolerance]) for it in correct)
        yield [
            f"{tolerance:.0e}",
            *(f"{sum(it)} of {len(over)}" for it in counts),
            f"{alarms} of {len(correct)}",
        ]
    counts = (
        [it.outcome != "diverged" for it in faulty],
        [it.outcome == "diverged" and not it.caught for it in faulty],
        [it.caught and it.blames_another for it in faulty],
    )
    yield ["tfmirror", *(f"{sum(it)} of {len(faulty)}" for it in counts), _counts(cases)[-1]]


def _faults(args: argparse.Namespace, folder: Path) -> Iterator[str]:
    found: dict[str, list[Case]] = {}
    for name in args.model or MAKERS:
        bench = Bench(*MAKERS[name](), folder)
        faults = [] if name in _ONLY_CORRECT else bench.faults()
        faults = [it for it in faults if args.fault in (None, it[0].id)]
        for case in bench.cases(faults, args.engine or ENGINES, tolerances=True):
            found.setdefault(name, []).append(case)
            if not case.is_right:
                fault = f"{case.planted.key} in {case.layer}" if case.planted else "correct"
                print(
                    f"{name}, {case.engine}, {fault}: {case.outcome} {case.blamed}: {case.summary}",
                    flush=True,
                )
        print(f"{name}: {len(found[name])} cases", file=sys.stderr, flush=True)
    every = [it for cases in found.values() for it in cases]
    heading = [
        "",
        "faults",
        "in the right layer",
        "named",
        "misnamed",
        "another blamed",
        "false alarms",
    ]
    rows = ([name, *_counts(cases)] for name, cases in (found | {"all": every}).items())
    print("", markdown([heading, *rows], "<>"), "", sep="\n")
    if on_onnx := [it for it in every if it.engine == "onnx"]:
        print(
            "A fixed tolerance on the ONNX cases:",
            "",
            markdown(_tolerance_rows(on_onnx), "<>"),
            "",
            sep="\n",
        )
    faulty = [it for it in every if it.planted]
    if any(not it.planted and not it.is_right for it in every):
        yield "a correct port was not `equivalent`"
    if any(not it.caught or it.misnamed or it.blames_another for it in faulty):
        yield "a fault was missed, misnamed, or blamed on another layer"
    if sum(it.named for it in faulty) < LEAST_NAMED * len(faulty):
        yield f"under {LEAST_NAMED:.0%} of the faults were named"


def _speed(folder: Path) -> Iterator[str]:
    plain, checking = cost.resnet50(folder)
    print(f"ResNet50: {checking:.1f} s, {checking / plain:.1f}× a load and a prediction\n")
    rows = [["layers", "all recorded", "cause", "only the output", "cause"]]
    for depth in cost.DEPTHS:
        timings = (cost.by_depth(folder, depth, every) for every in (1, 0))
        rows.append(
            [str(depth), *(it for seconds, cause in timings for it in (f"{seconds:.1f} s", cause))]
        )
    print(markdown(rows, ">><><"), end="\n\n")
    if checking > MOST_COST * plain:
        yield f"ResNet50 cost over {MOST_COST:g} times a load and a prediction"


def main(argv: list[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    parts = args.part or ["faults", *["speed"] * (not args.model and not args.fault)]
    with tempfile.TemporaryDirectory() as scratch:
        failures = [*(_faults(args, Path(scratch)) if "faults" in parts else ())]
        failures += _speed(Path(scratch)) if "speed" in parts else ()
    print("\n".join(f"FAILED: {it}" for it in failures) or "Every criterion is met.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
