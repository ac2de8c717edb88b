"""What the code around a network sees of a run that decodes with a cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from interop.base.arrays import Tensors, named
from interop.base.errors import InputError
from interop.inference.decoding.chain import Chain, join
from interop.pipeline.program import Program
from interop.runs.prediction import Prediction
from interop.runs.reader import Run


class WholeSequences:
    """A first call has its whole prompt, and a later call with answers the sequence so far."""

    def __init__(self, run: Run, program: Program) -> None:
        self._run, self._program = run, program
        self._chain_of = {number: chain for chain in run.chains for number in chain}

    def prediction(self, index: int) -> Prediction:
        own, numbers = self._run.prediction(index), self._chain_of[index]
        if index == numbers.start:
            is_prompt = own.sources and len(numbers) > 1 and not own.answers
            return self._whole_prompt(self._joined(numbers)) if is_prompt else own
        if own.sources:
            raise InputError(f"batch {index} continues, so its sources go with the first call")
        chain = self._joined(range(numbers.start, index + 1))
        outputs = _outputs_so_far(chain)
        sources = chain.calls[0].sources
        return replace(own, inputs=chain.inputs, outputs=outputs.get("", outputs), sources=sources)

    def _joined(self, numbers: range) -> Chain:
        network = self._program.network
        calls = [self._run.prediction(number) for number in numbers]
        return join(calls, numbers.start, network.input_names if network else ())

    def _whole_prompt(self, chain: Chain) -> Prediction:
        """The calls that hold the reference's tokens, or else those with several tokens each."""
        first, tokens = chain.calls[0], chain.joined[chain.tokens]
        calls = next((place for place, count in enumerate(chain.counts) if count == 1), 1)
        preprocess = self._program.preprocess
        rows = preprocess.of_recorded(first.sources) if preprocess else []
        for expected in rows[0].values() if rows else ():
            if expected.ndim and np.array_equal(expected, tokens[0, : len(expected)]):
                calls = int(np.searchsorted(chain.ends, len(expected))) + 1
        if calls < 2 or chain.fixed:  # An encoder gets its input whole.
            return first
        return replace(first, inputs=chain.first_slots(chain.ends[calls - 1]).inputs)


def _outputs_so_far(chain: Chain) -> Tensors:
    """As [rows, positions, width], for the positions at which the port gave them."""
    by_call: Sequence[Tensors] = [named(call.outputs) for call in chain.calls]
    outputs = dict(by_call[-1])
    for name, last in by_call[-1].items():
        parts = [given[name] for given in by_call if name in given]
        width = last.shape[-1] if last.ndim > 1 else last.size // chain.rows
        if width and not any(part.size % (chain.rows * width) for part in parts):
            slots = [part.reshape(chain.rows, -1, width) for part in parts]
            outputs[name] = np.concatenate(slots, 1)
    return outputs
