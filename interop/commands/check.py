"""`tfmirror check`: judge a recorded run or an ONNX file against a model or an experiment."""

import argparse
from pathlib import Path

from interop.commands.reporting import add_report_arguments, report
from interop.numerics.precision import PRECISIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        metavar="RUN",
        help="a folder that a recorder or compare --out wrote, or an .onnx file to run on --data",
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
        choices=PRECISIONS,
        help="how the port computes, if not as its run states (the default there is float32)",
    )
    add_report_arguments(parser)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def run(args: argparse.Namespace) -> int:
    from interop.api.check import check

    verdict = check(
        args.folder,
        args.model,
        data=args.data,
        precision=args.precision,
        without_dropout=args.without_dropout,
        experiment=args.experiment,
        any_start=args.any_start,
        outputs=args.outputs and [name for names in args.outputs for name in names],
    )
    return report(verdict, args)
