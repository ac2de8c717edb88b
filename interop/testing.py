"""The check as an assertion, for test suites."""

import json
from typing import Any

from interop.checking import FilePath, check
from interop.report import json_document, terminal, wording


def assert_agrees(
    run: FilePath,
    *,
    model: Any = None,
    experiment: FilePath | None = None,
    data: FilePath | tuple[Any, Any] | None = None,
    any_start: bool = False,
) -> None:
    """Raise AssertionError unless the run agrees with its reference, and learnt.

    `model` is a compiled Keras model at its starting weights, or the path of its `.keras` file.
    `data` is an `.npz` file or a pair `(x, y)`. The error's message is the report, and its
    `verdict` attribute is the dict that `tfmirror check --json` prints. Bad input raises
    TfmirrorError.
    """
    __tracebackhide__ = True  # pytest then points at the caller.
    verdict = check(run, model=model, experiment=experiment, data=data, any_start=any_start)
    if verdict.agrees and verdict.learned:
        return
    headline = "the run agrees, but did not learn" if verdict.agrees else None
    lines = [
        headline or wording.verdict_line(verdict),
        *(f"warning: {warning}" for warning in verdict.warnings),
    ]
    report = terminal.details(verdict, losses=False)
    error = AssertionError("\n".join([*map(wording.printable, lines), "", report.rstrip()]))
    vars(error)["verdict"] = json.loads(json_document.render(verdict))
    raise error
