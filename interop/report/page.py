"""A verdict as one HTML page, which needs no script, no network and no other file."""

import base64
import platform
from importlib import metadata, resources
from typing import Any

import jinja2

from interop.base.verdict import Verdict
from interop.report import plot, wording
from interop.report.curves import worst_shares
from interop.report.paths import without_folders
from interop.text.printable import printable

PICTURED_LAYERS = 6
"""Wrong layers after these get a row in a table."""


def render(verdict: Verdict) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["without_folders"] = without_folders
    template = resources.files("interop.report").joinpath("page.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        verdict=verdict,
        wording=wording,
        charts=plot.has_steps(verdict) and _embedded(plot.svg(verdict)),
        layer_chart=plot.has_layers(verdict) and _embedded(plot.svg(verdict, by_layer=True)),
        error_maps=[
            layer.error_map and _embedded(plot.error_svg(verdict, layer.error_map))
            for layer in verdict.wrong_layers[:PICTURED_LAYERS]
        ],
        worst_shares=worst_shares(verdict),
        versions=_versions(verdict),
    )


def _embedded(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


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
