"""Marks as Markdown tables, single cases as text, and a benchmark's end."""

from collections.abc import Iterable, Sequence
from typing import NoReturn

from benchmarks.harness.marks import MISSES, Case, grouped, marks, tally
from interop.report.table import markdown

Rows = Sequence[Sequence[str]]

OF_RIGHT_PORTS = ("runs", "equivalent", "false alarm")
OF_FAULTS = ("counted", "did not count", "caught", "with an id", "named", "wrong")
OF_ALL = (*OF_RIGHT_PORTS, *OF_FAULTS)


def show(title: str, rows: Rows) -> None:
    """Prints a table, unless it has only its heading."""
    if len(rows) > 1:
        print(f"## {title}\n\n{markdown(rows, '<>')}\n", flush=True)


def show_counts(title: str, cases: list[Case], columns: Sequence[str], by: str = "model") -> None:
    """How many cases have each mark, with a row for each value of their field `by`."""
    rows = [["", *columns]]
    for name, group in (grouped(cases, by) | {"all": cases}).items():
        if total := tally(group):
            rows.append([name, *(str(total[column]) for column in columns)])
    show(title, rows)


def show_parts(title: str, cases: list[Case], columns: Sequence[str]) -> None:
    """A table of counts for each part, whose name fills the title's `{}`."""
    for part, own in grouped(cases, "part").items():
        show_counts(title.format(part), own, columns)


def show_beside(title: str, cases: list[Case], limits: Iterable[str]) -> None:
    """Our misses beside those of fixed limits, which are remarks such as "passed at 10 dB"."""
    total, columns = tally(cases), ("passed", "misplaced", "another blamed", "false alarm")
    suffixes = {limit: f" at {limit}" for limit in limits} | {"tfmirror": ""}
    rows = [[name, *(str(total[mark + end]) for mark in columns)] for name, end in suffixes.items()]
    if cases:
        show(title, [["", *columns], *rows])


def missed(case: Case) -> list[str]:
    return [mark for mark in MISSES if mark in marks(case)]


def describe(case: Case) -> str:
    answer = case.answer
    cause = f", {' or '.join([answer.cause, *answer.alternatives])}" if answer.cause else ""
    return (
        f"{', '.join(missed(case)) or 'ok'}: {case.part}, {case.model}, {case.variant}\n"
        f"    {answer.outcome}{cause}, in {answer.seconds:.1f} s: {answer.summary}"
    )


def collect(groups: Iterable[Iterable[Case]], *, verbose: bool = False) -> list[Case]:
    """All their cases. The misses are printed as they come."""
    cases = []
    for group in groups:
        for case in group:
            cases.append(case)
            if verbose or missed(case):
                print(describe(case), flush=True)
    if not cases:
        raise SystemExit("no case fits these options")
    return cases


def conclude(failures: Iterable[str]) -> NoReturn:
    """Prints the criteria that were missed, and exits with 1 if there are any."""
    report = "\n".join(f"FAILED: {failure}" for failure in failures)
    print(report or "Every criterion is met.")
    raise SystemExit(1 if report else 0)
