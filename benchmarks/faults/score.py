"""Marks each result, and holds the criteria that the verdict must meet."""

from collections import Counter
from collections.abc import Iterable

from benchmarks.faults.examine import TOLERANCES, Result
from benchmarks.look_alikes import Pairs

NAMED_SHARE = 0.95
MISSES = ("false alarm", "crashed", "not caught", "misplaced", "wrong", "unknown")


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
