"""Scores the causes that are named in ports of transformers. Exits with 1 if they fall short."""

from collections.abc import Iterator
from functools import partial

from benchmarks.decoders import cost
from benchmarks.decoders.cases import RECORDS, cases_of
from benchmarks.decoders.experts import WITH_MIXTRAL
from benchmarks.decoders.planted import MISTAKES
from benchmarks.harness import marks, report
from benchmarks.harness.command import count, parser_of
from benchmarks.harness.processes import each

IDS = sorted({mistake.id for mistake in MISTAKES})
NAMED_SHARES = {"blocks": 0.95, "outputs": 0.8}


def failures() -> Iterator[str]:
    parser = parser_of(
        "decoders", __doc__, "jobs", "verbose", family=WITH_MIXTRAL, records=RECORDS, fault=IDS
    )
    parser.add_argument("--attention", choices=("eager", "sdpa"), help="in place of the family's")
    parser.add_argument("--every", type=count, default=1, metavar="N", help="only each Nth mistake")
    parser.add_argument("--cost", choices=cost.MODELS, help="only time checks of this real model")
    options = parser.parse_args()
    if options.cost:
        yield from cost.failures(options.cost)
        return
    work = partial(cases_of, options=options)
    groups = each(work, options.family or list(WITH_MIXTRAL), options.jobs)
    cases = report.collect(groups, verbose=options.verbose)
    columns = (*report.OF_RIGHT_PORTS, "counted", "caught", "named", "wrong", "another blamed")
    for recorded, group in marks.grouped(cases, "part").items():
        report.show_counts(f"With the {recorded} recorded", group, columns)
        yield from marks.too_few_named({recorded: group}, NAMED_SHARES[recorded])
    yield from marks.failures(cases, (*marks.FAILURES, "inconclusive"))


if __name__ == "__main__":
    report.conclude(failures())
