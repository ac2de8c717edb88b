"""`tfmirror init-recorder`: writes the C# recorder into a project."""

import argparse
import codecs
from pathlib import Path

from interop.base.errors import InputError
from interop.runs.csharp_recorder import RECORDER, TFNET, TORCHSHARP
from interop.system.files import check_file, write_file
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
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that differs from this version's"
    )


def run(args: argparse.Namespace) -> int:
    wanted = {RECORDER: True, TFNET: args.tfnet, TORCHSHARP: args.torchsharp}
    sources = {args.folder / part.file: part.source() for part in wanted if wanted[part]}
    stale = [path for path, source in sources.items() if not _holds(path, source)]
    for path in stale:
        check_file(path)
        if path.exists() and not args.overwrite:
            raise InputError(
                f"{path} differs from this version's: it was edited, or is from another version. "
                "Nothing was written; --overwrite replaces it"
            )
    for path, source in sources.items():
        if path in stale:
            write_file(path, source)
        print(printable(f"Wrote {path}" if path in stale else f"{path} is up to date"))
    return 0


def _holds(path: Path, source: bytes) -> bool:
    """Whether the file is `source`, apart from what Git and editors on Windows do to any file."""

    def plain(text: bytes) -> bytes:
        return text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")

    return path.is_file() and plain(path.read_bytes()) == plain(source)
