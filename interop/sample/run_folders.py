"""Where a comparison keeps its two runs: a scratch folder, and at the end `--out`, if given.

The scratch folder lies on the same disk as `--out`, so finished runs enter it by renaming. Until
then nothing there is touched, and a comparison that fails costs no earlier run.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from interop.base.errors import InputError
from interop.base.verdict import Verdict
from interop.experiment.spec import Experiment
from interop.report.curves import write_csv
from interop.runs import layout
from interop.sample.engines.protocol import step_bytes
from interop.system import files
from interop.system.staging import HIDDEN, move_all, staging

REFERENCE = "reference.run"
PORT = "port.run"
LOSSES = "losses.csv"

SPARE_BYTES = 16 << 20
"""Left free, for file headers, the reports and other programs."""
CSV_ROW_BYTES = 56


@dataclass(frozen=True)
class RunFolders:
    out: Path | None = None
    overwrite: bool = False

    def check(self) -> None:
        """Refuse an `out` that cannot be written, or that holds something to be lost."""
        if self.out is None:
            return
        files.check_folder(self.out)
        found = [self.out / name for name in (REFERENCE, PORT, LOSSES)]
        found = [path for path in found if os.path.lexists(path)]
        for path in found:
            if path.is_symlink() or not (path.is_file() if path.name == LOSSES else _is_run(path)):
                raise InputError(
                    f"{path} is in the way, and tfmirror did not write it; choose another --out"
                )
        if found and not self.overwrite:
            raise InputError(
                f"{self.out} already holds {', '.join(path.name for path in found)}; "
                "choose another --out, or add --overwrite"
            )

    def check_space(self, experiment: Experiment, recorded_steps: int) -> None:
        """Refuse runs that cannot fit on the disk, and say how many steps would."""
        free = shutil.disk_usage(self._home()).free
        needed = self.estimate(experiment, recorded_steps)
        if needed + SPARE_BYTES <= free:
            return
        room = free - SPARE_BYTES - self.estimate(experiment, 0)
        fitting = room // (2 * step_bytes(experiment))
        remedy = "free some space, or use --out with a folder on another disk"
        if fitting > 0:
            # Round down to one digit: free space moves, and the advice should still hold.
            unit = 10 ** (len(str(fitting)) - 1)
            remedy = (
                f"check only the first steps with --record-steps {fitting // unit * unit}, {remedy}"
            )
        raise InputError(
            f"recording {recorded_steps:,} steps of both runs needs about "
            f"{_size(needed + SPARE_BYTES)}, and {self._home()} has {_size(free)} free; {remedy}"
        )

    def estimate(self, experiment: Experiment, recorded_steps: int) -> int:
        """The bytes that both runs will take, and the losses if they are kept."""
        data = experiment.data.inputs.nbytes + experiment.data.targets.nbytes
        # One more step's worth holds the starting and the final weights.
        run = data + (recorded_steps + 1) * step_bytes(experiment) + 4 * experiment.iterations
        return 2 * run + (0 if self.out is None else CSV_ROW_BYTES * experiment.iterations)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for REFERENCE and PORT. Those that killed commands left beside it go."""
        home = self._home()
        prefix = "tfmirror-" if self.out is None else HIDDEN
        with staging(home, prefix) as folder, files.writing_in(self.out or home):
            yield folder

    def keep(self, scratch: Path, verdict: Verdict) -> None:
        """Move the runs and their losses into `out`: all three, or none."""
        if self.out is None:
            return
        with (scratch / LOSSES).open("w", encoding="utf-8", newline="") as file:
            write_csv(verdict, file)
        self.check()  # Another command may have written there meanwhile.
        self.out.mkdir(parents=True, exist_ok=True)
        moves = []
        for name in (REFERENCE, PORT, LOSSES):
            old, new = self.out / name, scratch / name
            if old.is_dir():
                # Only a run's own files are ever deleted. A user's go along into the new run.
                others = (path for path in old.iterdir() if not layout.is_run_file(path.name))
                moves += [(other, new / other.name) for other in others]
            if old.exists():
                moves.append((old, scratch / f"replaced-{name}"))
            moves.append((new, old))
        move_all(scratch, moves)

    def _home(self) -> Path:
        if self.out is None:
            return Path(tempfile.gettempdir())
        return files.nearest_existing(self.out)


def _is_run(folder: Path) -> bool:
    """An empty folder counts as one."""
    return layout.holds_run(folder) or (folder.is_dir() and not any(folder.iterdir()))


def _size(count: float) -> str:
    for unit in ("kB", "MB", "GB", "TB"):
        count /= 1000
        if count < 1000 or unit == "TB":
            break
    return f"{count:,.1f} {unit}"
