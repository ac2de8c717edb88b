"""Each cause in each of its forms, as a change to a program's settings."""

from typing import Any

from benchmarks.pipeline.images.programs import IMAGENET, LUMA, Program
from benchmarks.pipeline.images.resizers import Filter

Change = dict[str, Any]

FILTERS = (
    Filter("linear", True),
    Filter("linear", False),
    Filter("linear", False, "corner"),
    Filter("linear", False, "aligned"),
    Filter("cubic", True),
    Filter("cubic", False),
    Filter("sharp cubic", True),
    Filter("sharp cubic", False),
    Filter("lanczos3", True),
    Filter("lanczos4", False),
    Filter("nearest", False),
    Filter("nearest", False, "corner"),
)


def forms(right: Program) -> dict[str, dict[str, Change]]:
    """By cause and name. The first of a cause is its commonest."""
    return {
        "pixel-format-differs": _formats(right),
        "orientation-ignored": {"EXIF the other way": {"exif": not right.exif}},
        "crop-differs": _geometries(right),
        "resize-differs": _resizes(right),
        "data-channels-swapped": _swaps(right),
        "data-scaled": _scales(right),
        "data-normalized": _normalizations(right),
        "data-flipped": {
            "bottom row first": {"bottom_up": True},
            "upside down at the end": {"flip": 0},
            "mirrored": {"flip": 1},
        },
        "data-layout-differs": {
            **({} if right.grey else {"the other memory order": {"wrong_order": True}}),
            "height for width": {"transposes": True},
        },
    }


def are_compatible(one: str, other: str) -> bool:
    """A scale for all channels and a scale for each are one scale for each."""
    return {one, other} != {"data-scaled", "data-normalized"}


def _formats(right: Program) -> dict[str, Change]:
    grounds = (alpha for alpha in ("black", "white", "drop") if alpha != right.alpha)
    changes: dict[str, Change] = {f"alpha: {alpha}": {"alpha": alpha} for alpha in grounds}
    changes["16 bits"] = {"deep": "high byte" if right.deep == "clip" else "clip"}
    changes["palette indices"] = {"palette": False}
    changes["stride"] = {"stride": False}
    if right.grey:
        changes["grey by BT.709"] = {"grey": (0.2126, 0.7152, 0.0722)}
        changes["grey by the mean"] = {"grey": (1 / 3, 1 / 3, 1 / 3)}
        changes["grey from red"] = {"grey": (1, 0, 0)}
    return changes


def _geometries(right: Program) -> dict[str, Change]:
    if right.geometry == "short side":
        return {"a longer short side": {"margin": 4}, "a fixed size": {"geometry": "stretch"}}
    others = (one for one in ("stretch", "crop", "letterbox") if one != right.geometry)
    changes: dict[str, Change] = {one: {"geometry": one, "margin": 0} for one in others}
    if right.geometry in ("crop", "letterbox"):
        changes["at the top left"] = {"centred": False}
    if right.geometry == "crop":
        changes["another margin"] = {"margin": right.margin + 6}
    if right.geometry == "letterbox":
        changes["black padding"] = {"fill": 0}
        changes["padding one level off"] = {"fill": right.fill + 1}
    if right.margin > 1:
        changes["one pixel to the right"] = {"nudge": (0, -1)}
        changes["one pixel up"] = {"nudge": (1, 0)}
    return changes


def _resizes(right: Program) -> dict[str, Change]:
    changes: dict[str, Change] = {
        " ".join(map(str, filter)): {"filter": filter, "library": "by hand"}
        for filter in FILTERS
        if filter != right.filter
    }
    if right.filter.kernel not in ("nearest", "area"):
        changes["truncation"] = {"truncates": True}
    return changes


def _swaps(right: Program) -> dict[str, Change]:
    changes: dict[str, Change] = {"BGR": {"bgr": not right.bgr}}
    if right.grey != LUMA:
        changes["BGR after normalizing"] = {"reverses_last": True}
    return changes


def _scales(right: Program) -> dict[str, Change]:
    if right.divisor is None:
        return {"divided by 255": {"divisor": 255, "mean": (0,), "deviation": (1,)}}
    changes: dict[str, Change] = {"not divided": {"divisor": 1}, "by 256": {"divisor": 256}}
    if len(right.mean) == 1:
        changes["another range"] = {"mean": (0.5 - right.mean[0],), "deviation": (0.5,)}
        changes["inverted"] = {"mean": (1,), "deviation": (-1,)}
    return changes


def _normalizations(right: Program) -> dict[str, Change]:
    if right.grey or right.divisor is None:
        return {}
    if len(right.mean) == 1:
        return {"ImageNet's": IMAGENET}
    return {
        "left out": {"mean": (0,), "deviation": (1,)},
        "halves": {"mean": (0.5,), "deviation": (0.5,)},
        "a slip in one mean": {"mean": (0.485, 0.458, 0.406)},
        "a slip in one deviation": {"deviation": (0.229, 0.224, 0.228)},
        "the means reversed": {"mean": right.mean[::-1]},
    }
