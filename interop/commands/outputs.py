"""`tfmirror outputs`: explain the numbers that a model gave on a device."""

import argparse
import os
import re
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors, named
from interop.base.errors import InputError
from interop.base.verdict import EXIT_CODES
from interop.commands.export import add_source_argument
from interop.commands.reporting import add_json_argument
from interop.data.given import read_inputs
from interop.export.device import Explanation, explain
from interop.export.original import Original, open_original
from interop.export.source import Source
from interop.export.text import small, to_json
from interop.export.typed_numbers import Printed, read_numbers
from interop.report.table import table
from interop.text.decoding import decode
from interop.text.printable import printable

_MOST_ROWS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_argument(parser)
    parser.add_argument(
        "--input",
        required=True,
        metavar="NUMBERS",
        help="the row that was fed, such as 0.1,0.2; or a text or .npz file that holds it",
    )
    parser.add_argument(
        "--got",
        required=True,
        metavar="NUMBERS",
        help='what came out, such as 0.697416,0.1026 or "q0=0.697416,q1=0.1026"; or a text file',
    )
    add_json_argument(parser)
    parser.epilog = (
        "Exit codes: 0 precision explains the outputs, 1 a fault or nothing does, "
        "2 bad input, 3 these numbers cannot tell."
    )
    # Before Python 3.14, argparse takes `-0.1,0.2` for a flag.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)


def run(args: argparse.Namespace) -> int:
    original = open_original(args.source)
    source = Source(original, _one_row(original, args.input))
    python = np.concatenate([np.ravel(output) for output in source.expected.values()])
    names = source.interface.output_names
    names = names if len(names) == len(python) else tuple(f"y{n}" for n in range(len(python)))
    got = read_numbers(_text_of(args.got), names, "--got")
    explanation = explain(source, got)
    if args.json:
        print(to_json(_document(explanation, python, got)))
        return EXIT_CODES[explanation.verdict]
    gaps = np.abs(got.values - python)
    shown = np.sort(np.argsort(gaps)[-_MOST_ROWS:])
    rows = [(names[n], f"{python[n]:.8g}", f"{got.values[n]:.8g}", small(gaps[n])) for n in shown]
    tried = [
        (candidate.summary, small(candidate.difference), "yes" if candidate.fits else "no")
        for candidate in explanation.candidates
    ]
    heading = "output" if len(shown) == len(python) else f"worst {len(shown)} of {len(python):,}"
    print(table([(heading, "Python", "got", "difference"), *rows]), end="\n\n")
    print(table([("simulated", "largest difference", "fits"), *tried]), end="\n\n")
    for line in [*explanation.notes, f"{explanation.verdict}: {_summary(explanation)}"]:
        print(printable(line))
    return EXIT_CODES[explanation.verdict]


def _text_of(argument: str) -> str:
    return decode(Path(argument), max_bytes=1 << 26).text if os.path.isfile(argument) else argument


def _one_row(original: Original, argument: str) -> Tensors:
    """Typed numbers fill the model's inputs in order."""
    network, slots = original.network, original.declared
    if argument.lower().endswith(".npz"):
        given = read_inputs(argument, network).inputs
        return {name: tensor[:1] for name, tensor in named(given).items()}
    sizes = [prod(size or 0 for size in slot.shape[1:]) for slot in slots]
    names = [f"x{n}" for n in range(sum(sizes))] if sizes and all(sizes) else None
    if original.experiment:
        names = list(original.experiment.data.feature_names)
    row = read_numbers(_text_of(argument), names, "--input").values[None]
    if not (np.abs(row) <= np.finfo(np.float32).max).all():
        raise InputError("--input must hold finite numbers that fit in float32")
    parts = np.split(row, np.cumsum(sizes)[:-1], 1) if names else [row]
    try:
        if len(parts) > 1:
            return named(
                network.shaped({slot.name: x for slot, x in zip(slots, parts, strict=True)})
            )
        return named(network.shaped(row))
    except InputError as error:
        raise InputError(f"--input: {error}; an .npz file can give its shape") from None


def _summary(explanation: Explanation) -> str:
    fitting = [candidate.summary for candidate in explanation.candidates if candidate.fits]
    if not fitting:
        return "no known cause explains the outputs"
    if explanation.verdict == "inconclusive":
        return f"the outputs fit {'; or '.join(fitting)}"
    return f"the outputs are explained by {fitting[0]}"


def _document(explanation: Explanation, python: Array, got: Printed) -> dict[str, Any]:
    fitting = dict.fromkeys(
        candidate.cause for candidate in explanation.candidates if candidate.fits
    )
    first, *others = fitting or ["unknown"]
    return {
        "verdict": explanation.verdict,
        "cause": {"id": first, "summary": _summary(explanation), "alternatives": others},
        "python": python,
        "got": got.values,
        "tried": [
            {
                "id": candidate.cause,
                "outputs": candidate.outputs,
                "difference": candidate.difference,
                "fits": candidate.fits,
            }
            for candidate in explanation.candidates
        ],
        "notes": explanation.notes,
    }
