"""Numbers and JSON for the three export commands."""

import json
from typing import Any

from interop.report.json_document import in_json_types


def small(value: float | None) -> str:
    """A difference or a limit."""
    return "-" if value is None else f"{value:.1e}" if value else "0"


def to_json(document: dict[str, Any]) -> str:
    return json.dumps(in_json_types(document))
