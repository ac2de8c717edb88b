"""Marks as Markdown tables, single cases as text, and a benchmark's exit code."""

from collections.abc import Callable, Iterable, Sequence

from benchmarks.harness.marks import MISSES, UNKNOWN, Case, marks, tally
from interop.report.table import markdown

Rows = Sequence[Sequence[str]]

OF_RIGHT_PORTS = ("runs", "equivalent", "false alarm")
OF_FAULTS = ("counted", "did not count", "caught", "with an id", "named", "wrong")


def by_model(case: Case) -> str:
    return case.model


def by_id(case: Case) -> str:
    return "(in no catalogue)" if case.planted == UNKNOWN else str(case.planted)


def counts(cases: Iterable[Case], row: Callable[[Case], str], columns: Sequence[str]) -> Rows:
    groups: dict[str, list[Case]] = {}
    for case in (cases := list(cases)):
        groups.setdefault(row(case), []).append(case)
    rows = [["", *columns]]
    for name, group in (groups | {"all": cases}).items() if cases else ():
        total = tally(group)
        rows.append([name, *(str(total[column]) for column in columns)])
    return rows


def show(title: str, rows: Rows) -> None:
    """Prints a table, unless it has only its heading."""
    if len(rows) > 1:
        print(f"## {title}\n\n{markdown(rows, '<>')}\n", flush=True)


def missed(case: Case) -> list[str]:
    return [mark for mark in MISSES if mark in marks(case)]


def describe(case: Case) -> str:
    answer = case.answer
    cause = f", {' or '.join([answer.cause, *answer.alternatives])}" if answer.cause else ""
    return (
        f"{', '.join(missed(case)) or 'ok'}: {case.part}, {case.model}, {case.variant}\n"
        f"    {answer.outcome}{cause}, in {answer.seconds:.1f} s: {answer.summary}"
    )


def show_misses(cases: Iterable[Case], *, every: bool = False) -> list[Case]:
    """Prints them as they come, and gives all the cases."""
    seen = []
    for case in cases:
        seen.append(case)
        if every or missed(case):
            print(describe(case), flush=True)
    return seen


def exit_code(failures: Iterable[str]) -> int:
    """Prints the criteria that were missed."""
    report = "\n".join(f"FAILED: {failure}" for failure in failures)
    print(report or "Every criterion is met.")
    return 1 if report else 0
