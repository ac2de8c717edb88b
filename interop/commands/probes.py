"""`tfmirror probes`: writes hard inputs, for a port to be run over."""

import argparse
from collections import Counter
from pathlib import Path

from interop.base.errors import InputError
from interop.system.files import check_file, write_file
from interop.text.amounts import counted
from interop.text.printable import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="where to put images/, sounds/ and texts.json"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that differs from this version's"
    )


def run(args: argparse.Namespace) -> int:
    from interop.pipeline.images import probes as images
    from interop.pipeline.sounds import probes as sounds
    from interop.pipeline.texts import probes as texts

    files = images.files() | sounds.files() | texts.files()
    for name, content in files.items():
        path = args.folder / name
        check_file(path)
        if path.exists() and path.read_bytes() != content and not args.overwrite:
            raise InputError(
                f"{path} differs from this version's: it is your own, or from another version. "
                "Nothing was written; --overwrite replaces it"
            )
    for name, content in files.items():
        write_file(args.folder / name, content)
    for part, count in Counter(name.partition("/")[0] for name in files).items():
        amount = f": {counted(count, 'file')}" if count > 1 else ""
        print(printable(f"Wrote {args.folder / part}{amount}"))
    return 0
