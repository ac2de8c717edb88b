"""Saves what a port that agrees must give, for its own tests to assert without Python."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from interop.api.reference import Reference
from interop.base.errors import InputError
from interop.inference.batch import Settings
from interop.inference.expected import expected_outputs
from interop.inference.ports import Port, recorded_port
from interop.numerics.precision import PRECISIONS, QUANTIZED
from interop.report.wording import summary
from interop.runs.expected_file import write_expected
from interop.runs.reader import Run


def save_expected(
    reference: Reference,
    folder: Path,
    path: Path,
    *,
    precision: str | None,
    outputs: Sequence[str] | None,
    any_start: bool,
) -> None:
    """For the run in `folder`, which has just agreed with this reference."""
    try:
        run = Run(folder) if folder.is_dir() else None
        if run is None or run.steps or not recorded_port(run).batches:
            raise InputError("that needs a recorded run with a model's outputs, and no training")
        if precision == QUANTIZED:
            raise InputError("the bounds that it holds do not allow for quantization")
        stated = PRECISIONS[precision or run.manifest.precision]
        settings = Settings(reference.network(folder), stated, outputs)
        port = _port(run, reference, settings)
        verdict, batches = expected_outputs(run, port, settings, any_start=any_start)
        if not verdict.agrees:
            raise InputError(
                f"from end to end, without its layers, it is {verdict.outcome}: {summary(verdict)}"
            )
    except InputError as error:
        raise InputError(f"{folder} agrees, but {path} cannot be saved: {error}") from None
    write_expected(path, batches)


def _port(run: Run, reference: Reference, settings: Settings) -> Port:
    """Sources show how the port's inputs are arranged for the model."""
    if not any(contents.has_sources for contents in run.contents):
        return recorded_port(run)
    from interop.pipeline.model_inputs import for_the_model  # It needs more libraries.

    program = reference.program(
        run.folder,
        precision=settings.precision,
        outputs=settings.outputs,
        progress=settings.progress,
    )
    return recorded_port(run, partial(for_the_model, program))
