"""What the check of inference needs from a port, whether a recorded run or a file that we run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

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
    numbers: Sequence[int] = ()
    """Of its batches, if it leaves out some of a run's."""
    continuing: Callable[[int], Sequence[Prediction]] = lambda index: ()
    """The calls that decode on from a batch. They are judged with it."""
    continuing_calls: int = 0
    """How many of those it has in all."""

    def __iter__(self) -> Iterator[Prediction]:
        return map(self.predict, range(self.batches))

    def number(self, index: int) -> int:
        """What a verdict calls a batch."""
        return self.numbers[index] if self.numbers else index


def judged_chains(run: Run) -> list[range]:
    """Each batch, with those that continue it, if they show something of the network."""
    shown = [one.has_inputs and (one.has_outputs or one.has_layers) for one in run.contents]
    return [chain for chain in run.chains if any(shown[number] for number in chain)]


def recorded_port(run: Run, arranged: Callable[[Prediction], Prediction] | None = None) -> Port:
    """`arranged` gives a prediction with its inputs in the model's form."""
    chains = judged_chains(run)
    numbers = [chain.start for chain in chains]

    @lru_cache(1)
    def predict(index: int) -> Prediction:
        prediction = run.prediction(numbers[index])
        return arranged(prediction) if arranged and len(chains[index]) == 1 else prediction

    return Port(
        run.manifest.engine,
        len(numbers),
        predict,
        run.manifest.versions,
        numbers=numbers,
        continuing=lambda index: [run.prediction(number) for number in chains[index][1:]],
        continuing_calls=sum(len(chain) - 1 for chain in chains),
    )


def one_batch(name: str, prediction: Prediction) -> Port:
    """What a file has already given."""
    return Port(name, batches=1, predict=lambda index: prediction, is_file=True)
