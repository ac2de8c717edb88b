"""Scores the verdict on planted faults and on correct ports. Exits with 1 if it falls short.

A part that is named is run whole. `long` needs 15 GB in the temporary folder.
"""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby

from benchmarks.faults import criteria
from benchmarks.faults.cases import ON_KERAS, PARTS, Plan, cases, usual_cases
from benchmarks.faults.examine import examine_all
from benchmarks.harness.command import count, parser_of
from benchmarks.harness.marks import Case
from benchmarks.harness.processes import each
from benchmarks.harness.report import collect, conclude
from benchmarks.ports.faults import IDS

OTHERS = ("zoo", "layers")


def failures() -> Iterator[str]:
    parser = parser_of("faults", __doc__, "jobs", "keep", part=(*PARTS, *OTHERS), fault=IDS)
    add = parser.add_argument
    add("--full", action="store_true", help="every part, whole: hours on two cores")
    add("--case", metavar="NAME", help="only this case, as a miss is named; * is a wildcard")
    add("--seeds", type=count, help="for each fault (5; 1 on Keras models)")
    options = parser.parse_args()
    whole = not (options.fault or options.case)
    parts = options.part or (*PARTS, *(OTHERS if options.full and whole else ()))
    yield from (f"the {name}, above" for name in OTHERS if name in parts and _fails(name, options))
    if set(parts) <= set(OTHERS):
        return
    if whole and not (options.full or options.part):
        print("On Keras models, this is a seeded sample. --full runs all, and the other parts.\n")
        chosen = usual_cases(options.seeds)
    else:
        chosen = [plan for part in PARTS if part in parts for plan in cases(part, options.seeds)]
        chosen = [plan for plan in chosen if not options.fault or plan.id in options.fault]
        chosen = [plan for plan in chosen if fnmatchcase(plan.name, options.case or "*")]
    results = collect(_examined(chosen, options), verbose=len(chosen) == 1)
    criteria.show_tables(results)
    yield from criteria.missed_criteria(results, whole=whole)


def _examined(chosen: list[Plan], options: Namespace) -> Iterator[list[Case]]:
    for on_keras, some in groupby(chosen, lambda plan: plan.part in ON_KERAS):
        # Cases that share a reference go to one process, which then builds it once.
        groups = groupby(some, lambda plan: (plan.part, plan.network, plan.optimizer, plan.seed))
        batches = [list(batch) for _, batch in groups]
        lifetime = 1 if on_keras else None
        yield from each(partial(examine_all, keep=options.keep), batches, options.jobs, lifetime)


def _fails(benchmark: str, options: Namespace) -> bool:
    words = [f"--jobs={options.jobs}", *(f"--fault={id_}" for id_ in options.fault or ())]
    if benchmark == "zoo":
        flags = {"seeds": options.seeds, "keep": options.keep and options.keep / "zoo"}
        words += [f"--{name}={value}" for name, value in flags.items() if value]
    return subprocess.call([sys.executable, "-m", f"benchmarks.{benchmark}", *words]) != 0


if __name__ == "__main__":
    conclude(failures())
