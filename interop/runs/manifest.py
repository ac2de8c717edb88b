"""A run's manifest: its format version, its tensors, and whether it was closed."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from interop.base.arrays import Shapes
from interop.runs import layout


@dataclass
class Manifest:
    version: int = layout.VERSION
    engine: str = "port"
    precision: str = "float32"
    """How the port says that it computes: one of `layout.PRECISIONS`."""
    recorded_at: str | None = None
    """When the recorder was opened, in ISO 8601 with an offset."""
    tensors: Shapes = field(default_factory=dict)
    """The weights of the steps. A prediction lists its own."""
    names: dict[str, list[str]] = field(default_factory=dict)
    """The steps' named inputs, targets, sample weights and layers, by group and in order."""
    closed: bool = False
    steps: int | None = None
    """How many steps the files hold. Known once the run is closed."""
    trained_steps: int | None = None
    """How many steps were trained, recorded or not."""
    predictions: int | None = None
    """How many predictions the files hold. A closed run that does not say has none."""
    versions: dict[str, str] = field(default_factory=dict)
    experiment: dict[str, Any] | None = None

    def to_bytes(self) -> bytes:
        fields = {key: value for key, value in asdict(self).items() if value is not None}
        fields["tensors"] = [{"name": name, "shape": shape} for name, shape in self.tensors.items()]
        names = fields.pop("names")
        document = {"format": layout.FORMAT, **fields, **names}
        return json.dumps(document, indent=2).encode() + b"\n"
