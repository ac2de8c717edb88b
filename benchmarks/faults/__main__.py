"""Scores the verdict on planted faults and on correct ports. Exits with 1 if it falls short."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from benchmarks.faults import criteria
from benchmarks.faults.cases import (
    KERAS_SEEDS,
    ON_KERAS,
    PARTS,
    SAMPLED_CORRECT,
    SAMPLED_FAULTS,
    SEEDS,
    Plan,
    cases,
    usual_cases,
)
from benchmarks.faults.examine import examine_all
from benchmarks.harness import report
from benchmarks.harness.marks import Case
from benchmarks.harness.processes import each
from benchmarks.ports.faults import IDS

LEFT_OUT = (
    f"On Keras models, this was a seeded sample of {SAMPLED_FAULTS} faults and {SAMPLED_CORRECT} "
    "correct ports. --full runs them all, the long runs, the zoo and the layers."
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    add = parser.add_argument
    add("--full", action="store_true", help="every part, whole: hours on two cores")
    add(
        "--part",
        action="append",
        choices=(*PARTS, "zoo", "layers"),
        help="only this part, whole; may be repeated. `long` needs 15 GB in the temporary folder",
    )
    add("--fault", choices=IDS, metavar="ID", help="only the cases of this fault")
    add("--case", metavar="NAME", help="only this case, as a miss is named; * is a wildcard")
    add("--seeds", type=int, help=f"seeds for each fault ({SEEDS}; {KERAS_SEEDS} on Keras models)")
    add("--keep", type=Path, metavar="DIR", help="leave the runs in this new folder")
    add("--jobs", type=int, default=2, help="processes to use (2)")
    return parser


def _run(chosen: list[Plan], jobs: int, keep: Path | None) -> Iterator[Case]:
    for on_keras, some in groupby(chosen, lambda plan: plan.part in ON_KERAS):
        # Cases that share a reference go to one process, which then builds it once.
        groups = groupby(some, lambda plan: (plan.part, plan.network, plan.optimizer, plan.seed))
        batches = [list(batch) for _, batch in groups]
        lifetime = 1 if on_keras else len(batches)
        yield from chain.from_iterable(
            each(partial(examine_all, keep=keep), batches, jobs, lifetime)
        )


def _fails(benchmark: str, args: argparse.Namespace) -> bool:
    flags = {"jobs": args.jobs, "fault": args.fault}
    if benchmark == "zoo":
        flags |= {"seeds": args.seeds, "keep": args.keep and args.keep / "zoo"}
    words = [f"--{name}={value}" for name, value in flags.items() if value]
    return subprocess.call([sys.executable, "-m", f"benchmarks.{benchmark}", *words]) != 0


def _selected(args: argparse.Namespace) -> list[Plan]:
    return [
        case
        for part in PARTS
        if part in (args.part or PARTS)
        for case in cases(part, args.seeds)
        if args.fault in (None, case.id) and fnmatchcase(case.name, args.case or "*")
    ]


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.jobs < 1 or (args.seeds is not None and args.seeds < 1):
        parser.error("--jobs and --seeds must be at least 1")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} already exists")
    usual = not (args.full or args.part or args.fault or args.case)
    chosen = usual_cases(args.seeds) if usual else _selected(args)
    others = [
        name
        for name in ("zoo", "layers")
        if not (usual or args.case) and (name in args.part if args.part else not args.fault)
    ]
    if not (chosen or others):
        parser.error("no case fits these options")
    missed = [f"the {name}, above" for name in others if _fails(name, args)]
    results = report.show_misses(_run(chosen, args.jobs, args.keep), every=len(chosen) == 1)
    criteria.show_tables(results)
    if usual:
        print(LEFT_OUT)
    missed += criteria.missed_criteria(results, whole=not (args.fault or args.case))
    return report.exit_code(missed)


if __name__ == "__main__":
    sys.exit(main())
