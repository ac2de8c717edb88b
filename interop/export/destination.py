"""The folder that an export goes to. It changes all at once, and only in files of its own."""

import json
import logging
import os
import re
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from interop.base.errors import InputError
from interop.export.source import Source
from interop.system.files import check_folder, writing_in
from interop.system.staging import move_all, staging

log = logging.getLogger(__name__)

RECORD = "export.json"
FORMAT = "tfmirror-export"
VERSION = 1
_OUR_NAMES = re.compile(
    r"model\.(onnx|txtpb|ort|js)|required_operators\.config|mps_manifest\.json|index\.html"
    r"|(weights|bias)_[0-9]+\.dat"
)


def check_destination(folder: Path) -> None:
    """Refuse, before any work, a folder that no export could go to."""
    check_folder(folder)
    _read_record(folder)


def publish(folder: Path, source: Source, files: dict[str, list[Path]]) -> None:
    """Put each target's `files` in `folder`, in place of the earlier export's.

    The earlier export's other targets stay if they hold this same model, and go if they do not:
    a folder never mixes two models.
    """
    earlier = _read_record(folder)
    ours = {name for names in earlier.get("files", {}).values() for name in names}
    fingerprint = source.fingerprint()
    listed = dict(earlier["files"]) if earlier.get("fingerprint") == fingerprint else {}
    listed |= {target: [path.name for path in paths] for target, paths in files.items()}
    new = [path for paths in files.values() for path in paths]
    for path in (folder / file.name for file in new):
        if os.path.lexists(path) and (path.name not in ours or path.is_dir()):
            raise _in_the_way(path)
    stale = ours - {name for names in listed.values() for name in names}
    stale = {name for name in stale if (folder / name).is_file()}
    record = {
        "format": FORMAT,
        "version": VERSION,
        **source.interface.to_dict(),
        "fingerprint": fingerprint,
        "files": listed,
    }
    _swap(folder, new, stale, json.dumps(record, indent=2) + "\n")
    if stale:
        log.info("removed files of the earlier, different model: %s", ", ".join(sorted(stale)))


def _swap(folder: Path, new: list[Path], stale: set[str], record: str) -> None:
    """Copy first, where the disk may fill up. Then only rename, and undo that on any error."""
    with ExitStack() as undo:
        for parent in reversed((folder, *folder.parents)):
            if not parent.is_dir():
                parent.mkdir()
                undo.callback(_remove_if_empty, parent)
        with staging(folder) as arriving, writing_in(folder):
            for path in new:
                shutil.copyfile(path, arriving / path.name)
            (arriving / RECORD).write_bytes(record.encode())
            moves = []
            for name in (*stale, *(path.name for path in new), RECORD):
                if os.path.lexists(folder / name):
                    moves.append((folder / name, arriving / f"replaced-{name}"))
                if name not in stale:
                    moves.append((arriving / name, folder / name))
            move_all(arriving, moves)
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not os.path.lexists(path):
        return {}
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError, IsADirectoryError, FileNotFoundError):
        raise _in_the_way(path) from None
    match record:
        case {"format": str(kind), "version": int(version), "files": dict(files)} if kind == FORMAT:
            if version > VERSION:
                raise InputError(f"{path} was written by a newer tfmirror; choose another folder")
            if all(
                isinstance(names, list) and all(map(_is_our_name, names))
                for names in files.values()
            ):
                return record
    raise _in_the_way(path)


def _is_our_name(name: Any) -> bool:
    return isinstance(name, str) and _OUR_NAMES.fullmatch(name) is not None


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} is not from an earlier export, and would be replaced; "
        "move it, or choose another folder"
    )
