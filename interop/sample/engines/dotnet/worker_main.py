"""What runs in the process that `worker.Worker` starts."""

import os
import pickle
import threading
from typing import IO, NoReturn

from interop.base.errors import EngineError, TfmirrorError


def main() -> NoReturn:
    down, up = _take_pipes()
    engine, job = pickle.load(down)
    threading.Thread(target=_exit_with_parent, args=(down,), daemon=True).start()

    def send(kind: str, content: object = None) -> None:
        up.write(pickle.dumps((kind, content)))
        up.flush()

    try:
        from interop.sample.engines.dotnet.host import DotnetTrainer
        from interop.sample.engines.protocol import drive

        trainer = DotnetTrainer(engine, job.experiment, job.start)
        drive(trainer, job, lambda _, losses: send("losses", losses))
        send("finished")
    except (TfmirrorError, OSError, MemoryError) as error:
        send("failed", error)
    except Exception as error:
        # The parent cannot unpickle a .NET exception, whose text goes on to a stack trace.
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        send("failed", EngineError(f"the {engine.name} engine failed: {summary}"))
    finally:
        # Everything is on disk, and shutting down the CLR and TensorFlow in order takes long.
        os._exit(0)


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes off the standard streams, where C# or TensorFlow might use them."""
    down, up = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return down, up


def _exit_with_parent(down: IO[bytes]) -> NoReturn:
    """The parent sends nothing after the job, so this read returns only when it is gone."""
    down.read(1)
    os._exit(1)
