"""Each source with what both sides make of it. Only one batch is held at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Tensors, named
from interop.base.errors import InputError, errors_in
from interop.pipeline.pairing import extra_rows, pair_inputs, split_rows
from interop.pipeline.preprocess import Preprocess
from interop.pipeline.sources import Kind, Source, kind_of, name_of, unpack
from interop.runs.prediction import Prediction
from interop.runs.reader import Run
from interop.system.progress import Progress, silent


class Place(NamedTuple):
    batch: int
    row: int


@dataclass(frozen=True, eq=False)
class Row:
    """The arrays have no batch axis."""

    place: Place
    source: Source
    expected: Tensors
    """What the reference gives for it in this batch, so with any padding to its neighbours."""
    actual: Tensors
    """What the port gave, under the reference's names. It may lack some, but not all."""
    extra: Tensors
    """The inputs that only the port has, such as positions or a decoder's ids."""

    @property
    def name(self) -> str:
        return name_of(self.source)


class Sources:
    """Those of a run. Files are unpacked into `folder`, and checked against the limits."""

    def __init__(self, run: Run, prediction: Callable[[int], Prediction], folder: Path) -> None:
        """`prediction` reads one of the run's, by its number."""
        self._prediction, self._folder = prediction, folder
        self.kinds: dict[Place, Kind] = {}
        for batch, contents in enumerate(run.contents):
            if contents.has_sources:
                with errors_in(f"prediction {batch}"):
                    for row, source in enumerate(self.read(batch)[1]):
                        self.kinds[Place(batch, row)] = kind_of(source)

    def read(self, batch: int) -> tuple[Prediction, list[Source]]:
        prediction = self._prediction(batch)
        return prediction, unpack(prediction.sources, self._folder / str(batch))

    def names(self, places: Sequence[Place]) -> tuple[str, ...]:
        """Once each. A place without a source is left out."""
        names: dict[str, None] = {}
        batch, sources = -1, list[Source]()
        for place in sorted(places):
            if place.batch != batch:
                batch, sources = place.batch, self.read(place.batch)[1]
            if place.row < len(sources):
                names[name_of(sources[place.row])] = None
        return tuple(names)


class Rows:
    """Those of one kind of source. Each pass reads the run and calls the reference again."""

    def __init__(
        self,
        sources: Sources,
        kind: Kind,
        preprocess: Preprocess,
        *,
        input_order: Sequence[str] = (),
        progress: Progress = silent,
    ) -> None:
        self.kind, self.preprocess = kind, preprocess
        self._sources, self._input_order, self._progress = sources, input_order, progress
        self._places = [place for place, own in sources.kinds.items() if own == kind]
        self._held: tuple[int, dict[int, Row]] = (-1, {})
        self.refused: dict[Place, str] = {}
        """Why the reference fails on each of these. A pass leaves them out."""
        self.extra_inputs: dict[str, None] = {}
        """Those that only the port has."""
        self.missing_inputs: dict[str, Place] = {}
        """Those that only the reference has, each with the first row that lacks it."""

    def __iter__(self) -> Iterator[Row]:
        for done, place in enumerate(self._places):
            self._progress(done, len(self._places), f"{self.kind}s")
            if row := self._batch(place.batch).get(place.row):
                yield row

    def at(self, place: Place) -> Row:
        """One that a pass has given."""
        return self._batch(place.batch)[place.row]

    def _batch(self, batch: int) -> dict[int, Row]:
        if self._held[0] != batch:
            self._held = (-1, {})
            with errors_in(f"prediction {batch}"):
                self._held = batch, self._read(batch)
        return self._held[1]

    def _read(self, batch: int) -> dict[int, Row]:
        prediction, sources = self._sources.read(batch)
        expected = self._expected(batch, sources)
        if not expected:
            return {}
        first_row, first = next(iter(expected.items()))
        recorded = named(prediction.inputs)
        pairs = pair_inputs(recorded, first, self._input_order)
        extra = {name: values for name, values in recorded.items() if name not in pairs.values()}
        self.extra_inputs |= dict.fromkeys(extra)
        for name in first:
            if name not in pairs:
                self.missing_inputs.setdefault(name, Place(batch, first_row))
        actual = {}
        for name in filter(pairs.__contains__, first):
            like = [expected.get(row, first)[name] for row in range(len(sources))]
            actual[name] = split_rows(pairs[name], recorded[pairs[name]], like)
        beside = next(iter(actual.values()), [np.empty(0)] * len(sources))
        others = {name: extra_rows(values, beside) for name, values in extra.items()}
        return {
            row: Row(
                place=Place(batch, row),
                source=sources[row],
                expected=inputs,
                actual={name: column[row] for name, column in actual.items()},
                extra={name: column[row] for name, column in others.items()},
            )
            for row, inputs in expected.items()
        }

    def _expected(self, batch: int, sources: list[Source]) -> dict[int, Tensors]:
        try:
            return dict(enumerate(self.preprocess.rows(sources)))
        except InputError as error:
            if len(sources) == 1:
                self.refused[Place(batch, 0)] = str(error)
                return {}
        expected = {}
        for row, source in enumerate(sources):
            try:
                expected[row] = self.preprocess.alone(source)
            except InputError as error:
                self.refused[Place(batch, row)] = str(error)
        return expected
