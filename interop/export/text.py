"""Numbers and JSON for the three export commands."""

import json
from typing import Any


def small(value: float | None) -> str:
    """A difference or a limit."""
    return "-" if value is None else f"{value:.1e}" if value else "0"


def to_json(document: dict[str, Any]) -> str:
    """Strict JSON on one line: arrays become lists, and non-finite numbers their names."""
    loose = json.dumps(document, default=lambda array: array.tolist())
    return json.dumps(json.loads(loose, parse_constant=str))
