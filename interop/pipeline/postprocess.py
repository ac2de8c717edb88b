"""Calls the reference's `postprocess` on the outputs that the port itself had."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from interop.base.arrays import Tensors, named
from interop.base.errors import InputError, errors_in
from interop.frontends.batches import as_given
from interop.frontends.users_code import users_code
from interop.pipeline.program import Program
from interop.pipeline.rows import Sources
from interop.pipeline.sources import Source
from interop.runs.answers import read_answers


@dataclass(frozen=True, eq=False)
class Answered:
    """One prediction with answers. Every array has its batch axis, if the port gave it one."""

    batch: int
    sources: list[Source]
    """Empty if none were recorded."""
    inputs: Tensors
    outputs: Tensors
    """The port's own. Given a model, they are under its names and in its layout."""
    actual: Tensors
    """The port's answers, as `read_answers` gives them."""
    postprocess: Callable[[Tensors], Tensors]
    """The reference's answers for any such outputs, in that form. It raises InputError."""


@dataclass(frozen=True, eq=False)
class AnsweredBatches:
    """Each pass reads the run again, and holds one batch at a time."""

    program: Program
    sources: Sources
    batches: Sequence[int]

    def __iter__(self) -> Iterator[Answered]:
        for done, batch in enumerate(self.batches):
            self.program.progress(done, len(self.batches), "answers")
            yield self.at(batch)

    def at(self, batch: int) -> Answered:
        prediction, sources = self.sources.read(batch)
        inputs, function = named(prediction.inputs), self.program.postprocess
        assert function is not None

        def postprocess(outputs: Tensors) -> Tensors:
            with errors_in(f"prediction {batch}"):
                return answers_of(function, _copied(outputs), _copied(inputs), sources)

        outputs = named(prediction.outputs)
        return Answered(batch, sources, inputs, outputs, prediction.answers, postprocess)


def answers_of(
    function: Callable[..., Any], outputs: Any, inputs: Any, sources: list[Source]
) -> Tensors:
    arguments = [outputs, inputs, list(sources)][: _arguments_taken(function)]
    # Standard output is the verdict's.
    with users_code("postprocess fails"), redirect_stdout(sys.stderr):
        answers = function(*arguments)
    if answers is None:
        raise InputError("postprocess returns nothing; it must return the answers")
    try:
        return read_answers(answers)
    except ValueError as error:
        raise InputError(f"postprocess gives what a run cannot hold: {error}") from None


def _arguments_taken(function: Callable[..., Any]) -> int:
    """An optional one counts only by its name: `softmax(x, axis=-1)` does not want the inputs."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # One that is written in C.
        return 1
    count = 1
    for parameter, name in zip(parameters[1:], ("inputs", "sources"), strict=False):
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            break
        if parameter.default is not parameter.empty and parameter.name != name:
            break
        count += 1
    return count


def _copied(tensors: Tensors) -> Any:
    """The user's code may write to them."""
    return as_given({name: values.copy() for name, values in tensors.items()})
