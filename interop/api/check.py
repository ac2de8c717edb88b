"""Checks a user's run from its files, for `tfmirror check` and for test suites."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from interop.api.reference import Reference
from interop.base.errors import InputError
from interop.base.remarks import Note
from interop.base.verdict import Verdict
from interop.data.given import Data, read_inputs
from interop.experiment.files import load_experiment
from interop.experiment.seeded import initial_weights
from interop.frontends.dense import DenseReference
from interop.inference.batch import Settings
from interop.inference.onnx_port.check import check_onnx_port
from interop.inference.recorded import check_after_training, check_inference
from interop.models.protocol import Model
from interop.numerics.precision import FLOAT32, PRECISIONS, Precision
from interop.report.reported import ReportedVerdict, reported
from interop.report.wording import matching_matters
from interop.runs.reader import Run
from interop.system.progress import progress as progress_bar
from interop.training.check import check_run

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
    progress: bool = True,
) -> ReportedVerdict:
    """Judge a recorded run against the Python that it was ported from.

    Each step is done again in float64, from the weights that the port itself had, and each
    recorded layer from the input that it had. The model and optimizer come back unchanged.

    Args:
        run: The folder that a recorder wrote, or an `.onnx` file, which is run on `data`.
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
        precision: How the port computes, if not as its run states: `float32`, `tf32`, `float16`
            or `bfloat16`.
        without_dropout: Check a port that has dropout turned off against a model that has it on.
        experiment: A `.toml` experiment, in place of a model.
        any_start: Accept other starting weights than the model's.
        outputs: The model's outputs that the port is meant to give, by name or position. The
            default is all, apart from Hugging Face's side outputs.
        preprocess: `preprocess(sources)` gets one prediction's list of `str` or `Path`, and
            returns the model's inputs. With it or `postprocess`, the model may be left out.
        postprocess: `postprocess(outputs, inputs, sources)`, or the first one or two of those.
            It gets the port's own outputs as the model would return them, and returns the answers.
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
    if precision not in (None, *PRECISIONS):
        raise InputError(
            f"the precision is {precision!r}; it must be one of {', '.join(PRECISIONS)}"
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
    path, wanted = Path(run), _output_names(outputs)
    with progress_bar("replaying", progress) as update:

        def settings(precision: Precision) -> Settings:
            return Settings(reference.network(path), precision, wanted, update)

        if path.suffix.lower() in (".onnx", ".txtpb") and not path.is_dir():
            if preprocess or postprocess:
                raise InputError(
                    f"{path} holds only a network; preprocess and postprocess need a run"
                )
            return reported(
                _check_file(path, data, partial(settings, PRECISIONS[precision or "float32"]))
            )
        opened = Run(path)
        stated = PRECISIONS[precision or opened.manifest.precision]
        is_training = bool(opened.steps or not opened.predictions)

        def check_network() -> Verdict:
            if not is_training:
                return check_inference(opened, settings(stated), data=data, any_start=any_start)
            trained = (
                _experiment(opened, experiment, stated)
                if model is None
                else reference.trained(stated)
            )
            verdict = check_run(opened, trained, data=data, any_start=any_start, progress=update)
            if opened.predictions and not verdict.finding:
                verdict = check_after_training(opened, settings(stated), trained, verdict)
            return verdict

        functions = reference.functions(compiled=is_training)
        headers = list(opened.prediction_headers)
        has_results = any(one.places["outputs"] or one.places["layers"] for one in headers)
        is_program = any(one.file_names or one.answer_names for one in headers) or not has_results
        if functions or (is_program and not is_training):
            from interop.pipeline.check import check_program

            program = reference.program(path, precision=stated, outputs=wanted, progress=update)
            if data is not None and program.network is None:
                raise InputError("data is checked as a model reads it, so it needs the model")
            has_network = is_training or (has_results and (program.network or not functions))
            verdict = check_program(opened, program, check_network if has_network else None)
        else:
            verdict = check_network()
    verdict = replace(verdict, recorded_at=opened.manifest.recorded_at)
    if verdict.tensors and not matching_matters(verdict):  # Otherwise reports show a table.
        verdict = verdict.with_remarks(Note("matched-by-name"))
    return reported(verdict)


def _check_file(path: Path, data: Data | None, settings: Callable[[], Settings]) -> Verdict:
    from interop.onnx_tools.port import OnnxPort

    if data is None:
        raise InputError(f"{path} needs inputs to run on; give them with --data FILE.npz")
    port, against = OnnxPort(path), settings()
    return check_onnx_port(against, port, read_inputs(data, against.network).inputs)


def _experiment(run: Run, path: FilePath | None, precision: Precision) -> Model:
    if precision is not FLOAT32:
        raise InputError(f"an experiment is checked in float32; for {precision.name}, give a model")
    if path is not None:
        loaded = load_experiment(Path(path))
        return DenseReference(loaded, initial_weights(loaded))
    if stored := run.experiment():
        return DenseReference(*stored)
    raise InputError(f"{run.folder} needs a model or an experiment to be checked against")


def _output_names(outputs: OutputNames | None) -> list[str] | None:
    if outputs is None:
        return None
    names = outputs if isinstance(outputs, Iterable) and not isinstance(outputs, str) else [outputs]
    names = list(names)
    if not names or not all(isinstance(name, str | int) and name != "" for name in names):
        raise InputError("outputs must name at least one of the model's outputs, as in ['logits']")
    return [str(name) for name in names]
