"""Reads the command line."""

from __future__ import annotations

import argparse
import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from .info import print_info
from .trace import commands
from .trace.text import printable
from .verify import command as verify

if TYPE_CHECKING:
    from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return commands.reporting_errors(**arguments)
    except BrokenPipeError:  # The reader has gone, as it does with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Print the error without the usage, which would hide it, unless no command was given."""
        if self._subparsers is not None and "required" in message:
            super().error(message)
        self.exit(2, printable(f"{self.prog}: {message}; see {self.prog} --help") + "\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="depengine")
    top = parser.add_subparsers(required=True)
    info = top.add_parser("info", help="show the version, the build and what this machine offers")
    info.set_defaults(command=print_info)
    verify.add_options(
        top.add_parser("verify", help="find races: run a script several times, in other orders")
    )
    trace = top.add_parser("trace", help="find out why a program is not faster")
    actions = trace.add_subparsers(required=True)

    run = actions.add_parser("run", help="record a script, and print the summary")
    run.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("trace.json"),
        metavar="FILE",
        help="by default trace.json",
    )
    run.add_argument("script", type=Path)
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    run.set_defaults(command=commands.run)

    summary = actions.add_parser("summary", help="print the time per op name, and the findings")
    summary.add_argument("file", type=Path)
    summary.add_argument(
        "--sort", choices=["total", "count", "mean", "min", "max"], default="total"
    )
    summary.add_argument("--json", action="store_true", dest="as_json", help="print JSON instead")
    summary.set_defaults(command=commands.summary)

    report = actions.add_parser("report", help="write a page with a timeline")
    report.add_argument("file", type=Path)
    report.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.html")
    report.set_defaults(command=commands.report)
    return parser
