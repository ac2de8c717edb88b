"""Measures speed against plain programs, and growth. Exits with 1 if a row falls short."""

import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness.command import parser_of
from benchmarks.harness.timing import CannotRun, WrongResult
from benchmarks.speed import commands, growth, loops, machine, memory, table
from benchmarks.speed.bench import QUICK, Bench, Sizes
from benchmarks.speed.table import Row
from interop.base.errors import SetupError, TfmirrorError
from interop.sample.engines.dotnet.workspace import scratch_folder

Measure = Callable[[Bench], Iterable[Row]]

TABLES: dict[str, list[tuple[Sequence[Row], Measure]]] = {
    "Against plain programs": [
        ([commands.COMPARE], commands.compare),
        (loops.AGAINST_PYTHON, loops.against_python),
        ([loops.TFNET], loops.tfnet),
        ([loops.RECORDER], loops.recorder),
        ([commands.HELP], commands.show_help),
        ([commands.LOGS], commands.logs),
        ([commands.MAKE], commands.make),
    ],
    "Growth in time": [([row], partial(growth.measure, of)) for of, row in growth.ROWS.items()],
    "Long runs": [
        ([memory.SAMPLE], memory.sample),
        ([memory.WIDE], memory.wide),
        ([memory.CHECK], memory.check),
    ],
}
NAMES = [row.name for groups in TABLES.values() for rows, _ in groups for row in rows]


def measured(rows: Sequence[Row], measure: Measure, bench: Bench) -> list[Row]:
    """A row that cannot be measured says why, and the others go on."""
    names, begun = [row.name for row in rows], time.perf_counter()
    print(f"measuring {', '.join(names)} ...", end=" ", file=sys.stderr, flush=True)
    try:
        return list(measure(bench))
    except CannotRun as error:
        return [replace(row, note=str(error)) for row in rows]
    except (WrongResult, TfmirrorError, BrokenExecutor, OSError) as error:
        # Without an SDK a row cannot run. With one, a set-up error is a build that broke.
        failed = not isinstance(error, SetupError) or machine.sdk_version() is not None
        return [replace(row, note=str(error), failed=failed) for row in rows]
    finally:
        shutil.rmtree(bench.scratch)
        bench.scratch.mkdir()
        print(f"{time.perf_counter() - begun:.0f} s", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    parser = parser_of("speed", __doc__, only=NAMES)
    parser.add_argument(
        "--quick", action="store_true", help="tiny sizes, once: a smoke test, not a measurement"
    )
    args = parser.parse_args(argv)
    sizes, begun = QUICK if args.quick else Sizes(), time.perf_counter()
    if args.quick:
        print("**Not a measurement:** `--quick` only shows that each row runs, at tiny sizes.\n")
    print(machine.describe(), flush=True)
    everything: list[Row] = []
    with scratch_folder() as scratch:
        bench = Bench(sizes, Path(scratch), wanted=args.only or NAMES)
        for title, groups in TABLES.items():
            found: list[Row] = []
            for rows, measure in groups:
                if wanted := [row for row in rows if row.name in bench.wanted]:
                    found += measured(wanted, measure, bench)
            if found:
                print(f"\n### {title}\n\n{table.markdown(found, args.quick)}", flush=True)
            everything += found
    seconds = time.perf_counter() - begun
    print(f"\nRows: {table.summary(everything, args.quick)}. The benchmark took {seconds:.0f} s.")
    return table.exit_code(everything, args.quick)


if __name__ == "__main__":
    # `kill` unwinds as Ctrl-C does: the scratch folder may hold gigabytes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
