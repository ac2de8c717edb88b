"""The constants that every framework's form of a sample needs."""

import numpy as np


def angles_of(rotary, length):
    return np.outer(np.arange(length), rotary.frequencies).astype("f")


def window_of(window, length):
    return np.tri(length, dtype=bool) & ~np.tri(length, k=-window.width, dtype=bool)
