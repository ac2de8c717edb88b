"""Examines one seed, and lists its program if a person should look at it."""

from benchmarks.generated.cases import case_of
from benchmarks.generated.examine import Result, examine
from benchmarks.generated.quantized import examine_quantized, form_of, quantized_case
from benchmarks.generated.shrink import shrunk

_USUAL = {"float32": ("equivalent",)}


def examined(seed: int, shrinks: bool) -> tuple[Result, str]:
    """It is listed if it fails an oracle, is refused, or is in float32 and does not pass."""
    case = case_of(seed)
    try:
        result = examine(case)
    except Exception as error:
        error.add_note(f"The generator cannot run {case}")
        raise
    shown, judged = case, result.right
    if result.faulty and result.wrong and result.wrong.outcome in ("equivalent", "traceback"):
        shown, judged = result.faulty, result.wrong
    elif judged.outcome in _USUAL.get(case.setting.precision, ("equivalent", "inconclusive")):
        return result, ""
    if shrinks:
        shown, judged = shrunk(shown, judged)
    return result, f"{result.failure or judged.outcome}, {shown}\n{judged.summary}\n"


def examined_quantized(seed: int) -> tuple[Result | None, str]:
    """It is listed if it fails an oracle, or is refused."""
    case = quantized_case(seed)
    result = examine_quantized(case)
    if result is None or not (result.failure or result.right.outcome == "refused"):
        return result, ""
    shown, judged = case, result.right
    if result.faulty and result.wrong and result.wrong.outcome in ("equivalent", "traceback"):
        shown, judged = result.faulty, result.wrong
    return (
        result,
        f"{result.failure or judged.outcome}, {form_of(seed)}, {shown}\n{judged.summary}\n",
    )
