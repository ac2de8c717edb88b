"""Judges each stage of a program alone, and sums them up in one verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from interop.base.errors import InputError, errors_in
from interop.base.remarks import (
    Agreement,
    Caution,
    Difference,
    Doubt,
    Note,
    Reason,
    Remark,
    Unchecked,
)
from interop.base.verdict import STAGES, Divergence, Finding, PipelineFault, Stage, Verdict
from interop.pipeline.answers import judge as answers
from interop.pipeline.before import judge_sources
from interop.pipeline.effects import Effects
from interop.pipeline.findings import Fault, Findings
from interop.pipeline.postprocess import AnsweredBatches
from interop.pipeline.program import Program
from interop.pipeline.rows import Rows, Sources
from interop.pipeline.sequences import WholeSequences
from interop.pipeline.unprepared import with_unprepared_inputs
from interop.runs.reader import Run

CheckNetwork = Callable[[], Verdict]


@dataclass(frozen=True, eq=False)
class _Judged:
    """A stage, or one kind of source at it."""

    stage: Stage
    findings: Findings
    faults: list[PipelineFault]
    count: int
    noun: str
    """What `count` counts."""


@np.errstate(all="ignore")  # A faulty run may hold anything.
def check_program(run: Run, program: Program, check_network: CheckNetwork | None) -> Verdict:
    """Without `check_network`, only the code around the network is judged."""
    with_sources, with_answers, without_outputs = list[int](), list[int](), list[int]()
    for batch, contents in enumerate(run.contents):
        if contents.has_sources:
            with_sources.append(batch)
        if contents.has_answers:
            (with_answers if contents.has_outputs else without_outputs).append(batch)
    gaps = list(_gaps(program, run.predictions, with_sources, with_answers, without_outputs))
    judged: list[_Judged] = []
    if (program.preprocess and with_sources) or (program.postprocess and with_answers):
        with TemporaryDirectory(prefix="tfmirror-") as folder, errors_in(run.folder):
            sources = Sources(run, WholeSequences(run, program).prediction, Path(folder))
            judged = [*_before(sources, program), *_after(sources, program, with_answers, gaps)]

    network: Verdict | None = None
    try:
        network = check_network() if check_network else None
    except InputError as error:
        # Inputs of another size, or ids past the vocabulary, are what such a fault gives.
        if not any(one.faults for one in judged if one.stage == "preprocess"):
            raise
        gaps.append(Unchecked("network-refuses", why=str(error).removeprefix(f"{run.folder}: ")))
    if not check_network:
        gaps.append(Unchecked("network", has_model=program.network is not None))
    if not (judged or network):
        lacks = next(gap for gap in (*gaps, Doubt("nothing-recorded")) if isinstance(gap, Doubt))
        return Verdict(reason=lacks, engines=("python", run.manifest.engine))
    return _verdict(run, program, judged, network, gaps)


def _before(sources: Sources, program: Program) -> Iterator[_Judged]:
    if program.preprocess is None:
        return
    order = program.network.input_names if program.network else ()
    kinds = list(sources.kinds.values())
    for kind in dict.fromkeys(kinds):
        rows = Rows(sources, kind, program.preprocess, input_order=order, progress=program.progress)
        findings = judge_sources(sources, rows, program.precision)
        effects = Effects(rows, program)
        findings = _with_effects(with_unprepared_inputs(findings, rows, program), effects)
        faults = [_listed("preprocess", fault, sources) for fault in findings.faults]
        yield _Judged("preprocess", findings, faults, kinds.count(kind) - len(rows.refused), kind)


def _with_effects(findings: Findings, effects: Effects) -> Findings:
    """A difference that is harmless or allowed becomes a warning."""
    faults, remarks = [], list(findings.remarks)
    for fault in findings.faults:
        if effects.is_harmless(fault):
            remarks.append(Caution("harmless", summary=fault.cause.summary))
        else:
            faults.append(replace(fault, effect=effects.of(fault)))
    for one in findings.allowed:
        remarks.append(Caution("allowed", summary=one.cause.summary, effect=effects.of(one)))
    return replace(findings, faults=faults, remarks=remarks)


def _after(
    sources: Sources, program: Program, batches: list[int], gaps: list[Remark]
) -> Iterator[_Judged]:
    if not (program.postprocess and batches):
        return
    answered = AnsweredBatches(program, sources, batches)
    findings = answers.judge(answered, program.precision)
    if answered.skipped:
        gaps.append(Unchecked("answers-skipped", count=len(answered.skipped)))
    if count := len(batches) - len(answered.skipped):
        faults = [_listed("postprocess", fault, sources) for fault in findings.faults]
        yield _Judged("postprocess", findings, faults, count, "batch")


def _listed(stage: Stage, fault: Fault, sources: Sources) -> PipelineFault:
    names = sources.names(fault.places)
    return PipelineFault(stage, fault.cause, names, effect=fault.effect, exhibit=fault.exhibit)


def _gaps(
    program: Program,
    batches: int,
    with_sources: list[int],
    with_answers: list[int],
    without_outputs: list[int],
) -> Iterator[Remark]:
    """Where the run and the reference do not meet. A stage that was asked for must be checked."""
    stages = (
        ("preprocess", program.preprocess, with_sources),
        ("postprocess", program.postprocess, with_answers + without_outputs),
    )
    for stage, function, recorded in stages:
        if recorded and not function:
            if program.implied:  # A model from the hub lacks it, so the user did not choose that.
                yield Doubt("no-function", stage=stage)
            else:
                yield Caution("no-function", stage=stage)
            yield Unchecked("stage", stage=stage)
        elif function and not recorded:
            yield Unchecked("stage", stage=stage)
            if stage not in program.implied:
                yield Doubt("stage-not-recorded", stage=stage)
        elif function and len(recorded) < batches:
            yield Unchecked("stage-in-part", stage=stage, count=batches - len(recorded))
    if program.postprocess and without_outputs:
        yield Doubt("answers-without-outputs", batch=without_outputs[0])


def _verdict(
    run: Run, program: Program, judged: list[_Judged], network: Verdict | None, gaps: list[Remark]
) -> Verdict:
    remarks = [*gaps, *(remark for one in judged for remark in one.findings.remarks)]
    doubts = [one.findings.doubt for one in judged if one.findings.doubt]
    doubts += [gap for gap in gaps if isinstance(gap, Doubt)]
    if not run.manifest.closed:
        doubts.append(Doubt("never-closed"))
    finding = _first_finding(judged, network)
    if network and network.finding and network.finding is not finding and not network.wrong_layers:
        remarks.append(Note("other-cause", cause=network.finding.cause))
    faults = tuple(fault for one in judged for fault in one.faults)
    reason = _reason(judged, network, faults, doubts)
    base = network or Verdict(
        reason=reason,
        engines=("python", run.manifest.engine),
        versions=run.manifest.versions,
        precision=program.precision.name,
    )
    stages = {*base.checked_stages, *(one.stage for one in judged)}
    shares, coverage = dict(base.shares), dict(base.coverage)
    for stage in {one.stage for one in judged}:
        own = [one.findings for one in judged if one.stage == stage]
        shares[stage] = np.array([max(map(_share, own))])
        coverage[stage] = min(findings.coverage for findings in own)
    if "preprocess" in stages:  # The inputs were checked against their sources.
        inputs = (
            Unchecked("inputs").within("inference") if base.checked_steps else Unchecked("data")
        )
        base = replace(base, remarks=tuple(one for one in base.remarks if one != inputs))
    return replace(
        base.with_remarks(*(remark for remark in remarks if not isinstance(remark, Doubt))),
        reason=reason,
        finding=finding,
        pipeline_faults=faults,
        checked_stages=tuple(stage for stage in STAGES if stage in stages),
        checked_predictions=run.predictions if judged else base.checked_predictions,
        shares=shares,
        coverage={stage: coverage[stage] for stage in STAGES if stage in coverage},
        arithmetic=None if faults else base.arithmetic,
        agrees_at=None if faults else base.agrees_at,
        agrees_through=None if faults else base.agrees_through,
    )


def _share(findings: Findings) -> float:
    """A wrong token, label or box has no size, and is past any bound."""
    return np.inf if findings.faults and findings.share <= 1 else findings.share


def _first_finding(judged: list[_Judged], network: Verdict | None) -> Finding | None:
    """In causal order. Training comes before any prediction."""
    if network and network.finding and network.checked_steps:
        return network.finding
    findings = [network.finding] if network and network.finding else []
    for one in judged:
        for fault in one.findings.faults[:1]:
            at = Divergence(fault.places[0].batch, one.stage, fault.tensor, fault.mismatch)
            findings.append(Finding(at, fault.cause))
    return min(findings, key=lambda first: STAGES.index(first.divergence.stage), default=None)


def _reason(
    judged: list[_Judged],
    network: Verdict | None,
    faults: tuple[PipelineFault, ...],
    doubts: list[Doubt],
) -> Reason:
    if faults:
        return Difference("in-program", faults=faults, network=network)
    if network and not network.agrees:
        return network.reason
    if doubts:
        return doubts[0]
    if network and not judged:
        return network.reason
    counts = [(one.stage, one.count, one.noun) for one in judged]
    return Agreement("program", counts=counts, network=network.reason if network else None)
