"""Candidates in which the port has another weight decay, or an L2 penalty that is not alike."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from interop.numerics.packing import Packing
from interop.optimizers.chain import Optimizer
from interop.optimizers.decay import acts_as_penalty, decays_of, with_decay
from interop.optimizers.own import OwnUpdate
from interop.optimizers.transforms import Clip, CoupledWeightDecay, WeightDecay
from interop.text.amounts import number
from interop.text.names import some_of
from interop.training.causes.candidate import Candidate, fixed, powers_of_ten
from interop.training.causes.evidence import Evidence
from interop.training.postprocessing import Postprocessing
from interop.training.prediction import StepVariant

_ID = "weight-decay-differs"
_FACTORS = (powers_of_ten(-6, 0),)


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    own, packing = evidence.reference.optimizer, evidence.reference.packing
    if evidence.stage == "loss" and decays_of(own):
        yield from _as_a_penalty(own, packing)
    if evidence.stage != "update":
        return
    yield from _in_all_groups(own, packing)
    yield from _in_one_group(own, packing, set(evidence.symptoms.failing))


def _in_all_groups(own: Optimizer, packing: Packing) -> Iterator[Candidate]:
    plain, wanted = own.without(WeightDecay), _wanted(own)
    forms = {"": WeightDecay, ", through the gradient": CoupledWeightDecay}
    if own.find(OwnUpdate):  # It runs as it is, so its decay can only be undone afterwards.
        forms = {"": WeightDecay}
        for decay in decays_of(own):
            plain = plain.then(WeightDecay(-decay.factor, decay.excluded))

    def variant(kind: type[WeightDecay], excluded: frozenset[str], factor: float) -> StepVariant:
        return StepVariant(with_decay(plain, kind(factor, excluded)))

    if decays_of(own):
        yield fixed(_ID, StepVariant(plain), f"the port has no weight decay; {wanted}")
    for excluded, which in _usual_choices(own, packing).items():
        for how, kind in forms.items():
            summary = f"the port decays {which} by {{0}}{how}; {wanted}"
            yield Candidate(_ID, partial(variant, kind, excluded), summary, _FACTORS)


def _in_one_group(own: Optimizer, packing: Packing, failing: set[str]) -> Iterator[Candidate]:
    """A parameter group with a tensor that fails, or just those tensors, if they decay alike."""
    trained, decays = frozenset(packing.trained), decays_of(own)
    if not decays:
        return
    undecayed = trained.intersection(*(decay.excluded for decay in decays))
    groups = {trained - decay.excluded: decay for decay in decays}
    groups[undecayed] = replace(decays[0], factor=0.0)

    def variant(names: frozenset[str], decay: WeightDecay, factor: float) -> StepVariant:
        kind = WeightDecay if own.find(OwnUpdate) else type(decay)
        return StepVariant(with_decay(own, kind(factor - decay.factor, trained - names)))

    for group, decay in groups.items():
        if not failing & group or not failing & trained <= group:
            continue
        for names in dict.fromkeys([group, group & failing]):
            listed = some_of([name for name in packing.trained if name in names], 4)
            summary = f"the port decays {listed} by {{0}}, the reference by {number(decay.factor)}"
            yield Candidate(_ID, partial(variant, names, decay), summary, _FACTORS)
            if decay.factor:
                yield fixed(_ID, variant(names, decay, 0), summary.replace("{0}", "0"))


def _as_a_penalty(own: Optimizer, packing: Packing) -> Iterator[Candidate]:
    remedy = "a penalty trains alike if it has half that factor, on the same weights"
    if not acts_as_penalty(own):
        remedy = "no penalty trains alike with this optimizer, so decay the weights in the update"
    elif own.find(Clip):
        remedy = "a penalty is clipped and decay is not, so decay the weights in the update"

    def variant(decayed: frozenset[str], factor: float) -> StepVariant:
        penalty = Postprocessing(added_decay=2 * factor, decayed=decayed, decay_in_loss=True)
        return StepVariant(own.without(WeightDecay), penalty)

    for excluded, which in _usual_choices(own, packing).items():
        summary = (
            f"the port adds {{0}} times the squares of {which} to its loss; "
            f"{_wanted(own)}; {remedy}"
        )
        decayed = frozenset(packing.trained) - excluded
        yield Candidate(_ID, partial(variant, decayed), summary, _FACTORS)


def _usual_choices(own: Optimizer, packing: Packing) -> dict[frozenset[str], str]:
    """What a port may leave undecayed, and what it then decays."""
    vectors = frozenset(name for name in packing.trained if len(packing.shapes[name]) < 2)
    choices = {}
    if decays := decays_of(own):
        choices[frozenset.intersection(*(decay.excluded for decay in decays))] = "the same weights"
    return choices | {vectors: "kernels only", frozenset(): "weights"}


def _wanted(own: Optimizer) -> str:
    decays = decays_of(own)
    if not decays:
        return "the reference has no decay"
    factors = some_of(dict.fromkeys(number(decay.factor) for decay in decays))
    way = "through" if isinstance(decays[0], CoupledWeightDecay) else "apart from"
    wanted = f"the reference decays by {factors}, {way} the gradient"
    if spared := frozenset.intersection(*(decay.excluded for decay in decays)):
        wanted += f", and not in {some_of(sorted(spared))}"
    return wanted
