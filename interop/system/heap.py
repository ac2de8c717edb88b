"""Spares a check the page faults of its large temporary arrays."""

import numpy as np

_LARGEST_BLOCK = 31 << 20
"""Freeing one of over 32 MiB changes nothing."""


def reuse_freed_memory() -> None:
    """glibc hands freed arrays back to the system, until it has seen a larger block freed.

    From then on it keeps up to twice that much: see M_MMAP_THRESHOLD in mallopt(3). This block is
    never touched, so it takes no memory.
    """
    np.empty(_LARGEST_BLOCK, np.uint8)
