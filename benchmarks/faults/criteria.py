"""What the verdict must reach on these ports, and the tables that show it."""

from benchmarks.faults.examine import ALLCLOSE
from benchmarks.harness import report
from benchmarks.harness.marks import FAILURES, Case, failures, too_few_named
from benchmarks.ports.faults import IDS

NAMED_SHARE = 0.95


def missed_criteria(cases: list[Case], *, whole: bool) -> list[str]:
    """`whole` says that no case of their parts was left out.

    Everywhere: no false alarm, no wrong cause, and every fault that counts is caught.
    On experiments also: each at the right place, 95% named, and cases that count for every id.
    """
    planted = [case for case in cases if case.part == "experiments"]
    found = failures(cases, (*FAILURES, "inconclusive")) + failures(planted, ["misplaced"])
    found += too_few_named(planted, NAMED_SHARE, "on experiments")
    if whole:
        idle = {case.planted for case in planted} - {
            case.planted for case in planted if case.counts
        }
        found += sorted(f"no case of {id_} counts" for id_ in idle)
    return found


def show_tables(cases: list[Case]) -> None:
    for part in dict.fromkeys(case.part for case in cases):
        own = [case for case in cases if case.part == part]
        faults = sorted(
            (case for case in own if case.planted), key=lambda case: IDS.index(case.planted)
        )
        columns = (*report.OF_FAULTS, "located", *ALLCLOSE)
        report.show(f"Planted faults: {part}", report.counts(faults, report.by_id, columns))
        right, columns = (
            (case for case in own if not case.planted),
            (*report.OF_RIGHT_PORTS, *ALLCLOSE),
        )
        report.show(f"Right ports: {part}", report.counts(right, report.by_model, columns))
