"""Scores the verdict on planted faults and on correct ports. Exits with 1 if it falls short."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path

from tqdm import tqdm

from benchmarks.faults import score, tables
from benchmarks.faults.cases import (
    KERAS_SEEDS,
    ON_KERAS,
    PARTS,
    SAMPLED_CORRECT,
    SAMPLED_FAULTS,
    SEEDS,
    Case,
    cases,
    usual_cases,
)
from benchmarks.faults.examine import Result, examine_all
from benchmarks.look_alikes import LOOK_ALIKES
from benchmarks.ports.faults import IDS
from benchmarks.threads import THREAD_LIMITS

LEFT_OUT = (
    f"On Keras models, this was a seeded sample of {SAMPLED_FAULTS} faults and {SAMPLED_CORRECT} "
    "correct ports. --full runs them all, the long runs, the zoo and the layers."
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    add = parser.add_argument
    add("--full", action="store_true", help="every part, whole: hours on two cores")
    add(
        "--part",
        action="append",
        choices=(*PARTS, "zoo", "layers"),
        help="only this part, whole; may be repeated. `long` needs 15 GB in the temporary folder",
    )
    add("--fault", choices=IDS, metavar="ID", help="only the cases of this fault")
    add("--case", metavar="NAME", help="only this case, as --misses names it; * is a wildcard")
    add("--misses", action="store_true", help="list every case that was missed, or not named")
    add("--seeds", type=int, help=f"seeds for each fault ({SEEDS}; {KERAS_SEEDS} on Keras models)")
    add("--keep", type=Path, metavar="DIR", help="leave the runs in this new folder")
    add("--jobs", type=int, default=2, help="processes to use (2)")
    return parser


def _run(chosen: list[Case], jobs: int, keep: Path | None) -> list[Result]:
    work = partial(examine_all, keep=keep)
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    results: list[Result] = []
    with tqdm(total=len(chosen), unit="case", disable=None, leave=False) as bar:
        for on_keras, some in groupby(chosen, lambda it: it.part in ON_KERAS):
            # Cases that share a reference go to one process, which then builds it once.
            groups = groupby(some, lambda it: (it.part, it.network, it.optimizer, it.seed))
            batches = [list(batch) for _, batch in groups]
            # TensorFlow never frees a traced graph, so a process that has made some is not reused.
            reuse = 1 if on_keras else None
            pool = ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=reuse)
            try:
                done = pool.map(work, batches) if jobs > 1 else map(work, batches)
                for batch, found in zip(batches, done, strict=True):
                    results += found
                    bar.update(len(batch))
            finally:
                pool.shutdown(cancel_futures=True)
    return results


def _zoo(args: argparse.Namespace) -> int:
    flags = [f"--jobs={args.jobs}"]
    flags += ["--misses"] if args.misses else []
    flags += [f"--fault={args.fault}"] if args.fault else []
    flags += [f"--seeds={args.seeds}"] if args.seeds else []
    flags += [f"--keep={args.keep / 'zoo'}"] if args.keep else []
    return subprocess.call([sys.executable, "-m", "benchmarks.zoo", *flags])


def _layers(args: argparse.Namespace) -> int:
    flags = [f"--fault={args.fault}"] if args.fault else []
    return subprocess.call([sys.executable, "-m", "benchmarks.layers", *flags])


def _selected(args: argparse.Namespace) -> list[Case]:
    return [
        case
        for part in PARTS
        if part in (args.part or PARTS)
        for case in cases(part, args.seeds)
        if args.fault in (None, case.id) and fnmatchcase(case.name, args.case or "*")
    ]


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.jobs < 1 or (args.seeds is not None and args.seeds < 1):
        parser.error("--jobs and --seeds must be at least 1")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} already exists")
    usual = not (args.full or args.part or args.fault or args.case)
    chosen = usual_cases(args.seeds) if usual else _selected(args)
    others = [
        name
        for name in ("zoo", "layers")
        if not (usual or args.case) and (name in args.part if args.part else not args.fault)
    ]
    if not (chosen or others):
        parser.error("no case fits these options")
    # These go first: `_run` limits threads, and they measure speed.
    failed = [name for name in others if (_zoo if name == "zoo" else _layers)(args)]
    if not chosen:
        return int(bool(failed))
    results = _run(chosen, min(args.jobs, len(chosen)), args.keep)
    print(*tables.tables(results, LOOK_ALIKES), tables.LEGEND, sep="\n\n", end="\n\n")
    if len(chosen) == 1:
        print(*map(tables.describe, results), sep="\n")
    elif args.misses:
        print(*tables.misses(results, LOOK_ALIKES), sep="\n")
    if usual:
        print(LEFT_OUT)
    failures = score.failures(results, LOOK_ALIKES, whole=not (args.fault or args.case))
    failures += [f"the {name}, above" for name in failed]
    print("\n".join(f"FAILED: {it}" for it in failures) or "Every criterion is met.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
