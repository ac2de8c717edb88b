"""Marks each result, and holds the criteria that the verdict must meet."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from benchmarks.faults.examine import TOLERANCES, Result

MANUAL = Path(__file__).parents[2] / "docs" / "causes.md"
SECTION = "## Causes that can look alike"
NAMED_SHARE = 0.95
MISSES = ("false alarm", "crashed", "not caught", "misplaced", "wrong", "unknown")

Pairs = set[frozenset[str]]


def look_alikes(manual: str) -> Pairs:
    """Each id in the first column of the section's table, with each in the second."""
    section = manual.partition(SECTION + "\n")[2].partition("\n## ")[0]
    pairs: Pairs = set()
    for line in section.splitlines():
        cells = [re.findall(r"`([a-z0-9-]+)`", cell) for cell in line.split("|")]
        if line.startswith("|") and len(cells) > 2:
            pairs.update(map(frozenset, product(cells[1], cells[2])))
    return pairs


def marks(result: Result, pairs: Pairs) -> set[str]:
    """The columns of the tables to which a result adds one."""
    truth, cause, planted = result.truth, result.cause, result.case.id
    found = {"crashed"} if result.outcome == "crashed" else set()
    if truth is None or truth.counts:
        found |= {
            f"allclose {rtol:.0e}"
            for rtol, fails in zip(TOLERANCES, result.allclose_fails, strict=True)
            if fails
        }
    if truth is None:
        agrees = result.outcome in ("identical", "equivalent")
        return found | ({"runs"} if agrees else {"runs", "false alarm"})
    named = cause is not None and (
        cause.id == planted or (planted in cause.alternatives and {planted, cause.id} in pairs)
    )
    # A wrong cause is wrong even in a case too slight to count.
    if cause is not None and not named and cause.id != "unknown":
        found.add("wrong")
    if not truth.counts:
        return found | {"did not count"}
    if result.outcome != "diverged":
        return found | {"counted", "not caught"}
    found |= {"counted", "caught", "located" if result.place in truth.places else "misplaced"}
    return found if "wrong" in found else found | {"named" if named else "unknown"}


def tally(results: Iterable[Result], pairs: Pairs) -> Counter[str]:
    return Counter(mark for result in results for mark in marks(result, pairs))


def failures(results: list[Result], pairs: Pairs, *, whole: bool) -> list[str]:
    """The criteria that `results` miss. `whole` says that no case of their parts was left out.

    Everywhere: no false alarm, no wrong cause, and every fault that counts is caught.
    On experiments also: each at the right place, 95% named, and cases that count for every id.
    """
    total = tally(results, pairs)
    found = [
        f"{mark}: {total[mark]}"
        for mark in ("false alarm", "crashed", "not caught", "wrong")
        if total[mark]
    ]
    planted = [result for result in results if result.case.part == "experiments"]
    if misplaced := tally(planted, pairs)["misplaced"]:
        found.append(f"at the wrong step or stage, on experiments: {misplaced}")
    listed = tally((result for result in planted if result.case.id != "unknown"), pairs)
    if listed["named"] < NAMED_SHARE * listed["counted"]:
        found.append(f"named, on experiments: only {listed['named']} of {listed['counted']}")
    if whole:
        counted = {result.case.id for result in planted if result.truth and result.truth.counts}
        idle = {str(result.case.id) for result in planted} - counted
        found += (f"no case of {id_} counts" for id_ in sorted(idle))
    return found
