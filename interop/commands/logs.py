"""`tfmirror logs`: a first answer from the console output that two programs already have."""

import argparse
from pathlib import Path

from interop.base.errors import InputError
from interop.commands.reporting import add_report_arguments, report
from interop.logs.compare import compare_logs
from interop.logs.reader import read_log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="the reference's log")
    parser.add_argument("port", type=Path, metavar="PORT", help="the port's log")
    parser.add_argument(
        "--key",
        action="append",
        metavar="NAME",
        help="compare this series, such as val_loss, in place of the training loss; "
        "give it twice if the reference and the port name it differently",
    )
    parser.add_argument(
        "--same-start",
        action="store_true",
        help="both programs had the same starting weights and batches",
    )
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    keys = args.key or [None]
    if len(keys) > 2:
        raise InputError(
            "give --key once for both logs, or twice: the reference's, then the port's"
        )
    reference, port = read_log(args.reference, keys[0]), read_log(args.port, keys[-1])
    return report(compare_logs(reference, port, same_start=args.same_start), args)
