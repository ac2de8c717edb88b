"""Scores the verdict on the model zoo. Exits with 1 if it falls short.

The part `memory` has its own models, so --model skips it.
"""

from collections.abc import Iterator
from functools import partial
from itertools import tee

from benchmarks.harness.command import count, parser_of
from benchmarks.harness.cost import judge
from benchmarks.harness.processes import each
from benchmarks.harness.report import collect, conclude
from benchmarks.zoo import cost, criteria
from benchmarks.zoo.examine import examine
from benchmarks.zoo.planted import PLANTED

PARTS = ("correct", "faults", "elements", "speed", "memory")
IDS = sorted({fault.id for faults in PLANTED.values() for fault in faults})


def failures() -> Iterator[str]:
    parser = parser_of(
        "zoo", __doc__, "jobs", "keep", "verbose", part=PARTS, model=PLANTED, fault=IDS
    )
    parser.add_argument("--seeds", type=count, default=3, help="for each model's own training (3)")
    parser.add_argument("--elements", type=count, default=4, help="wrong ones in each model (4)")
    options = parser.parse_args()
    models = options.model or list(PLANTED)
    options.part = options.part or (PARTS[:-1] if options.model else PARTS)
    if options.fault:
        models = [name for name in models if any(f.id in options.fault for f in PLANTED[name])]
        options.part = ["faults"]
    if {"correct", "faults", "elements"} & set(options.part):
        work = partial(examine, options=options)
        first, second = tee(each(work, models, options.jobs, lifetime=1))
        cases = collect((own for own, _ in first), verbose=options.verbose)
        coverage = [covered for _, own in second for covered in own]
        criteria.show_tables(cases, coverage)
        yield from criteria.missed_criteria(cases, coverage)
    if "speed" in options.part:
        costs = [cost.measured(cost.speed, name, cost.TIMED_STEPS, options.keep) for name in models]
        yield from judge("Time for three steps, tracing included", costs, cost.SPEED_LIMIT)
    if "memory" in options.part:
        peaks = [cost.measured(cost.memory, *run, options.keep) for run in cost.MEMORY_RUNS]
        yield from cost.judge_memory(peaks)


if __name__ == "__main__":
    conclude(failures())
