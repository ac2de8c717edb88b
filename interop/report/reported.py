"""The verdict that `interop.check` returns, which can also put itself in words."""

from typing import Any

from interop.base.verdict import Verdict
from interop.report import json_document, terminal, wording


class ReportedVerdict(Verdict):
    summary = property(wording.summary)
    not_checked = property(wording.not_checked)
    warnings = property(wording.warnings)
    notes = property(wording.notes)

    def to_dict(self) -> dict[str, Any]:
        """The object that `tfmirror check --json` prints."""
        return json_document.document(self)

    def __str__(self) -> str:
        """The report, with its warnings. The last line is the verdict."""
        return terminal.render(self)


def reported(verdict: Verdict) -> ReportedVerdict:
    return ReportedVerdict(**vars(verdict))
