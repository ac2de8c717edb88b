"""Shrinks a case that fails an oracle to a small one that fails it in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.generated.cases import Case
from benchmarks.generated.examine import judged, judged_if_visible
from benchmarks.generated.ports import run_port
from benchmarks.generated.programs import FIRST_STEPS, Program
from benchmarks.generated.truth import Truth
from benchmarks.harness.answers import Answer


def shrink(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """Takes the first smaller case that still fails, again and again."""
    while smaller := next(filter(still_fails, _smaller(case)), None):
        case = smaller
    return case


def shrunk(case: Case, found: Answer) -> tuple[Case, Answer]:
    """A small case with the same outcome. If this one has a fault, that stays visible."""

    def still_fails(other: Case) -> bool:
        own = _judged(other)
        return own is not None and own.outcome == found.outcome

    smallest = shrink(case, still_fails)
    return smallest, _judged(smallest) or found


@np.errstate(all="ignore")
def _judged(case: Case) -> Answer | None:
    right = case.with_program(case.program.without_fault())
    try:
        run = run_port(right)
        if right == case:
            return judged(case, run)
        return judged_if_visible(case, Truth(right, run.passes[0]))
    except Exception:  # Without some step, the shapes no longer fit, or nothing is trained.
        return None


def _smaller(case: Case) -> Iterator[Case]:
    has_fault = any(step.fault for step in case.program.steps)
    for program in map(Program.pruned, _smaller_programs(case.program)):
        if program.steps and has_fault == any(step.fault for step in program.steps):
            yield case.with_program(program)
    if case.recorded:
        yield replace(case, recorded=())


def _smaller_programs(program: Program) -> Iterator[Program]:
    if len(program.outputs) > 1:
        yield from (replace(program, outputs=(name,)) for name in program.outputs)
    for step in reversed(program.steps):
        if step.kind not in FIRST_STEPS.values():
            yield _bypassed(program, step.name, step.operand)
    if program.values != "normal":
        first = program.steps[0]
        plain = _bypassed(program, first.name, "x") if program.values in FIRST_STEPS else program
        yield replace(plain, values="normal")
    if (rows := program.shape[0]) > 3:
        yield replace(program, shape=(max(rows // 4, 3), *program.shape[1:]))


def _bypassed(program: Program, name: str, operand: str) -> Program:
    def renamed(value: str) -> str:
        return operand if value == name else value

    steps = tuple(
        replace(step, operand=renamed(step.operand), other=renamed(step.other))
        for step in program.steps
        if step.name != name
    )
    return replace(
        program, steps=steps, outputs=tuple(dict.fromkeys(map(renamed, program.outputs)))
    )
