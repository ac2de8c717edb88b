"""A line's outline: the line with a 1 in place of each digit.

A long log has few outlines, and how a line is read does not depend on its digits. So the readers
do their slow work once for each outline, and then only cut the numbers out of each line.
"""

OUTLINES_KEPT = 8192
"""The size of each cache that has outlines as its keys."""

_ONES = bytes.maketrans(b"0123456789", b"1" * 10)


def outline_of(text: str) -> str:
    # Bytes translate many times faster than text that is not ASCII.
    return text.encode("utf-8", "surrogatepass").translate(_ONES).decode("utf-8", "surrogatepass")
