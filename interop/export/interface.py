"""What a program must know to use an exported model."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

# Old enough for the runtimes already on phones. onnx's own defaults are too new for any of them.
IR_VERSION, OPSET = 8, 17


class Slot(NamedTuple):
    """An input or output, as the files have it."""

    name: str
    type: str
    shape: tuple[int | None, ...]
    """None is a free size."""


@dataclass(frozen=True, eq=False)
class Interface:
    outline: str
    """Such as `2 -> 4 relu -> 3`."""
    inputs: dict[str, Slot]
    """By the reference's names, as are the outputs."""
    outputs: dict[str, Slot]
    input_names: tuple[str, ...]
    """Of the features in a lone flat row, and otherwise of the tensors. So too for the outputs."""
    output_names: tuple[str, ...]
    kind: Literal["logits", "probabilities", "values"]
    link: str | None = None
    """If the outputs are logits, the function that makes probabilities of them."""
    mean: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    """If set, the model takes `(raw - mean) / scale`. It does not compute that itself."""

    @property
    def takes(self) -> str:
        if self.mean is None:
            return "the values that the model takes in Python, with nothing added"
        return "standardized values: compute (raw - mean) / scale for each feature first"

    @property
    def gives(self) -> str:
        return {
            "logits": f"logits: apply {self.link} to get probabilities",
            "probabilities": "probabilities: softmax is part of the model",
            "values": "the values of its last layer",
        }[self.kind]

    def to_dict(self) -> dict[str, Any]:
        sides = {"inputs": self.inputs.values(), "outputs": self.outputs.values()}
        return {
            "inputs": {"names": self.input_names, "mean": self.mean, "scale": self.scale},
            "outputs": {"names": self.output_names, "kind": self.kind, "link": self.link},
            "tensors": {side: [slot._asdict() for slot in slots] for side, slots in sides.items()},
        }
