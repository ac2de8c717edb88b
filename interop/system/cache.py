"""Where builds and downloads are kept. Everything in it can be made again."""

import os
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "TFMIRROR_CACHE"


def cache_dir() -> Path:
    """The cache folder, as an absolute path. Whoever writes to it creates it."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    return platformdirs.user_cache_path("tfmirror", appauthor=False)
