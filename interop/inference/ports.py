"""What the check of inference needs from a port, whether a recorded run or a file that we run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from interop.base.verdict import Cause, WrongLayer
from interop.layers.walk import Walked
from interop.runs.prediction import Prediction
from interop.runs.reader import Run


@dataclass(frozen=True)
class Port:
    name: str
    batches: int
    predict: Callable[[int], Prediction]
    """A batch may hold every layer, so each is made only when it is asked for."""
    versions: dict[str, str] = field(default_factory=dict)
    is_file: bool = False
    """A file shows values that match no layer, and its shapes are its own."""
    explain: Callable[[Walked, WrongLayer], Cause | None] = lambda walked, wrong: None
    """A cause that the port itself shows, for a layer that no replay explains."""

    def __iter__(self) -> Iterator[Prediction]:
        return map(self.predict, range(self.batches))


def recorded_port(run: Run) -> Port:
    return Port(run.manifest.engine, run.predictions, run.prediction, run.manifest.versions)


def one_batch(name: str, prediction: Prediction) -> Port:
    """What a file has already given."""
    return Port(name, batches=1, predict=lambda index: prediction, is_file=True)
