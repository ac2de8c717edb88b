"""Scores the check of the code around a network. Exits with 1 if it falls short."""

import sys
from collections.abc import Iterator
from importlib import import_module

from benchmarks.harness import marks, report
from benchmarks.harness.command import count, parser_of, scratch
from benchmarks.harness.marks import Case
from benchmarks.harness.processes import each
from benchmarks.pipeline.trials import cases_of

PARTS = ("images", "texts", "sounds", "answers")
"""Each is a package here, with `trials()` and `generated(seed)`."""
NAMED_SHARE = 0.95
SEEDS_AT_ONCE = 50


def _cases(task: tuple[str, range | None]) -> list[Case]:
    """Of a part's planted faults, or of its generated programs with these seeds."""
    part, seeds = task
    package = import_module(f"benchmarks.pipeline.{part}")
    cases = []
    for trial in package.trials() if seeds is None else map(package.generated, seeds):
        with scratch() as folder:
            cases += cases_of(part, trial, folder)
    return cases


def failures() -> Iterator[str]:
    parser = parser_of("pipeline", __doc__, "jobs", "verbose", part=PARTS)
    parser.add_argument(
        "--generated", type=count, metavar="N", help="so many generated programs of each part"
    )
    parser.add_argument("--first-seed", type=int, default=0, metavar="SEED", help="of those (0)")
    options = parser.parse_args()
    chunks: list[range | None] = [None]
    if options.generated:
        seeds = range(options.first_seed, options.first_seed + options.generated)
        chunks = [seeds[at : at + SEEDS_AT_ONCE] for at in range(0, len(seeds), SEEDS_AT_ONCE)]
    tasks = [(part, chunk) for part in options.part or PARTS for chunk in chunks]
    groups = each(_cases, tasks, options.jobs, lifetime=len(tasks))
    cases = report.collect(groups, verbose=options.verbose)
    for part, own in marks.grouped(cases, "part").items():
        report.show_counts(part, own, (*report.OF_RIGHT_PORTS, *report.OF_FAULTS))
    yield from marks.failures(cases, (*marks.FAILURES, "inconclusive"))
    yield from marks.too_few_named(marks.grouped(cases, "part"), NAMED_SHARE)


if __name__ == "__main__":
    sys.exit(report.exit_code(failures()))
