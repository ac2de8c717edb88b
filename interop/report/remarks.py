"""What a report says besides its summary, by id: what was not checked, warnings and notes."""

from collections.abc import Iterable

from interop.numerics.coverage import CEILING
from interop.numerics.precision import TF32, Precision
from interop.report.summaries import Sentences, of_tensors
from interop.text.amounts import counted
from interop.text.names import called, listed, quoted, some_of
from interop.text.percent import percent

Shape = tuple[int, ...]


def _each(values: Iterable[object]) -> str:
    return some_of(map(str, values))


def _in_turn(batches: list[tuple[Shape, ...]]) -> str:
    return "; then ".join(map(_each, dict.fromkeys(batches)))


def _other_sizes(axes: list[tuple[str, int]]) -> str:
    names = (
        f"axis {place} of {quoted(name) if name else 'the input'}" if place else "the batch"
        for name, place in axes
    )
    return f"other sizes of {some_of(dict.fromkeys(names))}, which the model does not take"


def _not_learnt(why: str) -> str:
    return f"the run did not learn: {why}. Agreement on such a run proves little"


def _lower_precision(precision: Precision, is_conclusive: bool) -> str:
    agrees = f"the run would agree at {precision.name}"
    if not is_conclusive:
        agrees = f"no step would fail, but the run would be inconclusive, at {precision.name}"
    state = f"state that with --precision {precision.name}"
    if precision is not TF32:
        return f"{agrees}. If the port computes in it, {state}"
    return (
        f"{agrees}, which recent NVIDIA GPUs use for float32 products. If the port ran on one, "
        f"{state}, or turn it off: in PyTorch and TorchSharp, backends.cuda.matmul.allow_tf32 and "
        "backends.cudnn.allow_tf32 = False; in TensorFlow, "
        "tf.config.experimental.enable_tensor_float_32_execution(False); in ONNX Runtime, the "
        "CUDA provider's use_tf32 = 0; or anywhere, NVIDIA_TF32_OVERRIDE=0"
    )


def _half_cache(
    precision: Precision, is_shown: bool, agrees: bool, is_quantized: bool = False
) -> str:
    explains = "explains every difference" if is_shown else "would make errors of this size"
    text = f"a key-value cache in {precision.name} {explains}"
    if not agrees:
        return f"{text}. If the port has one, use a float32 cache for the check"
    how = (
        f'Recorder(precision="{precision.name}")'
        if is_quantized
        else f"--precision {precision.name}"
    )
    return f"{text}. If the port is meant to have one, state that with {how}"


def _measured(effect: str | None, refusals: list[str], tried: int, total: int, noun: str) -> str:
    """`total` counts the sources that show the fault."""
    clauses = [effect] if effect else []
    if refusals:
        clauses.append(
            f"the reference refuses these inputs for {len(refusals):,} of {counted(tried, noun)}: "
            + refusals[0].removeprefix("the model cannot evaluate a batch: ")
        )
    text = ", and ".join(clauses)
    if tried == total:
        return text
    return f"{text} (tried on {tried:,} of the {counted(total, noun)} with this difference)"


EFFECTS: Sentences = {"measured": _measured}

NOT_CHECKED: Sentences = {
    # Training and inference.
    "data": "the data (give it with --data)",
    "unmatched-layers": lambda names: (
        f"recorded layers that match none of the model's: {some_of(map(repr, names))}"
    ),
    # Training.
    "stage": "{stage}",
    "start": "the starting weights",
    "layers": lambda names: f"the recorded layers {', '.join(names)}",
    "state": lambda names: f"{some_of(names)}, which the run does not record",
    "dropout": "dropout, which was turned off",
    "loss": "the loss, which was not recorded",
    "unnamed-loss": "the loss, since train_step returns none named loss or total_loss",
    "gradients": "the gradients, which were not recorded, except through the updates",
    "some-gradients": lambda names: f"the gradient of {some_of(names)}, which was not recorded",
    "some-steps": lambda stage, count: (
        f"the {stage} at {counted(count, 'step')} that did not record it"
    ),
    "unresolved": lambda stage, names: (
        f"{of_tensors(stage, names)}, whose bound is over {CEILING:.0%} at every step"
    ),
    "kinks": lambda steps: (
        f"the gradients at step {_each(steps)}, where too many units lie within rounding of a "
        "kink to tell which side each took"
    ),
    "skipped-steps": lambda steps: (
        f"the gradients and update at step {_each(steps)}, which the port skipped on overflow"
    ),
    "undecided-updates": lambda share: (
        f"{percent(share, 2)} of the weights' updates, whose gradients are too near zero to "
        "predict; record gradients to check them"
    ),
    "last-update": "the update at step {step}, which no recorded weights follow",
    "overflowing-steps": "steps from {first} on, which leave the range of {range}",
    "later-steps": "steps {first} to {last}, which were not recorded",
    # Inference.
    "weights": "the weights, which were taken to be the model's",
    "inputs": "the inputs, which are taken as recorded",
    "padding": lambda layers: f"the padded positions of {some_of(layers, 4)}, which differ",
    "extra-outputs": lambda names: f"the port's output {listed(names)}, which the model lacks",
    "side-outputs": lambda names: f"the output {listed(names)}, which a port need not give",
    "other-outputs": lambda names: f"the output {listed(names)}, which --outputs leaves out",
    "batches-skipped": lambda count: (
        f"the network, in {counted(count, 'batch', 'es')} with empty inputs, or with neither "
        "outputs nor layers"
    ),
    "answers-skipped": lambda count: (
        f"the answers of {counted(count, 'batch', 'es')}, whose outputs postprocess cannot take"
    ),
    "earlier-positions": lambda name: (
        f"the {called(name)} at the positions for which the port does not give it"
    ),
    "small-faults": lambda layers: (
        f"small faults in {some_of(layers, 3)}: between records, bfloat16 hides a factor of a few "
        "percent, and far more in a layer that adds little to its sum; record each layer"
    ),
    "layers-after-cache": "the recorded layers, since the cache explains the outputs",
    "layers-in-part": lambda names: (
        f"recorded layers that cover only part of a sequence: {some_of(map(repr, names), 4)}"
    ),
    "later-batches": lambda count: counted(count, "later batch", "es"),
    # An ONNX file.
    "values": "its values",
    "inner-values": lambda count: (
        f"{counted(count, 'value')} inside the port's layers, except through those"
    ),
    "other-sizes": _other_sizes,
    "later-rows": lambda rows, sampled: (
        f"the data after its first {rows:,} rows"
        + (f", apart from the outputs for {sampled:,} that are spread over it" if sampled else "")
    ),
    # Two logs.
    "all-but-losses": "weights, data, gradients and updates, which logs do not hold",
    "unpaired": "{count:,} of the {side}'s {total:,} values, which have no partner",
}

WARNINGS: Sentences = {
    # Training.
    "engine": "{message}",
    "layout-guessed": lambda guesses: (
        "the matching is ambiguous: neither shapes nor starting weights tell how the port's "
        f"tensors are laid out; the layout was taken to be {', with '.join(guesses)}"
    ),
    "matched-by-order": lambda names: (
        f"the matching is ambiguous: only their order tells {some_of(names)} from tensors of the "
        "same shape; record them under the model's names to be sure"
    ),
    "state-unchecked": (
        "inference uses state that was not checked, such as moving averages; record it with the "
        "weights"
    ),
    "optimizer-replaced": (
        "the model's optimizer has taken {steps} steps; the replay starts a fresh one"
    ),
    "moments-reset": (
        "the optimizer has already taken steps; the replay starts it with no moments, at the rate "
        "that it has now"
    ),
    "kink": (
        "from step {step}, a unit on or within rounding of a kink, such as a ReLU's zero, has the "
        "derivative of the other side. Both are right, but the curves may part there"
    ),
    "never-moved": _not_learnt("its weights never moved"),
    "no-gradient": lambda has_relus, loss: _not_learnt(
        f"its {'ReLU units are dead' if has_relus else 'units are saturated'}, so no kernel gets "
        f"a gradient and the loss stays at {loss:.4g}"
    ),
    "loss-stays": _not_learnt(
        "the loss on its last batches was {start:.4g} at the start and is {end:.4g} now"
    ),
    "stopped-moving": (
        "the weights did not move in the {steps:,} steps after the recorded ones; record them all "
        "to check them"
    ),
    "rows-unused": "{count} of the data's {total} rows were in no batch",
    # Inference.
    "output-layout": lambda name, found, expected, order=None: (
        f"the port's {called(name)} has another layout: shape {found} for the model's {expected}"
        + (f"; it agrees only with its axes in the order {order}" if order else "")
    ),
    # Two logs.
    "both-flat": "neither run learned: two flat curves agree whatever the code does",
    "few-digits": "the losses have too few digits to show a difference of 1%; print more",
}

NOTES: Sentences = {
    # Training and inference.
    "lower-precision": _lower_precision,
    "half-cache": _half_cache,
    "own-start": "From its own start, {reason}.",
    "own-weights": "With its own weights, {reason}.",
    "other-cause": "Besides, {cause.summary}.",
    "matched-by-name": "every tensor was matched by name, in the model's own layout",
    "tied": lambda twins: (
        f"The port ties {some_of((f'{name} to {twin}' for name, twin in twins), 4)}: they are "
        "equal at every recorded step."
    ),
    "penalty-for-decay": lambda side, other, names: (
        f"The {side} records an L2 penalty on {some_of(names, 4)}, and the {other} does not. "
        "Weight decay trains alike, so the loss and the gradients were compared as the port "
        "records them."
    ),
    # An ONNX file.
    "sizes-run": lambda shapes: (
        f"The file has free axes, and was run on inputs of shape {_in_turn(shapes)}."
    ),
    "sizes-tried": lambda shapes: (
        f"Its outputs alone also agree on inputs of shape {_in_turn(shapes)}."
    ),
    "rows-sampled": lambda rows: (
        f"That batch has the data's rows {some_of(map(str, rows), len(rows))}."
    ),
    "size-matters": lambda right, wrong: (
        f"The file agrees on inputs of shape {_each(right)}, and not on {_each(wrong)}."
    ),
    # Two runs of an experiment.
    "reference-diverges": (
        "It is the reference's run that leaves the experiment, not the port's: in the cause, read "
        "“the port” as that run."
    ),
    "drift": (
        "The curves drift apart, by up to {gap:.2g} at step {step}. That is rounding, which "
        "training amplifies: each step, taken alone, is right."
    ),
    # Two logs.
    "read": "read from {series.source}: {series.description}",
    "paired": "paired {how}",
    "not-finite": "the {side}'s loss is not finite on line {line}",
    "bar-unclear": "the {side}'s {bar.reason}; {bar.advice}",
    "epoch-means": "the {side}'s bar may show a mean over each epoch; the other log must do so too",
    "flat": (
        "hint: the {side}'s curve is flat at {loss:g}: its weights may never be updated, or its "
        "units may have died"
    ),
    "shifted": lambda side, every_step: (
        f"hint: the curves match after a shift of one {'step' if every_step else 'print'}, with "
        f"the {side} ahead: it may read its loss after the update, or leave out its first loss"
    ),
    "scaled": (
        "hint: the port's loss is the reference's times a constant factor of {factor:.4g}: one "
        "may sum where the other averages"
    ),
    "offset": "hint: the port's loss is the reference's plus a constant {offset:.4g}",
    "first-scaled": (
        "hint: the {side}'s first loss is larger by a factor of {factor:g}: it may sum where the "
        "other averages"
    ),
    "record": (
        "to tell rounding from a bug, record the port (`tfmirror init-recorder DIR`) and judge "
        "each step with `tfmirror check`"
    ),
    "one-start": (
        "two correct programs with their own seeds differ from the first value. Give them one "
        "start: save the weights with `tfmirror weights MODEL.keras --to FILE`, load them in the "
        "port, feed both the same batches, and pass --same-start"
    ),
    "same-steps": (
        "make both programs print the same quantity at the same steps, each with its step"
    ),
    "both": "{first}; also, {second}",
    "more-digits": "print the losses with more digits",
}
