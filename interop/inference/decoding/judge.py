"""Judges a chain of calls as one batch, and says where and why its cache is wrong."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from interop.base.arrays import Tensors, named
from interop.base.errors import InputError
from interop.base.remarks import Doubt, Unchecked
from interop.base.verdict import Cause, Finding, WrongLayer
from interop.graph.calling import own_outputs
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Network
from interop.inference.batch import Batch, Settings
from interop.inference.decoding.chain import Chain, join
from interop.inference.decoding.first_wrong import first_wrong_slot
from interop.inference.decoding.half_cache import HalfCache, half_cache
from interop.inference.decoding.layers import join_layers
from interop.inference.decoding.outputs import (
    Outputs,
    PickedNetwork,
    is_per_slot,
    join_outputs,
)
from interop.inference.decoding.replay import cause_in_the_cache, cause_left_over
from interop.inference.prediction_weights import BatchResult, JudgeBatch
from interop.layers.records import distance
from interop.runs.prediction import Prediction

Calls = Sequence[Prediction]

_FAR = 0.01
"""Outputs that are this far off, as a share of their size, are first searched without layers."""
_SAME = 1e-5
"""Two passes in float64 are this near, even if a framework computes some step in float32."""


@dataclass(frozen=True, eq=False)
class Decoded:
    """A chain, judged."""

    chain: Chain
    outputs: Outputs
    expected: Tensors
    """The model's outputs on the whole sequence."""
    batch: Batch
    result: BatchResult
    slot: int | None = None
    """The first wrong one."""
    cause: Cause | None = None
    """One in the cache, which explains the outputs."""
    half_cache: HalfCache | None = None

    def placed(self, finding: Finding, wrong: list[WrongLayer]) -> tuple[Finding, list[WrongLayer]]:
        """In the batch that held the first wrong slot, and with an index in the whole sequence."""
        at = finding.divergence
        if self.slot is not None:
            step = self.chain.batch_of(self.slot)
            if at.stage == "output":
                step = self.outputs.given_late.get(self.slot, step)
            at = replace(at, step=step, position=self.slot)
        picks = self.outputs.picks.get(at.tensor or "") if at.stage == "output" else None
        if picks and at.mismatch:
            first, second, *rest = at.mismatch.index
            index = (int(picks.rows[first, second]), int(picks.slots[first, second]), *rest)
            at = replace(at, mismatch=replace(at.mismatch, index=index))
        if self.cause:
            wrong = [replace(layer, cause=self.cause) for layer in wrong]
        return Finding(at, self.cause or finding.cause), wrong


def judge_chain(
    first: Batch,
    later: Calls,
    judge: JudgeBatch,
    before: Callable[[], Calls],
) -> Decoded:
    """`later` continue the `first` call. `before` gives the calls of the sequence before that."""
    settings, order = first.settings, _input_order(first.settings.network)
    chain = join([first.prediction, *later], first.index, order)
    layers, left_out = join_layers(chain)
    readings, tried = chain.readings(order), []
    # A wrong cache makes every block wrong, and to place each wrong record is dear.
    is_far = layers and first.with_causes and all(_is_far(settings, one) for one in readings)
    if is_far and (explained := _from_outputs_alone(first, readings, judge, before)):
        return explained
    # With no other explanation left to try, one walk both places the wrong layers and names them.
    at_once = bool(is_far) and len(readings) == 1
    for reading in readings:
        decoded = _judged(first, reading, layers, left_out, judge, with_causes=at_once)
        tried.append(decoded)
        judged = decoded.result.judged
        if judged and judged.agrees and _compares_only_the_prompt(decoded):
            return _with_steps_unseen(decoded)
        if judged is None or judged.values_agree or not first.with_causes:
            return decoded
    decoded = max(map(_with_slot, tried), key=lambda one: one.slot or 0)
    if not is_far and (cause := _cause(settings, decoded, before)):
        return replace(decoded, cause=cause)
    if not _is_causal(settings.network, decoded.chain):
        doubt = Doubt("not-causal", batch=first.index)
        return replace(decoded, result=replace(decoded.result, judged=None, doubt=doubt))
    assert decoded.result.judged is not None
    prompt = chain.counts[0] if later else None
    cache = half_cache(decoded.result.judged.walked, settings.precision, prompt)
    if at_once or (cache and cache.cause):
        return replace(decoded, half_cache=cache)
    result = judge(replace(decoded.batch, with_causes=True))
    result = _with_remarks(result, decoded.outputs, left_out)
    return replace(decoded, result=result, half_cache=cache)


def is_prompt_alone(batch: Batch, result: BatchResult, *, run_decodes: bool) -> bool:
    """Whether a call that none continues gives a decoder's outputs for its last position only.

    Any other model's port that drops positions has a fault, so the signs must be plain.
    """
    faults = result.judged.output_faults if result.judged else {}
    misshapen = [name for name, cause in faults.items() if cause.id == "output-shape-differs"]
    if not (misshapen and (run_decodes or "logits" in misshapen)):
        return False
    network = batch.settings.network
    with suppress(InputError):
        chain = join([batch.prediction], batch.index, _input_order(network))
        outputs = join_outputs(chain, _outputs_on(network, chain), batch.settings.outputs)
        is_last_only = all(
            name in outputs.picks and (outputs.picks[name].slots == chain.length - 1).all()
            for name in misshapen
        )
        return is_last_only and chain.length > 1 and _is_causal(network, chain)
    return False


def is_padded_on_the_left(batch: Batch) -> bool:
    """Whether a decoder gets padding before its tokens. That sees no key, so it has no meaning."""
    network = batch.settings.network
    masks = (values for values in named(batch.prediction.inputs).values() if values.ndim == 2)
    if not any(mask.dtype.kind in "biu" and not mask[:, :1].all() for mask in masks):
        return False
    with suppress(InputError):
        chain = join([batch.prediction], batch.index, _input_order(network))
        if not chain.is_real[:, 0].all():
            outputs = join_outputs(chain, _outputs_on(network, chain), batch.settings.outputs)
            return bool(outputs.picks) and _is_causal(network, chain)
    return False


def _compares_only_the_prompt(decoded: Decoded) -> bool:
    """Whether no output that was compared has been through the cache."""
    chain, picks = decoded.chain, decoded.outputs.picks.values()
    has_steps = len(chain.calls) > 1
    return has_steps and bool(picks) and all((own.slots < chain.counts[0]).all() for own in picks)


def _with_steps_unseen(decoded: Decoded) -> Decoded:
    step = decoded.chain.number + 1
    if not decoded.chain.calls[1].layers:
        raise InputError(
            f"batch {step} continues a sequence, and only the prompt has outputs, so nothing "
            "shows the cache; record the outputs of the calls that continue too"
        )
    doubt = decoded.result.doubt or Doubt("some-without-outputs", batch=step)
    return replace(decoded, result=replace(decoded.result, doubt=doubt))


def _input_order(network: Network) -> Sequence[str]:
    return getattr(network, "input_order", network.input_names)


def _outputs_on(network: Network, chain: Chain) -> Tensors:
    return own_outputs(network, network.shaped(chain.inputs))


def _errors(outputs: Outputs, expected: Tensors) -> dict[str, float]:
    return {
        name: distance(outputs.values[name], picks.of(expected[name]))
        for name, picks in outputs.picks.items()
    }


def _is_far(settings: Settings, chain: Chain) -> bool:
    expected = _outputs_on(settings.network, chain)
    errors = _errors(join_outputs(chain, expected, settings.outputs), expected)
    return max(errors.values(), default=0) > _FAR


def _from_outputs_alone(
    first: Batch, readings: list[Chain], judge: JudgeBatch, before: Callable[[], Calls]
) -> Decoded | None:
    """If a mistake of the cache gives them. The layers are then not judged."""
    tried = [_judged(first, reading, {}, [], judge) for reading in readings]
    if any(one.result.judged is None or one.result.judged.values_agree for one in tried):
        return None
    decoded = max(map(_with_slot, tried), key=lambda one: one.slot or 0)
    cause = _cause(first.settings, decoded, before)
    if cause is None or (judged := decoded.result.judged) is None:
        return None
    judged = replace(judged, not_checked=[*judged.not_checked, Unchecked("layers-after-cache")])
    return replace(decoded, cause=cause, result=replace(decoded.result, judged=judged))


def _judged(
    first: Batch,
    chain: Chain,
    layers: Tensors,
    left_out: list[str],
    judge: JudgeBatch,
    *,
    with_causes: bool = False,
) -> Decoded:
    network = first.settings.network
    expected = _outputs_on(network, chain)
    outputs = join_outputs(chain, expected, first.settings.outputs)
    if not (outputs.values or layers):
        raise InputError(
            f"the sequence from batch {chain.number} has no outputs, and no layer that every call "
            "records for all of its tokens"
        )
    whole = replace(
        first.prediction,
        inputs=chain.inputs,
        outputs=outputs.values.get("", outputs.values),
        layers=layers,
        weights=next((call.weights for call in chain.calls if call.weights), {}),
    )
    settings = replace(first.settings, network=PickedNetwork(network, outputs.picks))
    batch = Batch(settings, first.index, whole, with_causes=with_causes)
    return Decoded(chain, outputs, expected, batch, _with_remarks(judge(batch), outputs, left_out))


def _with_remarks(result: BatchResult, outputs: Outputs, left_out: list[str]) -> BatchResult:
    if result.judged is None:
        return result
    remarks = [*result.judged.not_checked, *outputs.not_checked]
    if left_out:
        remarks.append(Unchecked("layers-in-part", names=left_out))
    return replace(result, judged=replace(result.judged, not_checked=remarks))


def _with_slot(decoded: Decoded) -> Decoded:
    assert decoded.result.judged is not None
    walked, precision = decoded.result.judged.walked, decoded.batch.settings.precision
    slot = first_wrong_slot(walked, decoded.chain, decoded.outputs.picks, precision)
    return replace(decoded, slot=slot)


def _is_causal(network: Network, chain: Chain) -> bool:
    """Whether the last call's tokens leave the model's outputs before them as they were."""
    start = chain.first_slots(chain.length - (chain.counts[-1] if len(chain.counts) > 1 else 1))
    whole = Evaluator(network.graph(network.shaped(chain.inputs), {})).outputs()
    try:
        early = Evaluator(network.graph(network.shaped(start.inputs), {})).outputs()
    except InputError:  # It takes one length only.
        return True
    return all(
        distance(values[start.is_real], whole[name][:, : start.length][start.is_real]) < _SAME
        for name, values in early.items()
        if is_per_slot(values, start) and is_per_slot(whole[name], chain)
    )


def _cause(settings: Settings, decoded: Decoded, before: Callable[[], Calls]) -> Cause | None:
    chain, outputs = decoded.chain, decoded.outputs
    errors = _errors(outputs, decoded.expected)
    if not errors or decoded.slot is None:
        return None
    if decoded.slot >= chain.counts[0] and (
        cause := cause_in_the_cache(settings, chain, outputs, errors)
    ):
        return cause
    if calls := before():
        with suppress(InputError):
            earlier = join(calls, chain.number - len(calls), _input_order(settings.network))
            return cause_left_over(settings, chain, outputs, errors, earlier)
    return None
