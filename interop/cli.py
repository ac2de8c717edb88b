"""The `tfmirror` command: picks a subcommand, and turns errors into messages and exit codes."""

import argparse
import logging
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from typing import NoReturn

from interop.base.errors import TfmirrorError
from interop.system.streams import Stream
from interop.text.printable import printable, printable_lines

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

# Each has a module in `interop.commands` with `add_arguments(parser)` and `run(args) -> int`.
# Only the chosen one is imported.
COMMANDS = {
    "compare": "train an experiment in Python and in C#, and compare them step by step",
    "train-py": "train an experiment in Python and print its losses",
    "train-cs": "train an experiment in C# and print its losses",
    "check": "judge a recorded run or an ONNX file against its original model",
    "logs": "compare the losses in two console logs",
    "init-recorder": "write the C# recorder into a project",
    "probes": "write hard images, texts and sounds to run a port over",
    "weights": "save a model's starting weights for a port to load",
    "export": "export a trained model, and verify each target",
    "onnx": "check and describe an ONNX file",
    "outputs": "explain the outputs that a model gave on a device",
    "doctor": "show the SDK, native library and engines that were found",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    out = Stream(sys.stdout, "standard output", stops=True)
    # A warning that cannot be written must not cost the user the result.
    err = Stream(sys.stderr, "standard error", stops=False)
    _log_to(err)
    with redirect_stdout(out), redirect_stderr(err):
        code = _run(list(sys.argv[1:] if argv is None else argv), out)
        err.flush()
    if error := out.error or err.error:
        return PIPE_CLOSED if isinstance(error, BrokenPipeError) else BAD_INPUT
    return code


def _run(arguments: list[str], out: Stream) -> int:
    try:
        try:
            args = _parser(arguments[0] if arguments else "").parse_args(arguments)
            with _cleaning_up_when_terminated():
                return int(args.run(args))
        finally:
            out.flush()
            if out.error:
                raise out.error
    except KeyboardInterrupt:
        print("\ntfmirror: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except TfmirrorError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError:
        message = "out of memory; use a smaller batch or model"
    except Exception:
        # Python itself would exit with 1, which here says that the runs diverged.
        print(printable_lines(traceback.format_exc()), end="", file=sys.stderr)
        message = "this is a bug in tfmirror; please report it with the lines above"
    print(printable_lines(f"tfmirror: error: {message}"), file=sys.stderr)
    return BAD_INPUT


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _log_to(stream: Stream) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Formatter())
    log = logging.getLogger("interop")
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tfmirror",
        description="Check a port of a neural network against its original, layer by layer.",
        epilog="Exit codes: 0 the runs agree, 1 diverged, 2 bad input or set-up, 3 inconclusive.",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        # Without abbreviations, a new flag cannot break a script that shortened an old one.
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        if name == chosen:
            module = import_module(f"interop.commands.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


@contextmanager
def _cleaning_up_when_terminated() -> Iterator[None]:
    """Make `kill` and a closed terminal unwind as Ctrl-C does: runs on disk may be gigabytes."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [sig for sig in numbers if on_main_thread and signal.getsignal(sig) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
