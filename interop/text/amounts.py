"""Counts and constants, as a sentence gives them."""

import re


def counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def number(value: float) -> str:
    """As people write a constant: 0.001, 1e-7."""
    return re.sub(r"e([-+])0", r"e\1", f"{value:.7g}")
