"""Writes the targets to a scratch folder, verifies them there, and publishes them if all hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING

from interop.export import destination, targets
from interop.export.probe import Check, Probe, make_probe
from interop.export.source import Source, open_source
from interop.export.web_runtime import UnavailableError
from interop.files import writing_in
from interop.models.onnx.extra import require_extra
from interop.staging import staging

if TYPE_CHECKING:
    from interop.export.coreml import Coverage


@dataclass(frozen=True, eq=False)
class Export:
    source: Source
    probe: Probe
    checks: list[Check]
    files: dict[str, list[str]]
    """By target. Empty if any check is bad, since nothing is published then."""
    coverage: "list[Coverage]"


def export(path: Path, folder: Path, names: Sequence[str] = targets.NAMES) -> Export:
    if needy := [name for name in names if name not in targets.WITHOUT_EXTRA]:
        require_extra(f"exporting to {', '.join(needy)}", " (--targets mps works without them)")
    destination.check_destination(folder)
    source = open_source(path)
    probe = make_probe(source)
    checks: list[Check] = []
    files: dict[str, list[Path]] = {}
    temporary = Path(gettempdir())
    with staging(temporary, "tfmirror-") as scratch, writing_in(temporary):
        for name in names:
            target, staged = targets.load(name), scratch / name
            staged.mkdir()
            try:
                target.write(probe, staged)
            except UnavailableError as error:
                if len(names) == 1:
                    raise
                checks.append(Check(name, "not written", str(error)))
                continue
            files[name] = sorted(staged.iterdir())
            checks += target.verify(probe, staged)
        coverage = _coverage(probe) if "ort" in names else []
        if any(check.bad for check in checks):
            return Export(source, probe, checks, {}, coverage)
        destination.publish(folder, source.network, files)
    written = {name: [path.name for path in paths] for name, paths in files.items()}
    return Export(source, probe, checks, written, coverage)


def _coverage(probe: Probe) -> "list[Coverage]":
    from interop.export import coreml, graph

    return coreml.estimate(graph.build_model(probe.network))
