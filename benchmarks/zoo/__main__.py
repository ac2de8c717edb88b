"""Scores the verdict on the model zoo. Exits with 1 if it falls short."""

import argparse
import sys
from pathlib import Path

from benchmarks.harness.report import exit_code, show_misses
from benchmarks.zoo import processes, tables
from benchmarks.zoo.examine import Plan
from benchmarks.zoo.models import MODELS
from benchmarks.zoo.planted import PLANTED
from benchmarks.zoo.results import Results

PARTS = ("correct", "faults", "elements", "speed", "memory")
IDS = sorted({fault.id for faults in PLANTED.values() for fault in faults})


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description=__doc__)
    add = parser.add_argument
    add(
        "--model",
        action="append",
        choices=MODELS,
        metavar="NAME",
        help=f"only this model; may be repeated. One of {', '.join(MODELS)}",
    )
    add(
        "--part",
        action="append",
        choices=PARTS,
        help="only this part; may be repeated. `memory` has its own models, so --model skips it",
    )
    add("--fault", choices=IDS, metavar="ID", help="only the cases of this fault")
    add("--verbose", action="store_true", help="list every case, not only the misses")
    add("--seeds", type=int, default=3, help="seeds for each model's own training (3)")
    add("--elements", type=int, default=4, help="one-element errors for each model (4)")
    add("--keep", type=Path, metavar="DIR", help="leave the runs in this new folder")
    add("--jobs", type=int, default=2, help="processes to use (2); speed and memory use one")
    return parser


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if min(args.jobs, args.seeds, args.elements) < 1:
        parser.error("--jobs, --seeds and --elements must be at least 1")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} already exists")
    models = [model for model in MODELS if model in (args.model or MODELS)]
    parts = args.part or [part for part in PARTS if not (args.model and part == "memory")]
    if args.fault:
        models = [it for it in models if any(fault.id == args.fault for fault in PLANTED[it])]
        parts = [part for part in parts if part == "faults"]
    if not (models and parts):
        parser.error("no case fits these options")
    plan = Plan(tuple(parts), args.fault, args.seeds, args.elements, args.keep)
    results = Results()
    for found in processes.run(models, plan, args.jobs):
        results.add(found)
        show_misses(found.cases, every=args.verbose)
    tables.show_tables(results)
    return exit_code(results.failures())


if __name__ == "__main__":
    sys.exit(main())
