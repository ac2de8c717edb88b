"""Saves what a port that agrees must give, for its own tests to assert without Python."""

from pathlib import Path

from interop.api.request import Request
from interop.api.run_check import RunCheck
from interop.base.errors import InputError
from interop.inference.expected import expected_outputs
from interop.report.wording import summary
from interop.runs.expected_file import write_expected


def save_expected(request: Request, checked: RunCheck | None, path: Path) -> None:
    """For a port that has just agreed. `checked` is None if that is a file, and no run."""
    try:
        if checked is None or checked.run.steps or not checked.port.batches:
            raise InputError("that needs a recorded run with a model's outputs, and no training")
        if request.intent.is_quantized:
            raise InputError("the bounds that it holds do not allow for quantization")
        verdict, batches = expected_outputs(
            checked.run, checked.port, request.settings(), any_start=request.any_start
        )
        if not verdict.agrees:
            raise InputError(
                f"from end to end, without its layers, it is {verdict.outcome}: {summary(verdict)}"
            )
    except InputError as error:
        raise InputError(f"{request.path} agrees, but {path} cannot be saved: {error}") from None
    write_expected(path, batches)
