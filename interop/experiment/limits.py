"""Limits of size, checked before anything of that size is allocated.

The engines index with int32, so no array may come near 2**31 elements, nor 2**31 bytes.
"""

from interop.base.errors import InputError

TOML_BYTES = 4 * 2**20
CSV_BYTES = 2**30
ROWS = 10_000_000
COLUMNS = 100_000
CLASSES = 10_000
ITERATIONS = 10_000_000
LAYERS = 100
UNITS = 100_000
PARAMETERS = 100_000_000
ELEMENTS = 250_000_000
"""Of the data, of its one-hot targets, and of all the layers' outputs for one batch."""


def require(count: int, limit: int, what: str, where: object) -> None:
    if count > limit:
        raise InputError(f"{where}: {count:,} {what} are over the limit of {limit:,}")
