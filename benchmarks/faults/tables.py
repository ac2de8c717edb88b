"""The results as Markdown tables, and the misses as a list."""

from collections.abc import Callable, Iterator

from benchmarks.faults.examine import TOLERANCES, Result
from benchmarks.faults.score import MISSES, marks, tally
from benchmarks.look_alikes import Pairs
from benchmarks.ports.faults import IDS
from interop.report.table import markdown

_ALLCLOSE = [f"allclose {rtol:.0e}" for rtol in TOLERANCES]
_FAULTY = ["counted", "did not count", "caught", "located", "named", "unknown", "wrong", *_ALLCLOSE]
_CORRECT = ["runs", "false alarm", *_ALLCLOSE]
LEGEND = """\
located: caught at the right step and stage. allclose: loss curves that numpy.allclose rejects
at that rtol, among the cases that count. For a fault in no catalogue, `unknown` is its name."""


def tables(results: list[Result], pairs: Pairs) -> Iterator[str]:
    def table(
        title: str, chosen: list[Result], row: Callable[[Result], str], columns: list[str]
    ) -> Iterator[str]:
        if chosen:
            rows = {
                name: tally((it for it in chosen if row(it) == name), pairs)
                for name in dict.fromkeys(map(row, chosen))
            }
            rows["all"] = tally(chosen, pairs)
            cells = ([name, *(str(counts[it]) for it in columns)] for name, counts in rows.items())
            yield f"## {title}\n\n" + markdown([["", *columns], *cells], "<>")

    def by_id(result: Result) -> str:
        return "(in no catalogue)" if result.case.id == "unknown" else str(result.case.id)

    def by_model(result: Result) -> str:
        length = ", long" if result.case.part == "long" else ""
        return f"{result.case.network}{length}, {_recorded(result)}"

    faulty = sorted((it for it in results if it.case.id), key=lambda it: IDS.index(it.case.id))
    planted = [it for it in faulty if it.case.part == "experiments"]
    yield from table("Faults planted in experiments", planted, by_id, _FAULTY)
    correct = [it for it in results if it.case.part == "correct"]
    yield from table("Correct ports of experiments", correct, lambda it: it.case.variant, _CORRECT)
    for recorded in ("with gradients", "without gradients"):
        planted = [it for it in faulty if it.case.part == "keras" and _recorded(it) == recorded]
        yield from table(f"Faults planted in Keras models, {recorded}", planted, by_id, _FAULTY)
    correct = [it for it in results if not it.case.id and it.case.part != "correct"]
    yield from table("Correct ports of Keras models", correct, by_model, _CORRECT)


def _recorded(result: Result) -> str:
    return "with gradients" if result.gradients else "without gradients"


def misses(results: list[Result], pairs: Pairs) -> Iterator[str]:
    for result in results:
        if missed := [mark for mark in MISSES if mark in marks(result, pairs)]:
            yield f"{', '.join(missed)}: {describe(result)}"


def describe(result: Result) -> str:
    lines = [f"--case {result.case.name} ({_recorded(result)})"]
    if (truth := result.truth) and truth.places:
        lines.append(f"shows from {truth.places[0]} to {truth.places[-1]}, by {truth.gap:.1e}")
    verdict = result.outcome
    if cause := result.cause:
        verdict += f" at {result.place}, {' or '.join([cause.id, *cause.alternatives])}"
    return "\n    ".join([*lines, f"{verdict}: {result.summary}"])
