"""What the user has asked of one check."""

from dataclasses import dataclass
from pathlib import Path

from interop.api.reference import Reference
from interop.data.given import Data
from interop.inference.batch import Settings
from interop.numerics.precision import Precision
from interop.quantized.verdicts import Intent
from interop.system.progress import Progress


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    path: Path
    """Of the port: a run's folder, or a file that we run."""
    reference: Reference
    experiment: Path | None
    data: Data | None
    precision: Precision
    intent: Intent
    outputs: list[str] | None
    any_start: bool
    signature: str | None
    progress: Progress

    def settings(self) -> Settings:
        """For a check of inference. It loads the model."""
        network = self.reference.network(self.path)
        return Settings(network, self.precision, self.outputs, self.progress)
