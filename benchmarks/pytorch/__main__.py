"""Scores the verdict on PyTorch references and lower precisions. Exits with 1 on a failure."""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from benchmarks.look_alikes import LOOK_ALIKES
from benchmarks.pytorch import cost, precisions, zoo
from benchmarks.pytorch.references import REFERENCES
from benchmarks.zoo import score
from benchmarks.zoo.results import Case, Results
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
    parts, models, kinds = (
        args.part or PARTS,
        args.model or [*REFERENCES],
        args.precision or [*PRECISIONS],
    )
    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        if "zoo" in parts:
            failures += _zoo(models, args.seeds, Path(scratch), args.verbose)
        if "precisions" in parts:
            failures += _precisions(models, kinds, args.seeds, Path(scratch), args.verbose)
        if "smallest" in parts:
            _smallest(kinds, Path(scratch))
        if "cost" in parts:
            failures += _cost(Path(scratch))
    for failure in failures:
        print(f"FAILED {failure}")
    return int(bool(failures))


def _zoo(models: list[str], seeds: int, folder: Path, verbose: bool) -> list[str]:
    results = Results()
    for name in models:
        for case in zoo.cases(name, seeds, folder):
            results.cases.append(case)
            if verbose or score.marks(case, LOOK_ALIKES) & set(score.MISSES):
                _show(case)
    columns = "runs", "false alarm", "counted", "caught", "named", "wrong"
    _row(["model", "right ports", "false alarms", "faults", "caught", "named", "named wrongly"])
    for name in models:
        total = score.tally((it for it in results.cases if it.model == name), LOOK_ALIKES)
        _row([name, *(total[it] for it in columns)])
    return list(score.failures(results, LOOK_ALIKES))


def _precisions(
    models: list[str], kinds: list[str], seeds: int, folder: Path, verbose: bool
) -> list[str]:
    """A right port may be too coarse to resolve. Anything else but agreement is a false alarm."""
    outcomes = Counter[tuple[str, str, str]]()
    for precision in kinds:
        for case in (
            it for name in models for it in precisions.right_ports(name, precision, seeds, folder)
        ):
            outcome = case.answer.outcome
            mark = outcome if outcome in ("equivalent", "inconclusive") else "false alarm"
            outcomes[precision, case.variant.partition(", ")[2], mark] += 1
            if verbose or mark == "false alarm":
                _show(case)
    marks = "equivalent", "inconclusive", "false alarm"
    _row(["simulated precision", "run", *marks])
    for key in dict.fromkeys(it[:2] for it in outcomes):
        _row([*key, *(outcomes[*key, it] for it in marks)])
    return [
        f"{it[0]}, {it[1]}: {n} false alarms" for it, n in outcomes.items() if it[2] == marks[2]
    ]


def _smallest(kinds: list[str], folder: Path) -> None:
    _row(["smallest error caught, simulated", *kinds])
    for probe in precisions.PROBES:
        errors = (precisions.smallest_caught(probe, it, folder) for it in kinds)
        _row([probe, *("none" if it is None else f"{it:g}" for it in errors)])


def _cost(folder: Path) -> list[str]:
    plain, check = cost.measure(folder)
    _row(["model", "import, load and run once", "check every layer", "ratio"])
    _row(["ResNet-50", f"{plain:.2f} s", f"{check:.2f} s", f"{check / plain:.2f}×"])
    return [f"the check costs over {cost.LIMIT:g} times a run"] * (check > cost.LIMIT * plain)


def _show(case: Case) -> None:
    answer = case.answer
    said = f"{answer.outcome} {answer.cause or ''}".strip()
    planted = f" [{case.planted}]" if case.planted else ""
    print(
        f"{case.part}, {case.model}, {case.variant}{planted}: {said}: {answer.summary}", flush=True
    )


def _row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    sys.exit(main())
