"""`tfmirror init-recorder`: writes the C# recorder into a project."""

import argparse
import codecs
from pathlib import Path

from interop.engines.dotnet.sources import csharp_dir
from interop.errors import InputError
from interop.files import check_file, write_file
from interop.report.wording import printable

RECORDER = "Recorder.cs"
TFNET = "Recorder.TensorFlowNet.cs"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="the C# project's folder")
    parser.add_argument(
        "--tfnet",
        action="store_true",
        help=f"also write {TFNET}, for TensorFlow.NET's sess.run and model.fit",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that differs from this version's"
    )


def run(args: argparse.Namespace) -> int:
    names = [RECORDER, TFNET] if args.tfnet else [RECORDER]
    sources = {args.folder / n: (csharp_dir() / "Recorder" / n).read_bytes() for n in names}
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
