"""The candidate in which one side trains a recurrent layer's two biases, and the other one."""

from collections.abc import Iterator
from dataclasses import replace

from interop.optimizers.transforms import ScaleTensors, WeightDecay
from interop.text.names import some_of
from interop.training.causes.candidate import Candidate, fixed
from interop.training.causes.evidence import Evidence
from interop.training.prediction import StepVariant


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    own, known = evidence.reference.optimizer, evidence.failing_step.block.paces
    paces = {
        name: known[name] for name in evidence.symptoms.failing if known.get(name, 1) not in (0, 1)
    }
    if evidence.stage != "update" or not paces:
        return
    summary = (
        f"the port trains both bias_ih and bias_hh for {some_of(paces)}, so their sum moves "
        "twice as fast as the reference's one bias; freeze bias_hh"
        if max(paces.values()) > 1
        else f"the reference trains {some_of(paces)}, whose sum moves twice as fast as the "
        "port's one bias; freeze bias_hh in the reference, or give the port's twice the rate"
    )
    # Each of two biases decays by its own size, so their sum decays no faster.
    decays = (n for n, transform in enumerate(own.chain) if type(transform) is WeightDecay)
    place = next(decays, len(own.chain))
    chain = (*own.chain[:place], ScaleTensors(paces), *own.chain[place:])
    yield fixed("recurrent-bias-doubled", StepVariant(replace(own, chain=chain)), summary)
