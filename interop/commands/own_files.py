"""What `init-recorder` and `probes` share: they write this version's files, and spare others."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from interop.base.errors import InputError
from interop.system.files import check_file, write_file


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that differs from this version's"
    )


def write_all_or_none(stale: Mapping[Path, bytes], *, overwrite: bool, why: str) -> None:
    """Each file is missing or differs. `why` says how one may have come to differ."""
    for path in stale:
        check_file(path)
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} differs from this version's: {why}. "
                "Nothing was written; --overwrite replaces it"
            )
    for path, content in stale.items():
        write_file(path, content)
