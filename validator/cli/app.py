"""The `validator` command: which commands exist, and how errors become exit codes."""

import errno
import importlib
import signal
import sys
from collections.abc import Sequence
from types import FrameType

import click

from validator.cli import options
from validator.cli.output import Exit
from validator.errors import InputError
from validator.version import __version__

# Each command is the attribute of its own name in a module of this package, imported when it is asked for.
COMMANDS = {
    "run": "run",
    "demo": "run",
    "init": "prepare",
    "check": "prepare",
    "plan": "plan",
    "select": "plan",
    "lock": "run",
    "pull": "pull",
    "extract": "run",
    "verify": "sign",
    "keygen": "sign",
    "approve": "sign",
    "qc": "qc",
    "status": "status",
    "event": "status",
    "selftest": "selftest",
    "compare": "compare",
    "profiles": "listings",
    "encoders": "listings",
}
_FIXES = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some space. The same command resumes where this one stopped."
    ),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Check the permissions, or the mount and --user."),
    **dict.fromkeys(
        (errno.ENOENT, errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN, errno.ETIMEDOUT, errno.ENODEV),
        "Restore the file or its storage. The same command resumes where this one stopped.",
    ),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"validator.cli.{COMMANDS[cmd_name]}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args and options.IN_IMAGE:
            click.echo(f"{options.MOUNTS}\n", err=True)
        starts_with_run_flag = args and args[0].startswith("-") and args[0] not in {"-h", "--help", "--version"}
        return super().parse_args(ctx, ["run", *args] if starts_with_run_flag else args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="validator")
def app() -> None:
    """Tell whether a pathology foundation model behaves the same on each of your slide scanners.

    "validator --profile NAME" is short for "validator run --profile NAME".

    Exit codes: 0 pass or done, 1 product fault, 2 bad input, 3 fail, 4 inconclusive, 5 verification failed.
    """


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code. A command returns its own code, or None for 0."""
    try:
        return int(app.main(list(arguments), prog_name="validator", standalone_mode=False) or Exit.OK)
    except click.ClickException as error:
        error.show()
        return Exit.BAD_INPUT
    except InputError as error:
        click.echo(f"error: {error}", err=True)
        return Exit.BAD_INPUT
    except OSError as error:
        if error.errno not in _FIXES:
            raise
        click.echo(f"error: {error.filename or 'The output folder'}: {error.strerror}.", err=True)
        click.echo(f"fix:   {_FIXES[error.errno]}", err=True)
        return Exit.BAD_INPUT
    except click.Abort:
        click.echo("Interrupted. The same command resumes where this one stopped.", err=True)
        return 128 + signal.SIGINT


def _stop(number: int, frame: FrameType | None) -> None:
    click.echo("Stopped. The same command resumes where this one stopped.", err=True)
    sys.exit(128 + number)


def main() -> None:
    signal.signal(signal.SIGTERM, _stop)
    sys.exit(invoke(sys.argv[1:]))
