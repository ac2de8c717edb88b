"""The results as Markdown tables, and single cases as text."""

from collections.abc import Callable, Iterator, Sequence

from benchmarks.look_alikes import Pairs
from benchmarks.zoo.results import UNKNOWN, Case, Results
from benchmarks.zoo.score import MISSES, marks, tally
from interop.report.table import markdown

_CORRECT = ["runs", "equivalent", "rightly refused", "false alarm", "not refused"]
_FAULTY = ["counted", "did not count", "caught", "inconclusive", "passed", "no verdict"]
_NAMED = ["with an id", "named", "wrong"]

Rows = Sequence[Sequence[str]]


def tables(results: Results, pairs: Pairs) -> Iterator[str]:
    def counts(part: str, row: Callable[[Case], str], columns: list[str]) -> Rows:
        cases = [case for case in results.cases if case.part == part]
        groups = {name: [it for it in cases if row(it) == name] for name in map(row, cases)}
        totals = {name: tally(group, pairs) for name, group in (groups | {"all": cases}).items()}
        rows = [[name, *(str(total[it]) for it in columns)] for name, total in totals.items()]
        return [["", *columns], *(rows if cases else [])]

    def by_id(case: Case) -> str:
        return "(in no catalogue)" if case.planted == UNKNOWN else str(case.planted)

    titled = {
        "Each model's own training": counts("correct", lambda case: case.model, _CORRECT),
        "Resolution, the coarsest of any seed": _resolution(results.cases),
        "Planted faults, by model": counts("faults", lambda case: case.model, _FAULTY + _NAMED),
        "Planted faults, by id": counts("faults", by_id, _FAULTY + _NAMED),
        "An error of 1% in one element of a gradient": _elements(results, pairs),
        "Time for three steps, tracing included": _speed(results),
        "Peak memory of a check": _memory(results),
    }
    return (f"## {title}\n\n{markdown(rows, '<>')}" for title, rows in titled.items() if rows[1:])


def _resolution(cases: list[Case]) -> Rows:
    coarsest: dict[str, dict[str, float]] = {}
    for case in cases:
        if case.part == "correct":
            for stage, share in case.answer.resolution.items():
                shares = coarsest.setdefault(case.model, {})
                shares[stage] = max(share, shares.get(stage, 0))
    stages = list(dict.fromkeys(stage for shares in coarsest.values() for stage in shares))
    rows = (
        [model, *(f"{shares[stage]:.1e}" if stage in shares else "" for stage in stages)]
        for model, shares in coarsest.items()
    )
    return [["", *stages], *rows]


def _elements(results: Results, pairs: Pairs) -> Rows:
    rows = [["", "elements", "covered", "covered, of those not zero", "planted", "diverged"]]
    for it in results.coverage:
        total = tally((case for case in results.cases if case.model == it.model), pairs)
        shares = (f"{it.covered / max(whole, 1):.2%}" for whole in (it.elements, it.nonzero))
        counts = (str(total[column]) for column in ("planted", "diverged"))
        rows.append([it.model, f"{it.elements:,}", *shares, *counts])
    return rows


def _speed(results: Results) -> Rows:
    rows = (
        [it.model, f"{it.training_seconds:.2f}", f"{it.answer.seconds:.2f}", f"{it.ratio:.1f}"]
        for it in results.timings
    )
    return [["", "Keras, s", "check, s", "ratio"], *rows]


def _memory(results: Results) -> Rows:
    rows = (
        [f"{it.parameters:,}", str(it.steps), f"{it.gigabytes:.2f}", f"{it.answer.seconds:.0f}"]
        for it in results.peaks
    )
    return [["parameters", "steps", "GB", "seconds"], *rows]


def missed(case: Case, pairs: Pairs) -> list[str]:
    return [mark for mark in MISSES if mark in marks(case, pairs)]


def describe(case: Case, pairs: Pairs) -> str:
    answer = case.answer
    lines = [
        f"{', '.join(missed(case, pairs)) or 'ok'}: {case.model}, {case.part}, {case.variant} "
        f"({case.seconds:.1f} s, of which the check {answer.seconds:.1f} s)"
    ]
    if case.part != "correct":
        lines.append(f"moves a number by {case.movement:.2g} times its real float32 error")
    cause = f", {' or '.join([answer.cause, *answer.alternatives])}" if answer.cause else ""
    return "\n    ".join([*lines, f"{answer.outcome}{cause}: {answer.summary}"])
