"""Calls the reference's `postprocess` on the outputs that the port itself had."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from interop.base.arrays import Tensors, named
from interop.base.errors import InputError, errors_in
from interop.frontends.batches import as_given
from interop.frontends.users_code import users_code
from interop.pipeline.model_outputs import ArrangedBatches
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
    skipped: set[int] = field(default_factory=set)
    """Those whose outputs are too wrong for the reference's postprocess. A pass leaves them out,
    and the network's stage does not agree on them."""

    def __iter__(self) -> Iterator[Answered]:
        for done, batch in enumerate(self.batches):
            self.program.progress(done, len(self.batches), "answers")
            if answered := self._read(batch):
                yield answered

    @cached_property
    def _arranged(self) -> ArrangedBatches:
        assert self.program.network is not None
        return ArrangedBatches(self.program, self.program.network.load())

    def _read(self, batch: int) -> Answered | None:
        if batch in self.skipped:
            return None
        prediction, sources = self.sources.read(batch)
        if self.program.network is None:
            inputs, outputs = named(prediction.inputs), named(prediction.outputs)
            postprocess = self._postprocess(batch, sources, _copied, lambda: _copied(inputs))
            return Answered(batch, sources, inputs, outputs, prediction.answers, postprocess)
        if arranged := self._arranged.get(batch, prediction, sources):
            network = self.program.network.load()
            inputs, outputs, others = arranged.inputs(), arranged.outputs(), arranged.others()
            postprocess = self._postprocess(
                batch,
                sources,
                as_returned=lambda own: arranged.as_returned(others | own),
                as_taken=lambda: network.as_taken(inputs.get("", inputs)),
            )
            if not (arranged.instead and _fails(postprocess, outputs)):
                return Answered(batch, sources, inputs, outputs, prediction.answers, postprocess)
            postprocess(arranged.instead())  # If it fails on these too, the port is not to blame.
        self.skipped.add(batch)
        return None

    def _postprocess(
        self,
        batch: int,
        sources: list[Source],
        as_returned: Callable[[Tensors], Any],
        as_taken: Callable[[], Any],
    ) -> Callable[[Tensors], Tensors]:
        function = self.program.postprocess
        assert function is not None
        takes_inputs = _arguments_taken(function) > 1

        def postprocess(outputs: Tensors) -> Tensors:
            with errors_in(f"prediction {batch}"):
                inputs = as_taken() if takes_inputs else None
                return answers_of(function, as_returned(outputs), inputs, sources)

        return postprocess


def _fails(postprocess: Callable[[Tensors], Tensors], outputs: Tensors) -> bool:
    try:
        postprocess(outputs)
    except InputError:
        return True
    return False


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
