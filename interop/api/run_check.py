"""Chooses the checks that a recorded run calls for: training, inference, and the code around it."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

from interop.api.request import Request
from interop.base.errors import InputError
from interop.base.verdict import Verdict
from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.frontends.dense import DenseReference
from interop.inference.ports import Port, recorded_port
from interop.inference.recorded import check_after_training
from interop.models.protocol import Model
from interop.numerics.precision import FLOAT32
from interop.quantized.recorded.check import check_recorded
from interop.runs.reader import Run
from interop.training.check import check_run

if TYPE_CHECKING:
    from interop.pipeline.program import Program


class RunCheck:
    """It imports `pipeline/` late, since most runs need no library for images or sounds."""

    def __init__(self, run: Run, request: Request) -> None:
        self.run, self._request = run, request
        self._is_training = bool(run.steps or not run.predictions)

    def verdict(self) -> Verdict:
        if self._request.intent.is_quantized and self._is_training:
            raise InputError(
                f"{self.run.folder} is a run of training, and only inference can be checked as "
                "quantized; record the predictions in a run of their own"
            )
        has_functions = bool(self._request.reference.functions(compiled=self._is_training))
        has_more = any(one.has_sources or one.has_answers for one in self.run.contents)
        if not has_functions and (self._is_training or (self.port.batches and not has_more)):
            return self._check_network()
        return self._check_program(has_functions)

    @cached_property
    def port(self) -> Port:
        """Sources show how its inputs are arranged for the model."""
        if not any(one.has_sources for one in self.run.contents):
            return recorded_port(self.run)
        from interop.pipeline.model_inputs import for_the_model

        return recorded_port(self.run, partial(for_the_model, self._program))

    @cached_property
    def _program(self) -> "Program":
        request = self._request
        return request.reference.program(
            request.path,
            precision=request.precision,
            outputs=request.outputs,
            progress=request.progress,
        )

    def _check_program(self, has_functions: bool) -> Verdict:
        from interop.pipeline.check import check_program

        program = self._program
        if self._request.data is not None and program.network is None:
            raise InputError("data is checked as a model reads it, so it needs the model")
        # Without any part of a reference, the network's check says that it needs a model.
        has_inference = self.port.batches and (program.network or not has_functions)
        check_network = self._check_network if self._is_training or has_inference else None
        return check_program(self.run, program, check_network)

    def _check_network(self) -> Verdict:
        run, port, request = self.run, self.port, self._request
        reference, data, any_start = request.reference, request.data, request.any_start
        if not self._is_training:
            return check_recorded(
                run, port, request.settings(), data=data, any_start=any_start, intent=request.intent
            )
        model = reference.trained(request.precision) if reference.is_given else self._experiment()
        verdict = check_run(run, model, data=data, any_start=any_start, progress=request.progress)
        if port.batches and not verdict.finding:
            return check_after_training(run, port, request.settings(), model, verdict)
        return verdict

    def _experiment(self) -> Model:
        precision, path = self._request.precision, self._request.experiment
        if precision is not FLOAT32:
            raise InputError(
                f"an experiment is checked in float32; for {precision.name}, give a model"
            )
        if path is not None:
            loaded = load_experiment(path)
            return DenseReference(loaded, initial_weights(loaded))
        if stored := self.run.experiment():
            return DenseReference(*stored)
        raise InputError(f"{self.run.folder} needs a model or an experiment to be checked against")
