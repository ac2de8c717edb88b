"""A C# trainer in a process of its own, which many tests share: a CLR loads only once."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

from interop.sample.engines.dotnet.host import DotnetTrainer

_trainers = []


class Host:
    def __init__(self, engine):
        self._engine = engine
        self._process = ProcessPoolExecutor(1, mp_context=get_context("spawn"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.shutdown()

    def call(self, function, *arguments):
        return self._process.submit(function, *arguments).result()

    def trainer(self, experiment, start, **changes):
        engine = replace(self._engine, **changes)
        return RemoteTrainer(self, *self.call(_create, engine, experiment, start))


class RemoteTrainer:
    def __init__(self, host, index, name, versions):
        self.name, self.versions = name, versions
        for method in ("train", "record", "weights", "close"):
            setattr(self, method, partial(host.call, _invoke, index, method))


def _create(engine, experiment, start):
    _trainers.append(trainer := DotnetTrainer(engine, experiment, start))
    return len(_trainers) - 1, trainer.name, trainer.versions


def _invoke(index, method, *arguments):
    return getattr(_trainers[index], method)(*arguments)
