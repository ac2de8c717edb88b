"""Scores the check of the code around a network. Exits with 1 if it falls short."""

from collections.abc import Iterator

from benchmarks.harness import marks, report
from benchmarks.harness.command import count, parser_of
from benchmarks.harness.processes import each
from benchmarks.pipeline.trials import cases_of_part

PARTS = ("images", "texts", "sounds", "answers", "programs")
"""Each is a module here, with `trials()` and `generated(seed)`."""
NAMED_SHARE = 0.95
SEEDS_AT_ONCE = 50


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
    groups = each(cases_of_part, tasks, options.jobs)
    cases = report.collect(groups, verbose=options.verbose)
    report.show_parts("{}", cases, report.OF_ALL)
    yield from marks.failures(cases, (*marks.FAILURES, "inconclusive"))
    yield from marks.too_few_named(marks.grouped(cases, "part"), NAMED_SHARE)


if __name__ == "__main__":
    report.conclude(failures())
