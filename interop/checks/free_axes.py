"""Finds that an ONNX file is wrong at one size of an axis that it declares free."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from interop.arrays import Arrays
from interop.checks.inference_batch import Batch
from interop.checks.port_batches import Shapes, in_shapes, shapes_of
from interop.errors import InputError
from interop.models.evaluator import Evaluator
from interop.models.graph import Network
from interop.numerics.precision import Precision
from interop.onnx_tools.port import OnnxPort, PortFailedError
from interop.text.names import some_of
from interop.verdict import Cause, Curve, Divergence, Finding, Verdict

_CAUSE = "free-axis-differs"


def takes(network: Network, inputs: Arrays) -> bool:
    """Whether the model makes numbers of these inputs, just as they are."""
    try:
        if shapes_of(network.shaped(inputs)) != shapes_of(inputs):
            return False
        return _gives_numbers(network, inputs)
    except InputError:
        return False


@np.errstate(all="ignore")
def _gives_numbers(network: Network, inputs: Arrays) -> bool:
    graph = network.graph(inputs, {})
    evaluator = Evaluator(graph)
    return not any(np.isnan(evaluator.value(tensor)).any() for tensor in graph.outputs.values())


@dataclass(frozen=True)
class FreeAxes:
    network: Network
    port: OnnxPort
    batches: list[Arrays]
    precision: Precision
    outputs: Sequence[str] | None

    def failure(self) -> Verdict | None:
        """If the file cannot be run at one of the sizes."""
        shapes = [shapes_of(batch) for batch in self.batches]
        errors, running = {}, []
        for index in sorted({shapes.index(shape) for shape in shapes}):
            try:
                self.port.predict(self.batches[index])
                running.append(shapes[index])
            except PortFailedError as error:
                errors[index] = error
        if not errors:
            return None
        index = min(errors)
        _gives_numbers(self.network, self.batches[index])  # It raises if the data is at fault.
        if not running and any(feed.is_guess for feed in self.port.feeds.values()):
            raise errors[index]
        summary = f"the file has free axes, and fails on inputs of shape {_text(shapes[index])}"
        if running:
            summary += f" though it runs on {_text(running[0])}"
        cause = Cause(_CAUSE, f"{summary}; tracing may have baked a size in. {errors[index]}")
        return Verdict(
            outcome="diverged",
            summary=summary,
            engines=(self.network.name, self.port.path.name),
            reference=Curve(np.empty(0)),
            port=Curve(np.empty(0)),
            checked_stages=("output",),
            checked_steps=0,
            finding=Finding(Divergence(index, "output"), cause),
            not_checked=("its values",),
            versions=self.network.versions,
            checked_predictions=len(errors) + len(running),
            precision=self.precision.name,
        )

    def tried(self, count: int) -> str:
        """A sentence on the first `count` batches."""
        shapes = dict.fromkeys(shapes_of(batch) for batch in self.batches[:count])
        listing = "; then ".join(map(_text, shapes))
        return f"The file has free axes, and was run on inputs of shape {listing}."

    def with_cause(self, verdict: Verdict, finding: Finding) -> Verdict:
        """Blames the size, if the worst row agrees at the other one. A replayed cause stays."""
        at = finding.divergence
        wrong = shapes_of(self.batches[at.step])
        ends = (shapes_of(self.batches[0]), shapes_of(self.batches[-1]))
        other = next((shapes for shapes in ends if shapes != wrong), None)
        if other is None:
            return verdict
        worst_row = at.mismatch.index[0] if at.mismatch and at.mismatch.index else 0
        if not self._agrees(in_shapes(self.batches[at.step], other, worst_row)):
            return verdict
        sizes = f"agrees on inputs of shape {_text(other)}, and not on {_text(wrong)}"
        if finding.cause.id not in ("unknown", "output-shape-differs", "output-missing"):
            return replace(verdict, notes=(*verdict.notes, f"The file {sizes}."))
        reason = "tracing may have baked a size in, or it mixes the rows of a batch"
        cause = Cause(_CAUSE, f"the file {sizes}; {reason}")
        wrong_layers = tuple(
            replace(layer, cause=cause) if layer.cause is finding.cause else layer
            for layer in verdict.wrong_layers
        )
        return replace(verdict, finding=replace(finding, cause=cause), wrong_layers=wrong_layers)

    @np.errstate(all="ignore")
    def _agrees(self, inputs: Arrays) -> bool:
        prediction = self.port.predict(inputs)
        batch = Batch(self.network, 0, prediction, self.precision, self.outputs, with_causes=False)
        judged = batch.judge([{}])
        return judged.values_agree and not judged.output_faults


def _text(shapes: Shapes) -> str:
    return some_of(map(str, shapes))
