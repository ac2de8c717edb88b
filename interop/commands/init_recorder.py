"""`tfmirror init-recorder`: writes the C# recorder into a project."""

import argparse
import codecs
from pathlib import Path

from interop.commands.own_files import add_overwrite_argument, write_all_or_none
from interop.runs.csharp_recorder import RECORDER, TFNET, TORCHSHARP
from interop.text.printable import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="the C# project's folder")
    parser.add_argument(
        "--tfnet",
        action="store_true",
        help=f"also write {TFNET.file}, for TensorFlow.NET's sessions and Keras models",
    )
    parser.add_argument(
        "--torchsharp",
        action="store_true",
        help=f"also write {TORCHSHARP.file}, for TorchSharp's modules",
    )
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> int:
    wanted = {RECORDER: True, TFNET: args.tfnet, TORCHSHARP: args.torchsharp}
    sources = {args.folder / part.file: part.source() for part in wanted if wanted[part]}
    stale = {path: source for path, source in sources.items() if not _holds(path, source)}
    why = "it was edited, or is from another version"
    write_all_or_none(stale, overwrite=args.overwrite, why=why)
    for path in sources:
        print(printable(f"Wrote {path}" if path in stale else f"{path} is up to date"))
    return 0


def _holds(path: Path, source: bytes) -> bool:
    """Whether the file is `source`, apart from what Git and editors on Windows do to any file."""

    def plain(text: bytes) -> bytes:
        return text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")

    return path.is_file() and plain(path.read_bytes()) == plain(source)
