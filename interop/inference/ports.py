"""What the check of inference needs from a port, whether a recorded run or a file that we run."""

from collections.abc import Sequence
from typing import Any

from interop.base.verdict import Cause, WrongLayer
from interop.layers.walk import Walked
from interop.runs.prediction import Prediction
from interop.runs.reader import Run


class Port(Sequence[Prediction]):
    """Its batches. One may hold every layer, so each is made only when it is asked for."""

    name = "port"
    is_file = False
    """A file shows values that match no layer, and its shapes are its own."""

    def __init__(self, count: int) -> None:
        self._count = count

    def predict(self, index: int) -> Prediction:
        raise NotImplementedError

    def explain(self, walked: Walked, wrong: WrongLayer) -> Cause | None:
        """A cause that the port itself shows, for a layer that no replay explains."""
        return None

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self.predict(range(self._count)[index])


class RecordedPort(Port):
    def __init__(self, run: Run) -> None:
        super().__init__(run.predictions)
        self.name, self._run = run.manifest.engine, run

    def predict(self, index: int) -> Prediction:
        return self._run.prediction(index)


class OneBatch(Port):
    """What a file has already given."""

    is_file = True

    def __init__(self, name: str, prediction: Prediction) -> None:
        super().__init__(1)
        self.name, self._prediction = name, prediction

    def predict(self, index: int) -> Prediction:
        return self._prediction
