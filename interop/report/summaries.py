"""The sentence that follows the outcome, by the id of a verdict's reason.

A string is formatted with the reason's facts, and a function gets them as keyword arguments.
"""

from collections.abc import Callable

from interop.base.verdict import Divergence, Mismatch, Stage, WrongLayer
from interop.inference.next_layer import NextLayer
from interop.numerics.coverage import CEILING
from interop.numerics.precision import FLOAT32, Precision
from interop.text.amounts import counted
from interop.text.names import called, listed, some_of
from interop.text.percent import percent

Sentences = dict[str, str | Callable[..., str]]

_LAYERS = "record the outputs of some layers, above all the activations, with layers="
_REMEDIES: dict[Stage, str] = {
    "layer": "record more layers, so that the stretches between them are shorter",
    "loss": _LAYERS,
    "gradient": f"{_LAYERS}, or use larger batches",
    "update": "the steps are too small beside the weights; raise the learning rate for the check",
}


def _used(worst: float) -> str:
    return f"the worst used {percent(worst, 2)} of its bound"


def _batches_agree(layers: int, batches: int, worst: float) -> str:
    what = f"{counted(layers, 'layer')} and the output" if layers else "the output"
    count = counted(batches, "batch", "es")
    return f"rounding explains every difference in {what}, on {count}; {_used(worst)}"


def _in_step(at: Divergence) -> str:
    return f"first at step {at.step}, stage {at.stage}" + (f", in {at.tensor}" if at.tensor else "")


def along(at: Divergence) -> str:
    return "" if at.position is None else f", at position {at.position}"


def _in_batch(at: Divergence, wrong: list[WrongLayer]) -> str:
    place = f"first in batch {at.step}{along(at)}, stage {at.stage}"
    if wrong and at.stage in ("layer", "output"):
        names = [f"{one.span[0]} to {one.layer}" if one.span else one.layer for one in wrong]
        return f"{place}; wrong: {some_of(names, 4)}"
    return place + (f", in {at.tensor}" if at.tensor else "")


def _losses(losses: list[tuple[float, int]]) -> str:
    return " against ".join(f"{loss:.9g} (line {line})" for loss, line in losses)


def _copy_differs(mismatch: Mismatch | None, output: str = "", at: Divergence | None = None) -> str:
    """`at` is the place in a training step. Without a mismatch, the shapes differ."""
    subject = f"its output {output!r}" if output else "its output"
    if at:
        subject = f"at step {at.step}, its " + (f"gradient of {at.tensor}" if at.tensor else "loss")
    how = "has another shape"
    if mismatch:
        index = "" if at else f" at {list(mismatch.index)}"
        how = f"is {mismatch.actual:.6g}{index}, where the copy has {mismatch.expected:.6g}"
    return (
        f"tfmirror's float64 copy of the model is not what the model's own call gives: {subject} "
        f"{how}. That is no fault of the port, which cannot be judged against this model"
    )


def of_tensors(stage: Stage, names: list[str]) -> str:
    noun = "output" if stage == "layer" else stage
    return "the loss" if stage == "loss" else f"the {noun} of {some_of(names, 4)}"


def _output(name: str) -> str:
    return f"the output of {name}" if name else "the output"


def _unresolved(subject: str, part: str = "it") -> str:
    why = f"rounding alone may move {part} by over {CEILING:.0%}"
    return f"{subject} could not be resolved, since {why}"


def _step_unresolved(stage: Stage, names: list[str], precision: Precision) -> str:
    remedy = _REMEDIES[stage]
    if stage != "update" and precision is not FLOAT32:
        remedy += f". {precision.name} is coarse, so check the same code in float32 too"
    return f"{_unresolved(of_tensors(stage, names))}; {remedy}"


def _output_unresolved(name: str, share: float, layers: int) -> str:
    remedy = "check the port in a finer precision, or on inputs of a more usual size"
    if layers > 1:
        remedy = "record more layers before it"
    return f"{_unresolved(_output(name), f'{percent(share, 2)} of it')}; {remedy}"


def _experts_unseen(unseen: dict[str, list[int]]) -> str:
    router, experts = next(iter(unseen.items()))
    count = counted(sum(map(len, unseen.values())), "expert")
    place = f" at {router}" if router else ""
    return (
        f"no token that was compared went through {count} (number {some_of(map(str, experts), 4)}"
        f"{place}{', and others' if len(unseen) > 1 else ''}), so a wrong weight there would not "
        "show; check more tokens, or record the port's weights with weights="
    )


def _weights_of(batch: int, updates: int) -> str:
    weights = f"the weights after {counted(updates, 'step')}"
    return f"batch {batch} has {weights if updates else 'the untrained weights'}"


def _weights_unknown(batch: int, steps: int, are_final: bool) -> str:
    count = counted(steps, "step")
    lacks = f"the run lacks the weights after {count}, which batch {batch} should have"
    if are_final:
        return f"{lacks}; finish the run with its final weights"
    return f"{lacks}; set max_steps to record more steps"


def _half_written(layer: str, following: NextLayer | None, stray: list[str]) -> str:
    text = f"the port gives no outputs, and is right through {layer}"
    if stray:
        text += (
            f"; after that, no layer matches {listed(stray, 4)} (a record with a layer's name is "
            "judged as that layer)"
        )
    if following is None:
        return f"{text}. That is the last layer, so record the outputs"
    name = f"the rest of {layer}" if following.name == layer else following.name
    settings = [
        f"{key} {value:g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in following.settings.items()
    ]
    text += f". Next is {name} ({', '.join([following.kind, *settings])})"
    if following.takes:
        text += f", from {some_of(map(str, following.takes), 4)}"
    text += f" to {following.gives}"
    if following.weights:
        text += f", with {some_of(f'{key} {shape}' for key, shape in following.weights.items())}"
    if following.after:
        text += f"; before it comes a step of {some_of(following.after, 3)}"
    return text


AGREEMENTS: Sentences = {
    "steps": lambda steps, worst: (
        f"rounding explains every difference in {counted(steps, 'step')}; {_used(worst)}"
    ),
    "batches": _batches_agree,
    "equal-bits": lambda steps, worst: (
        f"every batch, weight, loss and gradient in {counted(steps, 'step')} has equal bits; "
        f"against float64, {_used(worst)}"
    ),
    "equal-digits": lambda pairs, flips: (
        f"{pairs:,} losses are equal to the printed digits"
        + (f", but for {flips:,} that rounded the other way" if flips else "")
    ),
}

DIFFERENCES: Sentences = {
    "in-step": _in_step,
    "in-batch": _in_batch,
    "own-limit": lambda at: f"{_in_step(at)}, by the limit that you set",
    "file-fails": "{fault}",
    "one-stays-finite": lambda step, losses: (
        f"only one loss stays finite at step {step}: {_losses(losses)}"
    ),
    "losses-part": lambda step, losses, is_early: (
        f"the losses part {'early' if is_early else 'suddenly'}, at step {step}: {_losses(losses)}"
    ),
}

DOUBTS: Sentences = {
    # Training and inference.
    "copy-differs": _copy_differs,
    "record-suspect": (
        "the record {record!r} stands where the output of {layer} would, and is not that, "
        "although what follows agrees; record the layer's own output, or leave this one out"
    ),
    "never-closed": lambda steps=None: (
        f"the run was never closed; it stops after {counted(steps, 'step')}, all in bounds"
        if steps
        else "the run was never closed; what it holds is in bounds"
    ),
    # Training.
    "no-steps": "the run holds no steps",
    "sample-weights": (
        "the port weights its examples, and the data holds no weights; add Python's to it as "
        "sample_weights, or leave them out of the port if Python has none"
    ),
    "average-unseen": (
        "the optimizer has use_ema, and the run does not show the averaged weights that `fit` ends "
        "with; record every step, and finish the run with the average"
    ),
    "no-update": (
        "the run has no update to check: record a second step, or finish the run with its final "
        "weights"
    ),
    "step-overflows": (
        "at step {step} the model's own arithmetic leaves the range of {range}; no step before it "
        "failed"
    ),
    "step-unresolved": _step_unresolved,
    "gradients-unseen": lambda names: (
        f"{_unresolved(of_tensors('update', names))}; record the gradients"
    ),
    "chaotic": (
        "rounding alone moves most of {at.tensor} by more than its size, at step {at.step} and "
        "stage {at.stage}, so it cannot be judged; record the outputs of more layers"
    ),
    "record-not-finite": "the {stage}s from step {step} hold values that are not finite",
    "loss-not-finite": "a loss is not finite at step {step}, after the last step that was replayed",
    "weights-not-finite": lambda names, steps: (
        f"the final weights are not finite in {some_of(names, 4)}; no recorded step fails, so "
        f"record all {steps:,} to find the one that does"
    ),
    "skip-unproven": (
        "the port leaves its weights as they were at step {step}; record the gradients, which "
        "show whether they overflowed"
    ),
    "too-many-skips": "the port skips {count} steps, more than loss scaling explains",
    "decay-unseen": lambda names: (
        f"the port's loss lacks the reference's L2 penalty on {some_of(names, 4)}, and its "
        "updates are too small to show whether it has weight decay instead; add the penalty to "
        "the loss, or raise the learning rate for the check"
    ),
    # Inference.
    "half-written": _half_written,
    "no-layer-found": (
        "the port gives no outputs, and none of its records is like a layer of the model; record "
        "the first layer's output, under that layer's name"
    ),
    "some-without-outputs": (
        "batch {batch} has layers but no outputs, so it was checked only in part; record the "
        "outputs of every batch that has layers"
    ),
    "not-causal": (
        "the model is not causal: later tokens change its outputs at earlier positions, so no "
        "cache can give what it does on the sequence from batch {batch}. That is no fault of the "
        "port; give a model with its causal mask on, or record whole sequences"
    ),
    "inputs-constant": (
        "each input holds one value throughout, which hides most faults in the weights that read "
        "it; check on real or random inputs"
    ),
    "one-token": (
        "each sequence has one token, so attention's queries, keys, positions and mask change "
        "nothing; check on several tokens"
    ),
    "experts-unseen": _experts_unseen,
    "output-unresolved": _output_unresolved,
    "output-overflows": lambda name, range: (
        f"{_output(name)} is off where the model's own values leave the range of {range}; scale "
        "them down, or check the port in a wider type"
    ),
    "near-tie": lambda name, count: (
        f"{_output(name)} is off in {counted(count, 'element')} that a near tie may move, but not "
        "as it would; record more layers before it, or use other inputs"
    ),
    "coarse-loops": lambda name: (
        f"{_output(name)} is as far off as a long sum in float32 may be, and a wrong ε would look "
        "the same; add up the mean and the variance in double, or check on less uniform inputs"
    ),
    "rare-jumps": lambda name: (
        f"{_output(name)} is off at near ties that rounding hardly ever crosses, as a small fault "
        "would be; record the scores that decide it too"
    ),
    "levels-blurred": lambda name: (
        f"rounding may move most of {_output(name)} by a whole level, as a small fault would; "
        "record the values from before they are rounded too"
    ),
    "output-still": lambda name: (
        f"{_output(name)} hardly depends on the input, so it shows nothing of the layers before "
        "it; record those, or use trained weights"
    ),
    "weights-hidden": lambda name, layers: (
        f"{_output(name)} would hardly change if the weights of {some_of(layers)} were "
        f"{CEILING:.0%} off; record the scores that decide it too, or more examples"
    ),
    "output-empty": lambda name, has_others: (
        f"the {called(name)} is empty in every batch, so it shows nothing; check inputs for which "
        "the model gives something"
        + (", or name the other outputs with --outputs" if has_others else "")
    ),
    "output-filtered": lambda name, found, expected, undecided: (
        f"the {called(name)} cannot be compared: it holds {found:,} items and the model's "
        f"{expected:,}, and rounding alone decides whether about {undecided:,} are kept; record "
        "the layer that gives the values which decide, or check the outputs before they are "
        "filtered"
    ),
    # The predictions of a run that trains.
    "weights-unknown": _weights_unknown,
    "averages-unknown": lambda batch, names: (
        f"batch {batch} depends on {some_of(names, 4)}, which training moves and the run's steps "
        "do not hold; record them with the weights"
    ),
    "time-unknown": (
        "batch {batch} does not agree with the final weights, and the run does not say when it "
        "was made; record it again with this version's recorder"
    ),
    "earlier-weights": lambda batch, updates: (
        f"{_weights_of(batch, updates)}, and the run does not say whether it was made then; record "
        "it again with this version's recorder"
    ),
    "before-update": lambda batch, steps: (
        f"{_weights_of(batch, steps - 1)}, and was recorded after {counted(steps, 'step')}, which "
        "is right only if that step's update was still to come; predict before a step is "
        "recorded, or after its update"
    ),
    # Two runs of an experiment.
    "both-diverge": lambda finding: (
        "the runs have equal bits, but both leave the experiment, "
        f"{_in_step(finding.divergence)}: {finding.cause.summary}"
    ),
    "curve-short": "one curve stops short: the reference has {reference} losses, the port {port}",
    # Two logs.
    "no-common-step": "the logs have no step in common",
    "no-finite-start": "neither log starts with a finite loss",
    "counts-differ": "the logs count in different ways, and too few values match to pair them",
    "pairing-open": "the losses differ, but the counters leave it open which steps belong together",
    "log-lags": "the losses differ, but the {side}'s log does not tie them to whole steps",
    "bar-unclear": "the losses differ, but the {side}'s {bar.reason}",
    "epochs-unknown": lambda step, losses: (
        f"the losses part at step {step}: {_losses(losses)}, but a log does not show how long its "
        "epochs are"
    ),
    "starts-differ": lambda losses: f"the losses differ from the first value: {_losses(losses)}",
    "start-coarse": "the losses differ, and have too few digits to show that they began alike",
    "start-untrained": (
        "the losses match only near {value}, where an untrained model starts with any seed"
    ),
    "small-difference": "the losses differ by at most {gap:.1e}, which may be rounding",
    "last-digits": (
        "{flips:,} of {pairs:,} losses differ in their last digit, which may be rounding"
    ),
    "drift": (
        "the losses drift apart from step {step}, by up to {gap:.1e}; rounding can do that, and "
        "so can a bug"
    ),
    "both-overflow": "both losses stop being finite near step {step}",
    "log-not-finite": "the shared values match, but the {side}'s loss is not finite on line {line}",
    "log-short": lambda pairs, side, step, other: (
        f"the logs match in {counted(pairs, 'value')}, but the {side} "
        f"{'stops' if step < other else 'begins'} at step {step} and the other log at step {other}"
    ),
    "one-value": "the logs share one value only, which matches but shows no update",
    "too-few-digits": "the losses match, but have too few digits to show how the curve moves",
}
