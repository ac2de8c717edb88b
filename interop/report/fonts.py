"""Finds fonts for a user's names, which matplotlib's own font may not cover."""

from collections.abc import Iterable

from matplotlib import font_manager

from interop.text.printable import escaped

DEFAULT = "DejaVu Sans"


def cover(texts: Iterable[str]) -> tuple[list[str], dict[int, str]]:
    """The font families to draw `texts` with, and escapes for the characters that none has."""
    families = [DEFAULT]
    missing = _missing(set(map(ord, "".join(texts))), DEFAULT)
    for family in _families():
        if not missing:
            break
        if (left := _missing(missing, family)) != missing:
            families.append(family)
            missing = left
    return families, {code: escaped(chr(code)) for code in missing}


def _families() -> list[str]:
    """Installed upright families, sans-serif first. Last Resort draws only boxes."""
    names = {
        font.name
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400
        if "lastresort" not in font.name.lower().replace(" ", "")
    }
    return sorted(names, key=lambda name: ("Sans" not in name, "Mono" in name, name))


def _missing(codes: set[int], family: str) -> set[int]:
    try:
        font = font_manager.get_font(
            font_manager.findfont(font_manager.FontProperties(family=[family]))
        )
    except (OSError, RuntimeError):  # Removed since matplotlib listed it, or unreadable.
        return codes
    return {code for code in codes if not font.get_char_index(code)}
