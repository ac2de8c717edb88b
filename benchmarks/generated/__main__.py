"""`python -m benchmarks.generated`: puts generated programs to both oracles, and counts."""

import argparse
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product

from benchmarks.generated.cases import PRECISIONS, SETTINGS, setting_of
from benchmarks.generated.examine import FAILURES, Result
from benchmarks.generated.listing import examined, examined_quantized
from benchmarks.harness.processes import each

MOST_INCONCLUSIVE = 0.01
"""Of the right programs in float32."""
_SEEDS_FOR_A_PROCESS = 250
_COLUMNS = (
    "programs",
    "equivalent",
    "inconclusive",
    "range at fault",
    "refused",
    "visible faults",
    *FAILURES,
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.generated", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=500, help="how many seeds, from the first")
    parser.add_argument("--seed", type=int, action="append", help="only this one; may be repeated")
    parser.add_argument(
        "--only", action="append", default=[], help="a framework, mode or precision to keep"
    )
    parser.add_argument("--shrink", action="store_true", help="shrink each program that is listed")
    parser.add_argument(
        "--quantized", action="store_true", help="check each program as a quantized ONNX file"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    args = parser.parse_args()

    seeds = args.seed or range(args.first, args.first + args.count)
    seeds = [seed for seed in seeds if set(args.only) <= set(vars(setting_of(seed)).values())]
    examine: Callable[[int], tuple[Result | None, str]] = partial(examined, shrinks=args.shrink)
    if args.quantized:
        examine = examined_quantized
    results: list[Result] = []
    for result, listing in each(examine, seeds, args.jobs, lifetime=_SEEDS_FOR_A_PROCESS):
        results += [result] if result else []
        if listing:
            print(listing, flush=True)
    print(table(results))
    in_float32 = (result.right for result in results if result.setting.precision == "float32")
    for doubt, count in Counter(right.doubt for right in in_float32 if right.doubt).most_common():
        print(f"inconclusive in float32, {doubt}: {count}")
    return int(not meets_the_goal(results))


def meets_the_goal(results: list[Result]) -> bool:
    in_float32 = [result for result in results if result.setting.precision == "float32"]
    unproven = sum(result.right.outcome != "equivalent" for result in in_float32)
    has_failure = any(result.failure for result in results)
    return not has_failure and unproven <= MOST_INCONCLUSIVE * len(in_float32)


def table(results: list[Result]) -> str:
    rows = defaultdict[tuple[str, str], Counter[str | None]](Counter)
    for result in results:
        setting = result.setting
        marks = ["programs", result.right.outcome, "visible faults" if result.wrong else None]
        for name in (f"{setting.framework} {setting.mode}", "all"):
            for precision in (setting.precision, "all"):
                rows[name, precision].update({*marks, result.failure})
    lines = [
        f"| reference | precision | {' | '.join(_COLUMNS)} |",
        "|---|---|" + "--:|" * len(_COLUMNS),
    ]
    names = [*map(" ".join, SETTINGS), "all"]
    for key in [*product(names, (*PRECISIONS, "quantized")), ("all", "all")]:
        if key in rows:
            cells = [*key, *(f"{rows[key][column]:,}" for column in _COLUMNS)]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
