"""The verdict that `interop.check` returns, which can also give its reports."""

from typing import Any

from interop.base.verdict import Verdict
from interop.report import json_document, terminal


class ReportedVerdict(Verdict):
    def to_dict(self) -> dict[str, Any]:
        """The object that `tfmirror check --json` prints."""
        return json_document.document(self)

    def __str__(self) -> str:
        """The report, with its warnings. The last line is the verdict."""
        return terminal.render(self)
