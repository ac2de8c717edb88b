"""The faults before and after the network: which ones a report lists where, and their lines."""

from interop.base.exhibits import TokenPair
from interop.base.verdict import Finding, Mismatch, PipelineFault, Stage, Verdict
from interop.report import tokens, wording
from interop.report.table import table
from interop.text.printable import shortened

NAMED_SOURCES = 3
SOURCE_LENGTH = 26
TOKEN_COLUMNS = 12
TOKENS_WIDTH = 60


def at_stage(verdict: Verdict, stage: Stage) -> list[PipelineFault]:
    return [fault for fault in verdict.pipeline_faults if fault.stage == stage]


def finding_of(verdict: Verdict, fault: PipelineFault) -> Finding | None:
    """The verdict's finding, if it is this fault."""
    if verdict.finding and verdict.finding.divergence.stage == fault.stage:
        return verdict.finding if fault is at_stage(verdict, fault.stage)[0] else None
    return None


def own_finding(verdict: Verdict) -> Finding | None:
    """The verdict's finding, unless a fault tells it."""
    is_told = any(finding_of(verdict, fault) for fault in verdict.pipeline_faults)
    return None if is_told else verdict.finding


def comes_first(finding: Finding) -> bool:
    """Whether it comes before `preprocess` in causal order, as all of training does."""
    return finding.divergence.stage not in ("layer", "output", "postprocess")


def lines(verdict: Verdict, stage: Stage) -> list[str]:
    """For the terminal."""
    result = []
    for fault in at_stage(verdict, stage):
        finding = finding_of(verdict, fault)
        if finding:
            result.append(f"first divergence: {wording.place(verdict, finding.divergence)}")
        result.append(f"{stage}: {fault.cause.id}: {fault.cause.summary}")
        rows = _rows(fault, finding.divergence.mismatch if finding else None)
        result += [f"  {label + ':':<11} {value}" for label, value in rows]
        if fault.cause.alternatives:
            result.append(f"  the run cannot tell this from: {', '.join(fault.cause.alternatives)}")
    return result


def _rows(fault: PipelineFault, mismatch: Mismatch | None) -> list[tuple[str, str]]:
    pair = fault.exhibit if isinstance(fault.exhibit, TokenPair) else None
    alignment = tokens.aligned(pair, most=TOKEN_COLUMNS) if pair else None
    rows = []
    if fault.sources:
        named = ", ".join(_quoted(source) for source in fault.sources[:NAMED_SOURCES])
        if len(fault.sources) > NAMED_SOURCES:
            named += f", ... ({len(fault.sources):,} in all)"
        rows.append(("shown by", named))
    if pair and alignment:
        reference, port = _token_rows(alignment)
        if fault.sources != (pair.text,):
            reference += f"    for {_quoted(pair.text)}"
        rows += [("reference", reference), ("port", port)]
    elif mismatch:
        rows.append(("worst", wording.mismatch_line(mismatch)))
    if fault.effect:
        rows.append(("effect", wording.say(fault.effect)))
    return rows


def _quoted(source: str) -> str:
    return f"'{tokens.visible(shortened(source, SOURCE_LENGTH))}'"


def _token_rows(alignment: tokens.Alignment) -> list[str]:
    cells = [("...", "...")] if alignment.start else []
    goes_on, width, shows_difference = alignment.goes_on, 0, False
    for column in alignment.columns:
        both = _cells(column)
        width += max(map(len, both)) + 2
        if width > TOKENS_WIDTH and shows_difference:
            goes_on = True
            break
        cells.append(both)
        shows_difference |= column.differs
    if goes_on:
        cells.append(("...", "..."))
    return table(zip(*cells, strict=True)).split("\n")


def _cells(column: tokens.TokenColumn) -> tuple[str, str]:
    """Where two ids stand for one piece, each has its id."""
    reference, port = column.reference, column.port
    left, right = (tokens.piece(token) if token else "·" for token in (reference, port))
    if reference and port and column.differs and left == right:
        return f"{left} ({reference.id})", f"{right} ({port.id})"
    return left, right
