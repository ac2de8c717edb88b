"""`tfmirror probes`: writes hard inputs, for a port to be run over."""

import argparse
from collections import Counter
from pathlib import Path

from interop.commands.own_files import add_overwrite_argument, write_all_or_none
from interop.text.amounts import counted
from interop.text.printable import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="where to put images/, sounds/ and texts.json"
    )
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> int:
    from interop.pipeline.images import probes as images
    from interop.pipeline.sounds import probes as sounds
    from interop.pipeline.texts import probes as texts

    files = images.files() | sounds.files() | texts.files()
    stale = {
        path: content
        for name, content in files.items()
        if not ((path := args.folder / name).is_file() and path.read_bytes() == content)
    }
    why = "it is your own, or from another version"
    write_all_or_none(stale, overwrite=args.overwrite, why=why)
    for part, count in Counter(name.partition("/")[0] for name in files).items():
        amount = f": {counted(count, 'file')}" if count > 1 else ""
        print(printable(f"Wrote {args.folder / part}{amount}"))
    return 0
