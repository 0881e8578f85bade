"""What a command prints and how it exits. Results go to stdout; progress and messages go to stderr."""

import json
from collections.abc import Iterable
from enum import IntEnum

import click

from validator.errors import Problem


class Exit(IntEnum):
    OK = 0
    FAULT = 1
    BAD_INPUT = 2
    FAIL = 3
    INCONCLUSIVE = 4
    NOT_VERIFIED = 5


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False, default=str))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        click.echo(f"{problem.severity}: {problem.file}: {problem.reason}\nfix:   {problem.fix}", err=True)
