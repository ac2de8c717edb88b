"""The check as an assertion, for test suites."""

from typing import Any

from interop.api.check import FilePath, check
from interop.report import terminal, wording
from interop.text.printable import printable


def assert_agrees(run: FilePath, *arguments: Any, **options: Any) -> None:
    """Raise AssertionError unless the run agrees with its reference, and any training learnt.

    Args:
        run: The folder that a recorder wrote.
        *arguments, **options: `model`, `loss`, `optimizer`, `data` and the rest, as for `check`.

    Raises:
        AssertionError: Its message is the report, and its `verdict` attribute is the dict that
            `tfmirror check --json` prints.
        TfmirrorError: A file or argument is wrong, or the model cannot be followed.

    Example:
        >>> interop.assert_agrees("port.run", model="model.keras", data="data.npz")
    """
    __tracebackhide__ = True  # pytest then points at the caller.
    verdict = check(run, *arguments, **options)
    if verdict.agrees and verdict.learned is not False:
        return
    headline = (
        "the run agrees, but did not learn" if verdict.agrees else wording.verdict_line(verdict)
    )
    report = terminal.details(verdict, losses="none").rstrip()
    error = AssertionError(
        "\n".join([printable(headline), *terminal.warnings(verdict), "", report])
    )
    vars(error)["verdict"] = verdict.to_dict()
    raise error
