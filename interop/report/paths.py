"""Keeps this machine's folders out of the reports that people pass on."""

import os
import re
from dataclasses import replace

from interop.base.verdict import Verdict

# The folders of an absolute path: its root, then every name that a separator follows.
_FOLDERS = re.compile(
    r"(?<![\w./\\:-])(?P<root>/[^\s/]+/|[A-Za-z]:[\\/]|\\\\)(?:[^\s/\\]+[\\/]+)*",
)


def without_folders(verdict: Verdict) -> Verdict:
    """`verdict` with each absolute path in its sentences cut down to the file's name."""
    reference, port = map(_cut, verdict.engines)
    return replace(
        verdict,
        summary=_cut(verdict.summary),
        engines=(reference, port),
        not_checked=tuple(map(_cut, verdict.not_checked)),
        warnings=tuple(map(_cut, verdict.warnings)),
        notes=tuple(map(_cut, verdict.notes)),
        versions={name: _cut(version) for name, version in verdict.versions.items()},
    )


def _cut(text: str) -> str:
    def cut(match: re.Match[str]) -> str:
        root = match["root"]
        # A tensor may be named /dense/kernel.
        return match[0] if root.startswith("/") and not os.path.isdir(root) else ""

    # These two may have spaces in them, where the pattern would stop.
    for folder in (os.getcwd(), os.path.expanduser("~")):
        if " " in folder:
            text = text.replace(folder, folder.replace(" ", "_"))
    return _FOLDERS.sub(cut, text)
