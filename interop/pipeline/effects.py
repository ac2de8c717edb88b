"""How far a fault before the network moves the answers, by the reference's own model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors
from interop.base.errors import InputError, TfmirrorError
from interop.base.remarks import Effect
from interop.graph.graph import OwnCall, UsersNetwork
from interop.layers.outputs import required_outputs
from interop.pipeline import plain
from interop.pipeline.answers.effect import effect_on
from interop.pipeline.findings import Fault
from interop.pipeline.model_inputs import row_like
from interop.pipeline.pairing import is_assumed
from interop.pipeline.postprocess import answers_of
from interop.pipeline.program import Program
from interop.pipeline.rows import Place, Row, Rows

MOST_TRIED = 16
_KEPT_BYTES = 1 << 28
_Answers = Callable[[Row, Tensors], Tensors]
"""The reference's, for a row that is given these inputs."""


class Effects:
    """Of the faults in some rows. The model is given one source at a time."""

    def __init__(self, rows: Rows, program: Program) -> None:
        self._rows, self._program = rows, program
        self._right_answers: dict[Place, Tensors] = {}
        """Several faults show in the same rows."""

    def of(self, fault: Fault) -> Effect | None:
        """None without a model that can be loaded, and that takes the right inputs."""
        if self._program.network is None:
            return None
        try:
            network = self._program.network.load()
        except TfmirrorError:
            return None
        tried, refusals = list[Place](), list[str]()

        def pairs(answers: _Answers) -> Iterator[tuple[Tensors, Tensors]]:
            for row in map(self._rows.at, _spread(fault.places)):
                if (right := self._right(row, answers)) is not None:
                    faulty = fault.inputs_of(row)
                    tried.append(row.place)
                    try:
                        yield right, answers(row, faulty)
                    except InputError as error:
                        refusals.append(str(error))

        with network.own_calls() as call:
            effect = effect_on(pairs(partial(self._answers, network, call)), self._rows.kind)
        if not (effect or refusals):
            return None
        return Effect(
            "measured",
            effect=effect,
            refusals=refusals,
            tried=len(tried),
            total=len(fault.places),
            noun=self._rows.kind,
        )

    def is_harmless(self, fault: Fault) -> bool:
        rows = map(self._rows.at, fault.places)
        pairs = ((row.expected, _completed(fault.inputs_of(row), row.expected)) for row in rows)
        return fault.may_be_harmless and moves_outputs(pairs, self._program) is False

    def _right(self, row: Row, answers: _Answers) -> Tensors | None:
        """None if the reference itself has no answer, as GPT-2 has none for an empty text."""
        known = self._right_answers
        if row.place in known:
            return known[row.place]
        try:
            right = answers(row, row.expected)
        except InputError:
            return None
        if sum(map(_bytes, (*known.values(), right))) < _KEPT_BYTES:
            known[row.place] = right
        return right

    def _answers(
        self, network: UsersNetwork, call: Callable[[Arrays], OwnCall], row: Row, given: Tensors
    ) -> Tensors:
        inputs = _completed(given, row.expected)
        inputs |= {name: values for name, values in given.items() if name not in inputs}
        if extra := {name: part for name, part in row.extra.items() if not is_assumed(name)}:
            inputs = _completed(inputs, row.actual | extra) | inputs
        pads_left = any(mask[:1].tolist() == [0] for mask in _masks(row.expected))
        unused = _unused(row.expected, network)
        result = call(_as_batch(_unpadded(inputs, pads_left), without=unused))
        if postprocess := self._program.postprocess:
            taken = network.as_taken(result.inputs)
            return answers_of(postprocess, result.as_returned(result.outputs), taken, [row.source])
        names = required_outputs(result.as_graph(), self._program.outputs)
        return {name: result.outputs[name] for name in names}


def moves_outputs(pairs: Iterable[tuple[Tensors, Tensors]], program: Program) -> bool | None:
    """Whether any pair of rows gives other outputs. None without a model that takes them all."""
    if program.network is None:
        return None
    try:
        network = program.network.load()
        with network.own_calls() as call:
            for right, other in pairs:
                unused = _unused(right, network)
                before, after = (call(_as_batch(row, without=unused)) for row in (right, other))
                for name in required_outputs(before.as_graph(), program.outputs):
                    if not plain.agree(
                        before.outputs[name], after.outputs[name], program.precision
                    ):
                        return True
    except TfmirrorError:
        return None
    return False


def _unused(expected: Tensors, network: UsersNetwork) -> set[str]:
    """BERT's tokenizer gives token types, and DistilBERT takes none."""
    order = network.input_order
    return {"token_type_ids"} - set(order) if any(name in order for name in expected) else set()


def _as_batch(row: Tensors, without: set[str]) -> Arrays:
    batch = {name: values[None] for name, values in row.items() if name not in without}
    return batch.get("", batch)


def _spread(places: Sequence[Place]) -> list[Place]:
    picks = np.linspace(0, len(places) - 1, min(len(places), MOST_TRIED)).round()
    return [places[int(pick)] for pick in picks]


def _completed(given: Tensors, other: Tensors) -> Tensors:
    """With the other side's inputs that it lacks, as far as their shapes allow."""
    shared = [name for name in other if name in given]
    if not shared:
        return given
    shape, other_shape = given[shared[0]].shape, other[shared[0]].shape
    is_resized = given[shared[0]].size != other[shared[0]].size
    inputs = {}
    for name, values in other.items():
        if name in given:
            inputs[name] = row_like(given[name], values)
        elif not is_resized or values.shape not in (other_shape, other_shape[1:]):
            inputs[name] = values
        elif values.shape == other_shape and "mask" in name:
            inputs[name] = np.ones(shape, values.dtype)
        elif values.shape == other_shape and np.unique(values).size == 1:  # As token types are.
            inputs[name] = np.full(shape, values.flat[0])
    return inputs


def _masks(inputs: Tensors) -> list[Array]:
    return [values for name, values in inputs.items() if "mask" in name and values.ndim == 1]


def _unpadded(inputs: Tensors, pads_left: bool) -> Tensors:
    """Padding on a side where the reference has none shifts the positions, so that stays."""
    mask = next(iter(_masks(inputs)), None)
    if mask is None or not mask.any() or any(values.ndim != 1 for values in inputs.values()):
        return inputs
    shown = np.flatnonzero(mask)
    kept = slice(shown[0] if pads_left else 0, shown[-1] + 1)
    return {
        name: values[kept] if len(values) == len(mask) else values
        for name, values in inputs.items()
    }


def _bytes(tensors: Tensors) -> int:
    return sum(values.nbytes for values in tensors.values())
