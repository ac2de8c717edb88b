"""Turns off the search for causes, which takes most of the time that a wrong port's check does.

That search starts only once a stage has failed, so the outcome is the same without it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from interop.causes.layers.search import Explanation
from interop.checks.layers.training import StepLayers
from interop.verdict import Cause

_NOTHING_FOUND = {
    "interop.checks.check.name_cause": Cause("unknown", "no cause was looked for"),
    "interop.checks.check.examine_step": StepLayers(),
    "interop.checks.check.agrees_at": None,
    "interop.checks.layers.walk.explain": Explanation((), ()),
    "interop.checks.layers.findings.lower_precisions": (),
}


@contextmanager
def without_causes() -> Iterator[None]:
    with ExitStack() as patches:
        for search, result in _NOTHING_FOUND.items():
            patches.enter_context(patch(search, return_value=result))
        yield
