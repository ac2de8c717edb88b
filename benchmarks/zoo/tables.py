"""The zoo's results as Markdown tables."""

from collections.abc import Sequence

from benchmarks.harness.marks import Case, tally
from benchmarks.harness.report import OF_FAULTS, OF_RIGHT_PORTS, Rows, by_id, by_model, counts, show
from benchmarks.zoo.results import Results


def show_tables(results: Results) -> None:
    correct, faults = results.of_part("correct"), results.of_part("faults")
    columns: Sequence[str] = (*OF_RIGHT_PORTS, "rightly refused", "not refused")
    show("Each model's own training", counts(correct, by_model, columns))
    show("Resolution, the coarsest of any seed", _resolution(correct))
    columns = (*OF_FAULTS, "inconclusive", "passed", "no verdict")
    show("Planted faults, by model", counts(faults, by_model, columns))
    show("Planted faults, by id", counts(faults, by_id, columns))
    show("An error of 1% in one element of a gradient", _elements(results))
    show("Time for three steps, tracing included", _speed(results))
    show("Peak memory of a check", _memory(results))


def _resolution(cases: list[Case]) -> Rows:
    coarsest: dict[str, dict[str, float]] = {}
    for case in cases:
        for stage, share in case.answer.resolution.items():
            shares = coarsest.setdefault(case.model, {})
            shares[stage] = max(share, shares.get(stage, 0))
    stages = list(dict.fromkeys(stage for shares in coarsest.values() for stage in shares))
    rows = (
        [model, *(f"{shares[stage]:.1e}" if stage in shares else "" for stage in stages)]
        for model, shares in coarsest.items()
    )
    return [["", *stages], *rows]


def _elements(results: Results) -> Rows:
    rows = [["", "elements", "covered", "covered, of those not zero", "planted", "diverged"]]
    for it in results.coverage:
        total = tally(case for case in results.of_part("elements") if case.model == it.model)
        shares = (f"{it.covered / max(whole, 1):.2%}" for whole in (it.elements, it.nonzero))
        marks = (str(total[column]) for column in ("counted", "caught"))
        rows.append([it.model, f"{it.elements:,}", *shares, *marks])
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
