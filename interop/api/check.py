"""Checks a user's run from its files, for `tfmirror check` and for test suites."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from interop.api.expected import save_expected
from interop.api.file_check import check_file, is_port_file
from interop.api.reference import Reference
from interop.api.request import Request
from interop.api.run_check import RunCheck
from interop.base.errors import InputError
from interop.base.remarks import Note
from interop.data.given import Data
from interop.numerics.precision import FLOAT32, PRECISIONS, QUANTIZED, STATED_PRECISIONS
from interop.quantized.verdicts import Intent
from interop.report.reported import ReportedVerdict, reported
from interop.report.wording import matching_matters
from interop.runs.reader import Run
from interop.system.progress import progress as progress_bar

FilePath = str | os.PathLike[str]
OutputNames = str | int | Iterable[str | int]


def check(
    run: FilePath,
    model: Any = None,
    loss: Any = None,
    optimizer: Any = None,
    data: Data | None = None,
    precision: str | None = None,
    without_dropout: bool = False,
    *,
    experiment: FilePath | None = None,
    any_start: bool = False,
    outputs: OutputNames | None = None,
    preprocess: Callable[..., Any] | None = None,
    postprocess: Callable[..., Any] | None = None,
    accept_error: float | None = None,
    signature: str | None = None,
    progress: bool = True,
) -> ReportedVerdict:
    """Judge a recorded run against the Python that it was ported from.

    Each step is done again in float64, from the weights that the port itself had, and each
    recorded layer from the input that it had. The model and optimizer come back unchanged.

    Args:
        run: The folder that a recorder wrote, or an `.onnx` or `.tflite` file to run on `data`.
        model: A Keras model, `tf.Module` or `torch.nn.Module` at its starting weights, or a path:
            `.keras`, `.h5`, a SavedModel folder, `.onnx` (for inference) or `FILE.py:FUNCTION`.
            That function is run. It returns the model, or a dict with some of `model`, `loss`,
            `optimizer`, `preprocess` and `postprocess`. `hf:NAME_OR_FOLDER` is a Hugging Face
            model, which brings its own `preprocess`, and for sentences its `postprocess`.
        loss: `loss(model, inputs, targets)`, which returns the scalar, as in a hand-written loop.
            Recorded sample weights come as a fourth argument. It may also be a Keras loss. The
            default is what the model was compiled with, or its own `train_step`.
        optimizer: A Keras or TensorFlow optimizer. The default is the compiled one.
        data: An `.npz` file, `(x, y)` or `(x, y, sample_weights)`. Each may be a list or dict of
            arrays, and `y` may be None. Every recorded example must be among them.
            For inference, `x` alone will do.
        precision: How the port computes, if not as its run states: `float32`, `tf32`, `float16`,
            `bfloat16` or `quantized`.
        without_dropout: Check a port that has dropout turned off against a model that has it on.
        experiment: A `.toml` experiment, in place of a model.
        any_start: Accept other starting weights than the model's.
        outputs: The model's outputs that the port is meant to give, by name or position. The
            default is all, apart from Hugging Face's side outputs.
        preprocess: `preprocess(sources)` gets one prediction's list of `str` or `Path`, and
            returns the model's inputs. With it or `postprocess`, the model may be left out.
        postprocess: `postprocess(outputs, inputs, sources)`, or the first one or two of those.
            It gets the port's own outputs as the model would return them, and returns the answers.
        accept_error: How far quantization may move the outputs, as a share of their root mean
            square. The default is 0.05.
        signature: The one to check, of a `.tflite` file that has several.
        progress: Show a progress bar, if standard error is a terminal.

    Returns:
        The verdict. It prints as the report, and its `to_dict()` is the JSON object.

    Raises:
        TfmirrorError: A file or argument is wrong, or the model cannot be followed.

    Example:
        >>> verdict = interop.check("port.run", model=model, data=(x, y))
        >>> if not verdict.agrees:
        ...     print(verdict)
    """
    if precision not in (None, *STATED_PRECISIONS):
        raise InputError(
            f"the precision is {precision!r}; it must be one of {', '.join(STATED_PRECISIONS)}"
        )
    if model is None and (loss is not None or optimizer is not None):
        raise InputError("a loss or optimizer needs the model that it trains")
    if model is not None and experiment is not None:
        raise InputError("give a model or an experiment, not both")
    parts = {
        "loss": loss,
        "optimizer": optimizer,
        "preprocess": preprocess,
        "postprocess": postprocess,
    }
    reference = Reference(model, parts, without_dropout=without_dropout)
    if is_port_file(Path(run)) and (preprocess or postprocess):
        raise InputError(f"{run} holds only a network; preprocess and postprocess need a run")
    return check_against(
        reference,
        Path(run),
        data=data,
        precision=precision,
        experiment=experiment,
        any_start=any_start,
        outputs=outputs,
        accept_error=accept_error,
        signature=signature,
        progress=progress,
    )


def check_against(
    reference: Reference,
    path: Path,
    *,
    data: Data | None,
    precision: str | None,
    experiment: FilePath | None,
    any_start: bool,
    outputs: OutputNames | None,
    accept_error: float | None = None,
    signature: str | None = None,
    expected_file: Path | None = None,
    progress: bool = True,
) -> ReportedVerdict:
    """As `check`. The reference stays loaded for another call.

    If the port agrees, what it must give is saved in `expected_file`.
    """
    wanted, intent = _output_names(outputs), _intent(precision, accept_error)
    if signature is not None and path.suffix.lower() != ".tflite":
        raise InputError(f"only a .tflite file has signatures, and {path} is none")
    run = None if is_port_file(path) else Run(path)
    recorded_in = PRECISIONS[run.manifest.precision] if run else FLOAT32
    with progress_bar("replaying", progress) as update:
        request = Request(
            path=path,
            reference=reference,
            experiment=None if experiment is None else Path(experiment),
            data=data,
            precision=PRECISIONS.get(precision or "", recorded_in),
            intent=intent,
            outputs=wanted,
            any_start=any_start,
            signature=signature,
            progress=update,
        )
        run_check = RunCheck(run, request) if run else None
        verdict = run_check.verdict() if run_check else check_file(request)
        if expected_file and verdict.agrees:
            save_expected(request, run_check, expected_file)
    if run:
        verdict = replace(verdict, recorded_at=run.manifest.recorded_at)
    if verdict.tensors and not matching_matters(verdict):  # Otherwise reports show a table.
        verdict = verdict.with_remarks(Note("matched-by-name"))
    return reported(verdict)


def _intent(precision: str | None, accept_error: float | None) -> Intent:
    if accept_error is None:
        return Intent(is_quantized=precision == QUANTIZED)
    if precision != QUANTIZED:
        raise InputError("only quantization's error can be accepted; add --precision quantized")
    if not (isinstance(accept_error, int | float) and 0 < accept_error < 1):
        raise InputError(
            f"the accepted error is {accept_error!r}; it must be a share between 0 and 1, "
            "such as 0.1 for 10%"
        )
    return Intent(is_quantized=True, accepted_error=accept_error)


def _output_names(outputs: OutputNames | None) -> list[str] | None:
    if outputs is None:
        return None
    names = outputs if isinstance(outputs, Iterable) and not isinstance(outputs, str) else [outputs]
    names = list(names)
    if not names or not all(isinstance(name, str | int) and name != "" for name in names):
        raise InputError("outputs must name at least one of the model's outputs, as in ['logits']")
    return [str(name) for name in names]
