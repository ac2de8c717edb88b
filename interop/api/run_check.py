"""Chooses the checks that a recorded run calls for: training, inference, and the code around it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from interop.api.reference import Reference
from interop.base.errors import InputError
from interop.base.verdict import Verdict
from interop.data.given import Data
from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.frontends.dense import DenseReference
from interop.inference.batch import Settings
from interop.inference.ports import Port, recorded_port
from interop.inference.recorded import check_after_training
from interop.models.protocol import Model
from interop.numerics.precision import FLOAT32, Precision
from interop.quantized.recorded.check import check_recorded
from interop.quantized.verdicts import Intent
from interop.runs.reader import Run
from interop.system.progress import Progress
from interop.training.check import check_run


@dataclass(frozen=True, eq=False, kw_only=True)
class RunCheck:
    run: Run
    reference: Reference
    experiment: Path | None
    data: Data | None
    precision: Precision
    intent: Intent
    outputs: list[str] | None
    any_start: bool
    progress: Progress

    def verdict(self) -> Verdict:
        if self.intent.is_quantized and self._is_training:
            raise InputError(
                f"{self.run.folder} is a run of training, and only inference can be checked as "
                "quantized; record the predictions in a run of their own"
            )
        has_functions = bool(self.reference.functions(compiled=self._is_training))
        port = recorded_port(self.run)
        has_more = any(one.has_sources or one.has_answers for one in self.run.contents)
        if not has_functions and (self._is_training or (port.batches and not has_more)):
            return self._network(port)
        return self._program(has_functions)

    @property
    def _is_training(self) -> bool:
        return bool(self.run.steps or not self.run.predictions)

    def _program(self, has_functions: bool) -> Verdict:
        # Only such a run needs the libraries for images and sounds.
        from interop.api.sequences import WholeSequences
        from interop.pipeline.check import check_program
        from interop.pipeline.model_inputs import for_the_model

        program = self.reference.program(
            self.run.folder, precision=self.precision, outputs=self.outputs, progress=self.progress
        )
        if self.data is not None and program.network is None:
            raise InputError("data is checked as a model reads it, so it needs the model")
        port = recorded_port(self.run, partial(for_the_model, program))
        # Without any part of a reference, the network's check says that it needs a model.
        has_network = self._is_training or (port.batches and (program.network or not has_functions))
        check_network = partial(self._network, port) if has_network else None
        return check_program(WholeSequences(self.run, program), program, check_network)

    def _network(self, port: Port) -> Verdict:
        run, data, any_start = self.run, self.data, self.any_start
        if not self._is_training:
            return check_recorded(
                run, port, self._settings(), data=data, any_start=any_start, intent=self.intent
            )
        reference = self.reference
        model = reference.trained(self.precision) if reference.is_given else self._experiment()
        verdict = check_run(run, model, data=data, any_start=any_start, progress=self.progress)
        if port.batches and not verdict.finding:
            return check_after_training(run, port, self._settings(), model, verdict)
        return verdict

    def _settings(self) -> Settings:
        network = self.reference.network(self.run.folder)
        return Settings(network, self.precision, self.outputs, self.progress)

    def _experiment(self) -> Model:
        if self.precision is not FLOAT32:
            raise InputError(
                f"an experiment is checked in float32; for {self.precision.name}, give a model"
            )
        if self.experiment is not None:
            loaded = load_experiment(self.experiment)
            return DenseReference(loaded, initial_weights(loaded))
        if stored := self.run.experiment():
            return DenseReference(*stored)
        raise InputError(f"{self.run.folder} needs a model or an experiment to be checked against")
