"""`tfmirror export`: write a trained model for other runtimes, and verify each copy."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from interop.base.verdict import EXIT_CODES, Outcome
from interop.commands.reporting import add_json_argument
from interop.export import targets
from interop.export.destination import RECORD
from interop.export.exporter import Export, export
from interop.export.text import small, to_json
from interop.report.json_document import document
from interop.report.table import table
from interop.text.amounts import counted
from interop.text.names import some_of
from interop.text.printable import printable

_RESULTS = {"simulated": "agrees (simulation)", "differs": "DIFFERS", "failed": "FAILED"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_argument(parser)
    parser.add_argument(
        "--to", type=Path, required=True, metavar="DIR", help="the folder to write the files in"
    )
    parser.add_argument(
        "--targets",
        type=_targets,
        nargs="+",
        action="extend",
        metavar="NAMES",
        help=f"some of {','.join(targets.NAMES)} (default: all)",
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FILE",
        help="an .npz file of inputs to verify on; a PyTorch model needs one",
    )
    add_json_argument(parser)
    parser.epilog = (
        "Exit codes: 0 no target differs, 1 one does, 2 bad input or set-up, "
        "3 written, but the inputs showed too little or the model branches on their values."
    )


def add_source_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a .keras or .h5 file, a SavedModel, hf:NAME_OR_FOLDER, FILE.py:FUNCTION, or a run "
        "that `compare --out` saved",
    )


def run(args: argparse.Namespace) -> int:
    chosen = {name for names in args.targets or [targets.NAMES] for name in names}
    names = [name for name in targets.NAMES if name in chosen]
    result = export(args.source, args.to, names, args.data)
    print(to_json(_document(result)) if args.json else _text(result, args.to))
    return EXIT_CODES[_verdict(result)]


def _targets(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    for name in names or [""]:
        if name not in targets.NAMES:
            known = ", ".join(targets.NAMES)
            raise argparse.ArgumentTypeError(f"{name!r} is not a target; choose from {known}")
    return names


def _verdict(result: Export) -> Outcome:
    if any(check.bad for check in result.checks):
        return "diverged"
    doubtful = any(check.result == "inconclusive" for check in result.checks)
    return "inconclusive" if doubtful else "equivalent"


def _document(result: Export) -> dict[str, Any]:
    source = result.source
    return {
        "verdict": _verdict(result),
        "checks": [
            {**vars(check), "verdict": check.verdict and document(check.verdict)}
            for check in result.checks
        ],
        "files": result.files,
        "rows": {
            "training": source.given_rows + source.further.count,
            "seeded": source.rows - source.given_rows,
        },
        "rows_left_out": source.further.left_out,
        **source.interface.to_dict(),
        "coreml": [asdict(coverage) for coverage in result.coverage],
    }


def _text(result: Export, folder: Path) -> str:
    source, interface = result.source, result.source.interface
    given = f"{source.given_rows:,} training rows and " if source.given_rows else ""
    rows = f"{given}{source.rows - source.given_rows} seeded rows"
    facts = [
        ("model", interface.outline),
        ("takes", some_of(interface.input_names)),
        ("", interface.takes + (f" (both are in {RECORD})" if interface.mean else "")),
        ("gives", some_of(interface.output_names)),
        ("", interface.gives),
        ("Python", f"{source.original.network.name} in float64, layer by layer, on {rows}"),
    ]
    if count := source.further.count:
        facts.append(("", f"and in its outputs, on {counted(count, 'more training row')}"))
    if left_out := source.further.left_out:
        facts.append(("", f"not on {counted(left_out, 'row')} beyond the budget"))
    for number, coverage in enumerate(result.coverage):
        facts.append(("" if number else "Core ML", f"an estimate, {coverage}"))
    files = f"Nothing was written to {printable(str(folder))}, because no target could be."
    if result.files:
        written = [(name, some_of(names, 5)) for name, names in result.files.items()]
        files = f"Wrote to {printable(str(folder))}:\n{table(written, indent='  ')}"
    elif _verdict(result) == "diverged":
        files = f"Nothing was written to {printable(str(folder))}, because a target does not hold."
    details = {(check.target, check.detail): None for check in result.checks}
    lines = [("target", "largest difference", "limit", "result")]
    for check in result.checks:
        label = check.target + (", float16" if check.weights == "float16" else "")
        outcome = _RESULTS.get(check.result, check.result)
        lines.append((label, small(check.difference), small(check.limit), outcome))
    checks = f"Checks:\n{table(details, indent='  ')}"
    return "\n\n".join([table(facts), files, checks, table(lines)])
