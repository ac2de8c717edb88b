"""What the verdict must reach on these ports, and the tables that show it."""

from benchmarks.faults.examine import ALLCLOSE
from benchmarks.harness import report
from benchmarks.harness.marks import FAILURES, Case, failures, grouped, too_few_named
from benchmarks.ports.faults import IDS

NAMED_SHARE = 0.95


def missed_criteria(cases: list[Case], *, whole: bool) -> list[str]:
    """`whole` says that no case of their parts was left out.

    Everywhere: no false alarm, no wrong cause, and every fault that counts is caught.
    On experiments also: each at the right place, 95% named, and cases that count for every id.
    """
    planted = [case for case in cases if case.part == "experiments"]
    found = failures(cases, (*FAILURES, "inconclusive")) + failures(planted, ["misplaced"])
    found += too_few_named({"on experiments": planted}, NAMED_SHARE)
    if whole:
        for id_, own in grouped(planted, "planted").items():
            if not any(case.counts for case in own):
                found.append(f"no case of {id_} counts")
    return found


def show_tables(cases: list[Case]) -> None:
    for part, own in grouped(cases, "part").items():
        faults = [case for id_ in IDS for case in own if case.planted == id_]
        columns = (*report.OF_FAULTS, "located", *ALLCLOSE)
        report.show_counts(f"Planted faults: {part}", faults, columns, by="planted")
        right = [case for case in own if not case.planted]
        report.show_counts(f"Right ports: {part}", right, (*report.OF_RIGHT_PORTS, *ALLCLOSE))
