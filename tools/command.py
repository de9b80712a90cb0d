"""Reads the command line."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from .info import print_info

if TYPE_CHECKING:
    from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="depengine")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the version, the build and what this machine offers")
    parser.parse_args(argv)
    print_info()
    return 0
