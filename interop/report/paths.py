"""Keeps this machine's folders out of the reports that people pass on."""

import os
import re

# The folders of an absolute path: its root, then every name that a separator follows.
_FOLDERS = re.compile(
    r"(?<![\w./\\:-])(?P<root>/[^\s/]+/|[A-Za-z]:[\\/]|\\\\[\w.?-]+\\(?!\\))(?:[^\s/\\]+[\\/]+)*",
)


def without_folders(text: str) -> str:
    """With each absolute path cut down to the file's name."""

    def cut(match: re.Match[str]) -> str:
        root = match["root"]
        # A tensor may be named /dense/kernel.
        return match[0] if root.startswith("/") and not os.path.isdir(root) else ""

    # These two may have spaces in them, where the pattern would stop.
    for folder in (os.getcwd(), os.path.expanduser("~")):
        if " " in folder:
            text = text.replace(folder, folder.replace(" ", "_"))
    return _FOLDERS.sub(cut, text)
