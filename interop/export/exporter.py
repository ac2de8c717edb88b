"""Writes the targets to a scratch folder, verifies them there, and publishes them if all hold."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING

from interop.base.arrays import named
from interop.base.errors import InputError
from interop.data.given import read_inputs
from interop.export import destination, targets
from interop.export.further_rows import further_rows
from interop.export.mps.plan import UnsupportedError
from interop.export.original import open_original
from interop.export.probe import make_probe
from interop.export.source import Source
from interop.export.verify import Check, Verifier
from interop.export.web_runtime import UnavailableError
from interop.onnx_tools.extra import require_extra
from interop.system.files import writing_in
from interop.system.staging import staging

if TYPE_CHECKING:
    from interop.onnx_tools.coreml import Coverage


@dataclass(frozen=True, eq=False)
class Export:
    source: Source
    checks: list[Check]
    files: dict[str, list[str]]
    """By target. Empty if any check is bad, since nothing is published then."""
    coverage: "list[Coverage]"


def open_source(path: str, data: Path | None = None, *, converted: bool = False) -> Source:
    original = open_original(path)
    given = {"": original.experiment.data.inputs} if original.experiment else {}
    if data is not None:
        given = named(read_inputs(data, original.network).inputs)
    try:
        if original.network.name == "ONNX":
            raise InputError("it is exported already; `tfmirror check` compares it with its model")
        batch, taken = make_probe(original, given)
        source = Source(original, batch, given_rows=len(taken))
        if given:
            fixed = original.declared[0].shape[0] if original.declared else None
            source.further = further_rows(given, taken, batch, source.evaluator.work, fixed)
        _ = source.trials  # The browser's thread must not call the model.
        if converted:
            _ = source.onnx
    except InputError as error:
        raise InputError(f"{path} cannot be exported: {error}") from None
    return source


def export(path: str, folder: Path, names: Sequence[str], data: Path | None = None) -> Export:
    if needy := [name for name in names if name not in targets.WITHOUT_EXTRA]:
        require_extra(f"exporting to {', '.join(needy)}", " (--targets mps works without them)")
    destination.check_destination(folder)
    source = open_source(path, data, converted=bool(needy))
    verifier, checks, files = Verifier(source), list[Check](), dict[str, list[Path]]()
    temporary = Path(gettempdir())
    with staging(temporary, "tfmirror-") as scratch, writing_in(temporary):
        for name in names:
            (staged := scratch / name).mkdir()
            try:
                targets.load(name).write(verifier, staged)
                files[name] = sorted(staged.iterdir())
            except (UnavailableError, UnsupportedError) as error:
                if len(names) == 1:
                    raise
                checks.append(Check(name, "not written", str(error)))
        checks += _verify(verifier, scratch, [*files])
        checks.sort(key=lambda check: names.index(check.target))
        if any(check.bad for check in checks):
            files = {}
        elif files:
            destination.publish(folder, source, files)
    written = {name: [path.name for path in paths] for name, paths in files.items()}
    coverage = []
    if "ort" in names:
        from interop.onnx_tools import coreml

        coverage = coreml.estimate(source.onnx)
    return Export(source, checks, written, coverage)


def _verify(verifier: Verifier, scratch: Path, names: list[str]) -> list[Check]:
    """The browser takes seconds, so it runs meanwhile. Its numbers are judged last."""

    def verify(name: str) -> list[Check]:
        return targets.load(name).verify(verifier, scratch / name)

    with ThreadPoolExecutor(1) as pool, verifier.turn:
        in_browser = [pool.submit(verify, name) for name in names if name == "web"]
        checks = [check for name in names if name != "web" for check in verify(name)]
    return checks + [check for future in in_browser for check in future.result()]
