"""`tfmirror check`: judge a recorded run or a model file against a model or an experiment."""

import argparse
from functools import lru_cache, partial
from pathlib import Path

from interop.base.verdict import Verdict
from interop.commands.reporting import add_report_arguments, announce, report
from interop.numerics.precision import STATED_PRECISIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        metavar="RUN",
        help="a folder that a recorder or compare --out wrote, or an .onnx or .tflite file to run "
        "on --data",
    )
    against = parser.add_mutually_exclusive_group()
    against.add_argument(
        "--model",
        metavar="MODEL",
        help="a .keras or .h5 model or a SavedModel (to check training: compiled, and saved "
        "before it); hf:NAME_OR_FOLDER, a Hugging Face model with its tokenizer or processor; or "
        "FILE.py:FUNCTION, which is run, and returns the model or a dict with some of model, loss, "
        "optimizer, preprocess and postprocess",
    )
    against.add_argument(
        "--experiment",
        type=Path,
        metavar="FILE.toml",
        help="an experiment, in place of a model; a run from compare --out carries its own",
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FILE.npz",
        help="arrays x and, for training, y as Python prepared them, to check the batches against",
    )
    parser.add_argument(
        "--outputs",
        type=_names,
        nargs="+",
        action="extend",
        metavar="NAMES",
        help="the model's outputs that the port is meant to give, such as boxes,scores "
        "(default: all but Hugging Face's side outputs)",
    )
    parser.add_argument(
        "--any-start", action="store_true", help="accept other starting weights than the model's"
    )
    parser.add_argument(
        "--without-dropout",
        action="store_true",
        help="the port has dropout turned off, and the model has it on",
    )
    parser.add_argument(
        "--precision",
        choices=STATED_PRECISIONS,
        help="how the port computes, if not as its run states (the default there is float32)",
    )
    parser.add_argument(
        "--accept-error",
        type=_share,
        metavar="SHARE",
        help="how far quantization may move the outputs, as 0.1 or 10%% (default: 5%%)",
    )
    parser.add_argument(
        "--signature", metavar="NAME", help="the one to check, of a .tflite file that has several"
    )
    parser.add_argument(
        "--watch",
        action="store_true",
        help="keep the model loaded, and check again whenever RUN is rewritten, until Ctrl-C",
    )
    parser.add_argument(
        "--save-expected",
        type=Path,
        metavar="FILE",
        help="if the run agrees, save its inputs with the model's outputs and their bounds, for "
        "Expected.Load(FILE).Assert(...) in C#",
    )
    add_report_arguments(parser)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _share(text: str) -> float:
    try:
        number = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no share, such as 0.1 or 10%") from None
    return number / 100 if "%" in text else number


def run(args: argparse.Namespace) -> int:
    from interop.api.check import check_against
    from interop.api.reference import Reference
    from interop.commands.watching import stamps, watch
    from interop.runs.expected_file import check_target

    model_files = _files_of(args.model)
    outputs = args.outputs and [name for names in args.outputs for name in names]
    if args.save_expected:
        check_target(args.save_expected)

    @lru_cache(1)
    def reference(*state_of_its_files: object) -> Reference:
        return Reference(args.model, {}, without_dropout=args.without_dropout)

    def verdict() -> Verdict:
        found = check_against(
            reference(*stamps(model_files).items()),
            args.folder,
            data=args.data,
            precision=args.precision,
            experiment=args.experiment,
            any_start=args.any_start,
            outputs=outputs,
            accept_error=args.accept_error,
            signature=args.signature,
            expected_file=args.save_expected,
        )
        if args.save_expected and found.agrees:
            announce(f"Wrote {args.save_expected}")
        elif args.save_expected:
            announce(f"{args.save_expected} was not saved, since the run is {found.outcome}")
        return found

    if args.watch:
        others = [*model_files, *filter(None, (args.data, args.experiment))]
        watch(args.folder, others, verdict, partial(report, args=args))
    return report(verdict(), args)


def _files_of(model: str | None) -> list[Path]:
    """The file or folder that `--model` names, if it is on this machine."""
    if not model:
        return []
    file = model.rpartition(":")[0]
    return [Path(file if file.lower().endswith(".py") else model.removeprefix("hf:"))]
