"""Turns off the search for causes, which takes most of the time that a wrong port's check does.

That search starts only once a stage has failed, so the outcome is the same without it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from interop.base.verdict import Cause
from interop.layers.causes.search import Explanation
from interop.training.wrong_layers import StepLayers

_NOTHING_FOUND = {
    "interop.training.check.name_cause": Cause("unknown", "no cause was looked for"),
    "interop.training.check.examine_step": StepLayers(),
    "interop.training.check.agrees_at": None,
    "interop.layers.explaining.explain": Explanation((), ()),
    "interop.layers.findings.lower_precisions": (),
}


@contextmanager
def without_causes() -> Iterator[None]:
    with ExitStack() as patches:
        for search, result in _NOTHING_FOUND.items():
            patches.enter_context(patch(search, return_value=result))
        yield
