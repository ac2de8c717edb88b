"""`tfmirror outputs`: explain the numbers that a model gave on a device."""

import argparse
import re
from typing import Any

import numpy as np

from interop.arrays import Array
from interop.commands.export import add_source_argument
from interop.errors import InputError
from interop.export.device import Explanation, explain
from interop.export.source import open_source
from interop.export.text import small, to_json
from interop.export.typed_numbers import Printed, read_numbers
from interop.report.table import table
from interop.report.wording import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_argument(parser)
    parser.add_argument(
        "--input", required=True, metavar="NUMBERS", help="the row that was fed, such as 0.1,0.2"
    )
    parser.add_argument(
        "--got",
        required=True,
        metavar="NUMBERS",
        help='what came out, such as 0.697416,0.1026 or "q0=0.697416,q1=0.1026"',
    )
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )
    parser.epilog = (
        "Exit codes: 0 precision explains the outputs, 1 a wrong layout or nothing does, "
        "2 bad input, 3 these numbers cannot tell."
    )
    # Before Python 3.14, argparse takes `-0.1,0.2` for a flag.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)


def run(args: argparse.Namespace) -> int:
    source = open_source(args.source)
    network = source.network
    row = read_numbers(args.input, network.input_names, "--input").values
    if not (np.abs(row) <= np.finfo(np.float32).max).all():
        raise InputError("--input must hold finite numbers that fit in float32")
    got = read_numbers(args.got, network.output_names, "--got")
    python = source.python(row.astype(np.float32)[None])[0]
    explanation = explain(network, row, got)
    if args.json:
        print(to_json(_document(explanation, python, got)))
        return explanation.exit_code
    outputs = [
        (name, f"{ours:.8g}", f"{theirs:.8g}", small(abs(theirs - ours)))
        for name, ours, theirs in zip(
            network.output_names, python.tolist(), got.values.tolist(), strict=True
        )
    ]
    tried = [
        (it.summary, small(it.difference(got.values)), "yes" if it in explanation.fitting else "no")
        for it in explanation.candidates
    ]
    print(table([("output", "Python", "got", "difference"), *outputs]), end="\n\n")
    print(table([("simulated", "largest difference", "fits"), *tried]), end="\n\n")
    for line in [*explanation.notes, f"{explanation.verdict}: {_summary(explanation)}"]:
        print(printable(line))
    return explanation.exit_code


def _summary(explanation: Explanation) -> str:
    if not explanation.fitting:
        return "none of these explains the outputs"
    if explanation.verdict == "inconclusive":
        return f"the outputs fit {'; or '.join(it.summary for it in explanation.fitting)}"
    return f"the outputs are explained by {explanation.fitting[0].summary}"


def _document(explanation: Explanation, python: Array, got: Printed) -> dict[str, Any]:
    first, *others = [str(it.cause) for it in explanation.fitting] or ["unknown"]
    return {
        "verdict": explanation.verdict,
        "cause": {"id": first, "summary": _summary(explanation), "alternatives": others},
        "python": python,
        "got": got.values,
        "tried": [
            {
                "id": it.cause,
                "outputs": it.outputs,
                "difference": it.difference(got.values),
                "fits": it in explanation.fitting,
            }
            for it in explanation.candidates
        ],
        "notes": explanation.notes,
    }
