"""`tfmirror onnx`: check and describe anyone's ONNX file, and lift its constants."""

import argparse
from pathlib import Path
from typing import Any

from interop.base.errors import InputError
from interop.commands.reporting import add_json_argument
from interop.export.text import to_json
from interop.onnx_tools.extra import require_extra
from interop.onnx_tools.reading import load_onnx
from interop.report.table import table
from interop.system import files
from interop.text.names import some_of
from interop.text.printable import printable

_EXIT_CODES = {"unchanged": 0, "changed": 1, "not confirmed": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an ONNX file, binary or text")
    parser.add_argument(
        "--lift-constants",
        type=Path,
        metavar="OUT",
        help="write a copy with initializers in place of Constant nodes; as text if OUT is .txtpb",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    add_json_argument(parser)
    parser.epilog = (
        "Exit codes: 0 valid, 1 invalid or changed by lifting, 2 bad input or set-up, "
        "3 lifted, but the outputs could not be compared."
    )


def run(args: argparse.Namespace) -> int:
    require_extra("tfmirror onnx")
    from interop.onnx_tools.report import describe, lift_to

    if (out := args.lift_constants) is not None:
        files.check_file(out)
        if out.exists() and not args.overwrite:
            raise InputError(f"{out} exists; choose another name, or add --overwrite")
    model = load_onnx(args.model)
    report = describe(model)
    code = 0 if report["valid"] else 1
    if out is not None and report["valid"]:
        try:
            report["lift"] = lift_to(model, out)
        except InputError as error:
            raise InputError(f"{args.model}: {printable(str(error))}") from None
        code = _EXIT_CODES[report["lift"]["outputs"]]
    print(to_json(report) if args.json else _text(report, args.model, out))
    return code


def _text(report: dict[str, Any], path: Path, out: Path | None) -> str:
    opsets = ", ".join(f"{domain} {version}" for domain, version in report["opsets"].items())
    facts = [("versions", f"IR {report['ir_version']}; {opsets or 'no opset'}")]
    for key in ("inputs", "outputs"):
        facts += _under(key, [f"{tensor['name']}: {tensor['type']}" for tensor in report[key]])
    facts += [("operators", _operators(report)), ("initializers", _initializers(report))]
    if report["valid"]:
        facts.append(("runtime", report["runtime"]))
        facts += _under(
            "Core ML", [f"an estimate, {coverage['summary']}" for coverage in report["coreml"]]
        )
    parts = [table(facts)]
    for problem in report["problems"]:
        place = f"node {problem['node']} ({problem['operator']})" if problem["node"] else "model"
        rows = [("reason", problem["reason"]), *_under("inputs", problem["inputs"], "")]
        parts.append(f"{printable(place)}\n{table(rows, indent='  ')}")
    if "lift" in report:
        parts.append(_lift_text(report["lift"], out))
    verdict = "valid: {} passes" if report["valid"] else "invalid: {} fails"
    unlifted = ", so nothing was lifted" if out and not report["valid"] else ""
    parts.append(printable(f"{verdict.format(path)} the full check{unlifted}"))
    return "\n\n".join(parts)


def _lift_text(lift: dict[str, Any], out: Path | None) -> str:
    rows = []
    for side in ("before", "after"):
        rows.append((side, "operators", _operators(lift[side])))
        rows.append(("", "initializers", _initializers(lift[side])))
    lines = []
    if kept := lift["after"]["operators"].get("Constant"):
        lines.append(f"{kept} Constant node(s) stay: each is the output of a graph")
    lines.append(f"outputs {lift['outputs']}: {lift['detail']}")
    lines.append(f"wrote {out}" if lift["written"] else f"{out} was not written")
    return "\n".join([table(rows), *map(printable, lines)])


def _under(label: str, lines: list[str], empty: str = "none") -> list[tuple[str, str]]:
    if empty and not lines:
        lines = [empty]
    return [("" if number else label, line) for number, line in enumerate(lines)]


def _operators(contents: dict[str, Any]) -> str:
    return ", ".join(f"{count} {name}" for name, count in contents["operators"].items()) or "none"


def _initializers(contents: dict[str, Any]) -> str:
    tensors = [f"{tensor['name']}: {tensor['type']}" for tensor in contents["initializers"]]
    return f"{len(tensors)} ({some_of(tensors, 4)})" if tensors else "0"
