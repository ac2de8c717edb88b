"""A verdict as one HTML page, which needs no script, no network and no other file."""

import platform
from importlib import metadata
from typing import Any

import jinja2

from interop.base.exhibits import BoxPair, Exhibit, ImagePair, SoundPair, TokenPair
from interop.base.verdict import Verdict
from interop.report import faults, plot, quantization, tokens, wording
from interop.report.curves import step_shares, worst_shares
from interop.report.exhibits import boxes, images, sounds
from interop.report.exhibits.pictures import Panel, embedded
from interop.report.paths import without_folders
from interop.text.printable import printable, shortened

PICTURED_LAYERS = 6
"""Wrong layers after these get a row in a table."""
NAMED_SOURCES = 6
TOKEN_COLUMNS = 24


def render(verdict: Verdict) -> str:
    def chart(name: plot.Chart) -> str | None:
        return _embedded(plot.svg(verdict, name)) if name in plot.charts_of(verdict) else None

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("interop.report", ""),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["without_folders"] = without_folders
    return environment.get_template("page.html.jinja").render(
        verdict=verdict,
        wording=wording,
        faults=faults,
        tokens=tokens,
        excerpt=_excerpt,
        alignment_of=_alignment_of,
        panels_of=_panels_of,
        named_sources=NAMED_SOURCES,
        charts=chart("steps"),
        layer_chart=chart("layers"),
        quantization=quantization,
        cost_chart=chart("costs"),
        error_maps=[
            layer.error_map and _embedded(plot.error_svg(verdict, layer.error_map))
            for layer in verdict.wrong_layers[:PICTURED_LAYERS]
        ],
        worst_shares=worst_shares(verdict),
        step_shares=step_shares(verdict),
        versions=_versions(verdict),
    )


def _embedded(svg: bytes) -> str:
    return embedded(svg, "svg+xml")


def _excerpt(source: str, length: int = 200) -> str:
    return tokens.visible(shortened(without_folders(source), length))


def _alignment_of(exhibit: Exhibit | None) -> tokens.Alignment | None:
    return tokens.aligned(exhibit, most=TOKEN_COLUMNS) if isinstance(exhibit, TokenPair) else None


def _panels_of(exhibit: Exhibit | None) -> tuple[str, list[Panel]]:
    """With the class of the style sheet that lays them out."""
    match exhibit:
        case ImagePair():
            return "images", images.panels(exhibit)
        case SoundPair():
            return "sounds", sounds.panels(exhibit)
        case BoxPair():
            return "boxes", boxes.panels(exhibit)
    return "", []


def _visible(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _versions(verdict: Verdict) -> dict[str, str]:
    """What the runs were made with, and then what judged them, where the verdict does not say."""
    versions = dict(verdict.versions)
    named = {name.lower() for name in versions}
    ours = {
        "tfmirror": _installed("tfmirror"),
        "python": platform.python_version(),
        "numpy": _installed("numpy"),
        "system": f"{platform.system()} {platform.machine()}",
    }
    return versions | {name: version for name, version in ours.items() if name not in named}


def _installed(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
