"""Scores the check of quantized ONNX and LiteRT files. Exits with 1 if it falls short."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from benchmarks.harness import marks, report
from benchmarks.harness.command import parser_of
from benchmarks.harness.marks import Case
from benchmarks.harness.processes import each
from benchmarks.quantized import cost, truth
from benchmarks.quantized.cases import QUANTIZERS, STEPS, cases_of
from benchmarks.quantized.models import SUBJECTS

OF_MODELS = ("honest", "faults", "ranges")
PARTS = (*OF_MODELS, "published", "cost")
NAMED_SHARE = 0.9


def failures() -> Iterator[str]:
    choices = {"part": PARTS, "model": SUBJECTS, "runtime": QUANTIZERS}
    options = parser_of("quantized", __doc__, "jobs", "verbose", **choices).parse_args()
    parts = options.part or (OF_MODELS if options.model else PARTS)
    runtimes, cases = options.runtime or list(QUANTIZERS), list[Case]()
    if own_parts := [part for part in parts if part in OF_MODELS]:
        work = partial(cases_of, parts=own_parts, runtimes=runtimes)
        groups = each(work, options.model or list(SUBJECTS), options.jobs, lifetime=4)
        cases += report.collect(groups, verbose=options.verbose)
    if "published" in parts:
        from benchmarks.quantized import published  # It imports Hugging Face's libraries.

        cases += report.collect([published.cases()], verbose=True)
    yield from _scores(cases)
    if "cost" in parts:
        yield from cost.failures(runtimes)


def _scores(cases: list[Case]) -> Iterator[str]:
    honest, faults, ranges = ([c for c in cases if c.part.startswith(part)] for part in OF_MODELS)
    columns: Sequence[str] = ("runs", "equivalent", "unresolved", "false alarm")
    report.show_counts("Honest files; unresolved ones are over the ceiling", honest, columns)
    columns = ("counted", "caught", "located", "named", "wrong", "another blamed", "did not count")
    report.show_counts(f"Faults of over {STEPS} steps", faults, columns, by="part")
    report.show_counts("Ranges that move the outputs past the ceiling", ranges, columns, by="part")
    _show_slight({"faults": faults, "ranges": ranges})
    truth.show_thresholds("A threshold, on faults", [*honest, *faults])
    truth.show_thresholds("A threshold, on ranges", ranges)
    yield from marks.failures(cases, (*marks.FAILURES, "inconclusive", "misplaced"))
    yield from marks.too_few_named({"faults": faults}, NAMED_SHARE)
    yield from marks.too_few_named({"ranges": ranges}, 1)


def _show_slight(parts: dict[str, list[Case]]) -> None:
    columns = ("counted", "caught", "named", "inconclusive", "passed", "another blamed")
    rows = [["", "files", *columns[1:]]]
    for name, cases in parts.items():
        total = marks.tally(replace(c, counts=True) for c in cases if not c.counts)
        if total:
            rows.append([name, *(str(total[column]) for column in columns)])
    report.show("Those that did not count", rows)


if __name__ == "__main__":
    report.conclude(failures())
