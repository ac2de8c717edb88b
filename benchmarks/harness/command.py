"""The options that benchmarks share, and where they put their runs."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


def count(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def _new_folder(text: str) -> Path:
    if Path(text).exists():
        raise ArgumentTypeError(f"{text} already exists")
    return Path(text)


_OPTIONS: dict[str, dict[str, Any]] = {
    "jobs": {"type": count, "default": 2, "help": "processes to use (2); costs are measured alone"},
    "keep": {"type": _new_folder, "metavar": "DIR", "help": "leave the runs in this new folder"},
    "verbose": {"action": "store_true", "help": "list every case, not only the misses"},
}


def parser_of(
    name: str, about: str | None, *shared: str, **only: Collection[str]
) -> ArgumentParser:
    """With the `shared` options, and for each of `only` one that picks some of its choices."""
    parser = ArgumentParser(prog=f"python -m benchmarks.{name}", description=about)
    for option, choices in only.items():
        text = f"only this one, of {', '.join(choices)}; may be repeated"
        parser.add_argument(f"--{option}", action="append", choices=choices, metavar="X", help=text)
    for option in shared:
        parser.add_argument(f"--{option}", **_OPTIONS[option])
    return parser


@contextmanager
def scratch(keep: Path | None = None, name: str = "run") -> Iterator[Path]:
    """An empty folder. It is temporary, unless there is a folder to `keep` it in."""
    with TemporaryDirectory(prefix="tfmirror-") as temporary:
        folder = (keep or Path(temporary)) / re.sub(r"[^\w.-]+", "-", name)
        folder.mkdir(parents=True)
        yield folder
