"""`tfmirror export`: write a trained model for other runtimes, and verify each copy."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from interop.export import targets
from interop.export.destination import RECORD
from interop.export.exporter import Export, export
from interop.export.probe import SEEDED_ROWS, Check
from interop.export.text import small, to_json
from interop.report.table import table
from interop.report.wording import printable
from interop.text.names import some_of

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
        "--json", action="store_true", help="print one JSON object and nothing else"
    )
    parser.epilog = "Exit codes: 0 no target differs, 1 one does, 2 bad input or set-up."


def add_source_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a run that `compare --out` saved, or a .keras file of dense layers",
    )


def run(args: argparse.Namespace) -> int:
    chosen = {name for names in args.targets or [targets.NAMES] for name in names}
    result = export(args.source, args.to, [name for name in targets.NAMES if name in chosen])
    print(to_json(_document(result)) if args.json else _text(result, args.to))
    return int(any(check.bad for check in result.checks))


def _targets(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    for name in names or [""]:
        if name not in targets.NAMES:
            known = ", ".join(targets.NAMES)
            raise argparse.ArgumentTypeError(f"{name!r} is not a target; choose from {known}")
    return names


def _document(result: Export) -> dict[str, Any]:
    return {
        "verdict": "diverged" if any(check.bad for check in result.checks) else "equivalent",
        "checks": [asdict(check) for check in result.checks],
        "files": result.files,
        "rows": {"training": result.probe.training_rows, "seeded": SEEDED_ROWS},
        **result.source.network.interface(),
        "coreml": [asdict(coverage) for coverage in result.coverage],
    }


def _text(result: Export, folder: Path) -> str:
    network = result.source.network
    takes = network.takes + (f" (both are in {RECORD})" if network.mean else "")
    facts = [
        ("model", network.outline),
        ("takes", some_of(network.input_names)),
        ("", takes),
        ("gives", some_of(network.output_names)),
        ("", network.gives),
        ("Python", f"{result.source.python_name}, on {_rows(result)}"),
    ]
    for number, coverage in enumerate(result.coverage):
        facts.append(("" if number else "Core ML", f"an estimate, {coverage}"))
    if result.files:
        written = [(name, some_of(names, 5)) for name, names in result.files.items()]
        files = f"Wrote to {printable(str(folder))}:\n{table(written, indent='  ')}"
    else:
        files = f"Nothing was written to {printable(str(folder))}, because a target does not hold."
    details = {(check.target, check.detail): None for check in result.checks}
    rows = [
        (_label(it), small(it.difference), small(it.limit), _RESULTS.get(it.result, it.result))
        for it in result.checks
    ]
    heading = ("target", "largest difference", "limit", "result")
    checks = f"Checks:\n{table(details, indent='  ')}"
    return "\n\n".join([table(facts), files, checks, table([heading, *rows])])


def _rows(result: Export) -> str:
    seeded, training = f"{SEEDED_ROWS} seeded rows", result.source.training_inputs
    if training is None:
        return seeded
    used = result.probe.training_rows
    part = f"{used:,} of the " if used < len(training) else "the "
    return f"{part}{len(training):,} training rows and {seeded}"


def _label(check: Check) -> str:
    return check.target + (", float16 weights" if check.weights == "float16" else "")
