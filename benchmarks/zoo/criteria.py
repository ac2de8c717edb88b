"""What the verdict must reach on the zoo, and the tables that show it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.harness.marks import Case, failures, grouped, tally, too_few_named
from benchmarks.harness.report import OF_FAULTS, OF_RIGHT_PORTS, show, show_counts

NAMED_SHARE = 0.9


class Coverage(NamedTuple):
    model: str
    elements: int
    nonzero: int
    covered: int


def missed_criteria(cases: list[Case], coverage: Sequence[Coverage] = ()) -> Iterator[str]:
    parts = grouped(cases, "part")
    yield from failures(cases)
    yield from failures(parts["elements"], ["inconclusive"])
    yield from too_few_named(grouped(cases, "model"), NAMED_SHARE)
    for model, faults in grouped(parts["faults"], "model").items():
        if not tally(faults)["counted"]:
            yield f"{model}: no fault counts"
    yield from (f"{own.model}: no element is covered" for own in coverage if not own.covered)


def show_tables(cases: list[Case], coverage: Sequence[Coverage]) -> None:
    parts = grouped(cases, "part")
    columns: Sequence[str] = (*OF_RIGHT_PORTS, "rightly refused", "not refused")
    show_counts("Each model's own training", parts["correct"], columns)

    stages = list(dict.fromkeys(key for case in parts["correct"] for key in case.answer.resolution))
    rows = [["", *stages]]
    for model, runs in grouped(parts["correct"], "model").items():
        shares = (max(run.answer.resolution.get(stage, 0) for run in runs) for stage in stages)
        rows.append([model, *(f"{share:.1e}" if share else "" for share in shares)])
    show("Resolution, the coarsest of any seed", rows)

    columns = (*OF_FAULTS, "inconclusive", "passed", "no verdict")
    show_counts("Planted faults, by model", parts["faults"], columns)
    show_counts("Planted faults, by id", parts["faults"], columns, by="planted")

    rows = [["", "elements", "covered", "covered, of those not zero", "planted", "diverged"]]
    for model, elements, nonzero, covered in coverage:
        total = tally(grouped(parts["elements"], "model")[model])
        percents = (f"{covered / max(whole, 1):.2%}" for whole in (elements, nonzero))
        rows.append(
            [model, f"{elements:,}", *percents, str(total["counted"]), str(total["caught"])]
        )
    show("An error of 1% in one element of a gradient", rows)
