"""What `compare`, `check` and `logs` share: the report flags, and the report.

Importing this module is cheap. The plotting and template libraries load when used.
"""

import argparse
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from interop.base.errors import InputError
from interop.base.remarks import Caution
from interop.base.verdict import Verdict
from interop.report import json_document, terminal, wording
from interop.system import files
from interop.text.printable import printable


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of the reports. Their paths are checked as they are parsed."""
    group = parser.add_argument_group("reports")
    group.add_argument("--all-rows", action="store_true", help="show the losses of every step")
    add_json_argument(group)
    group.add_argument(
        "--html", type=_page_path, metavar="FILE", help="write the report as a self-contained page"
    )
    group.add_argument(
        "--plot", type=_plot_path, metavar="FILE.png", help="draw the losses, layers or stages"
    )


def add_json_argument(group: argparse._ActionsContainer) -> None:
    group.add_argument("--json", action="store_true", help="print one JSON object and nothing else")


def report(verdict: Verdict, args: argparse.Namespace, *, warned: Collection[str] = ()) -> int:
    """Write the files that `args` ask for, print the verdict, and return its exit code.

    `warned` holds an engine's warnings, which the user has seen already. Files get them too.
    """
    earlier = (Caution("engine", message=message) for message in warned)
    whole = replace(verdict, remarks=(*earlier, *verdict.remarks))
    try:
        _write_files(whole, args)
    finally:  # A full disk must not cost the user the verdict.
        if not args.json:
            print(terminal.details(verdict, losses=_losses(args)), end="", flush=True)
        warn(wording.warnings(verdict))
        line = printable(wording.verdict_line(verdict))
        print(json_document.render(whole) if args.json else line, flush=True)
    return verdict.exit_code


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        announce(f"warning: {warning}")


def announce(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def _losses(args: argparse.Namespace) -> terminal.Losses:
    if args.all_rows:
        return "all"
    return "few" if sys.stdout.isatty() else "usual"


def _write_files(verdict: Verdict, args: argparse.Namespace) -> None:
    if args.plot is not None:
        from interop.report import plot

        files.write_file(args.plot, plot.png(verdict))
        announce(f"wrote {args.plot}")
    if args.html is not None:
        from interop.report import page

        files.write_file(args.html, page.render(verdict).encode())
        announce(f"wrote {args.html}")


def _plot_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() != ".png":
        raise InputError(f"--plot writes a PNG image, so its name must end in .png, not {text!r}")
    files.check_file(path)
    return path


def _page_path(text: str) -> Path:
    path = Path(text)
    files.check_file(path)
    # `--html port.log` is a slip of the hand, and would destroy an input.
    if path.exists() and path.suffix.lower() not in (".html", ".htm") and not _is_page(path):
        raise InputError(f"--html would replace {path}, which is not a page; choose another name")
    return path


def _is_page(path: Path) -> bool:
    """Whether the file holds HTML, or nothing to lose."""
    doctype = b"<!doctype html"
    with path.open("rb") as file:
        return file.read(len(doctype)).lower() in (doctype, b"")
