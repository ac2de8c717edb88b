"""Scores the check of inference, layer by layer. Exits with 1 if it falls short."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import marks, report
from benchmarks.harness.command import parser_of
from benchmarks.harness.cost import judge
from benchmarks.harness.processes import each
from benchmarks.layers import cost, tolerances
from benchmarks.layers.cases import ENGINES, cases_of
from benchmarks.layers.planted import PLANTED
from benchmarks.models.inference import MAKERS

PARTS = ("faults", "speed")
IDS = sorted({planted.id for planted in PLANTED})
NAMED_SHARE = 0.95
COST_LIMIT = 3.0


def failures() -> Iterator[str]:
    parser = parser_of(
        "layers", __doc__, "jobs", part=PARTS, model=MAKERS, engine=ENGINES, fault=IDS
    )
    options = parser.parse_args()
    parts = options.part or (["faults"] if options.model or options.fault else PARTS)
    if "faults" in parts:
        work = partial(cases_of, engines=options.engine or ENGINES, ids=options.fault)
        cases = report.collect(each(work, options.model or list(MAKERS), options.jobs, lifetime=1))
        columns = ("counted", "located", "named", "wrong", "another blamed", "runs", "false alarm")
        report.show_counts("Faults in single layers", cases, columns)
        tolerances.show_table([case for case in cases if case.part == "onnx"])
        yield from marks.failures(cases, (*marks.FAILURES, "inconclusive", "misplaced"))
        yield from marks.too_few_named({"in all": cases}, NAMED_SHARE)
    if "speed" in parts:
        yield from judge("Every layer, against one load and call", [cost.resnet50()], COST_LIMIT)
        rows = [[str(n), cost.by_depth(n, every=1), cost.by_depth(n, every=0)] for n in cost.DEPTHS]
        report.show("A missing bias", [["layers", "all recorded", "only the output"], *rows])


if __name__ == "__main__":
    report.conclude(failures())
