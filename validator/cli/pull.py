"""`pull`."""

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from validator.cli import options
from validator.cli.output import Exit, console_progress, print_json, print_table
from validator.errors import InputError

if TYPE_CHECKING:
    from validator.archive.choose import Item

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
COLUMNS = ("slide_id", "scanner", "date", "outcome", "note")


@click.command()
@click.option("--from", "url", required=True, metavar="URL", help="The root of the archive's DICOMweb service.")
@options.data
@options.out
@click.option("--controls", is_flag=True, help="Fetch the control slides that the data folder has, not the selection.")
@click.option("--control", "control_ids", multiple=True, metavar="ID", help="A further control slide. May be repeated.")
@click.option("--dry-run", is_flag=True, help="List what is found, missing and ambiguous, and write nothing.")
@click.option("--user", metavar="NAME", help="Sign in with a password: VALIDATOR_ARCHIVE_PASSWORD, or --password-file.")
@click.option("--password-file", type=FILE, help="A file that holds the user's password.")
@click.option("--token-file", type=FILE, help="A file that holds a bearer token. Or set VALIDATOR_ARCHIVE_TOKEN.")
@click.option("--ca-file", type=FILE, help="Your site's own certificate authority, as PEM.")
@options.as_json
def pull(
    url: str,
    data: Path,
    out: Path,
    controls: bool,
    control_ids: tuple[str, ...],
    dry_run: bool,
    user: str | None,
    password_file: Path | None,
    token_file: Path | None,
    ca_file: Path | None,
    as_json: bool,
) -> Exit:
    """Fetch the slides of selection.csv, or the control slides, from a DICOMweb archive.

    It only reads from the archive, and resumes where it stopped. It exits 2 if a scan is ambiguous or failed.
    """
    from validator.archive import pull as job
    from validator.archive.client import Access

    password = _secret(password_file, "VALIDATOR_ARCHIVE_PASSWORD")
    if (user and not password) or (password_file and not user):
        raise InputError("--user", "A user and a password go together.", "Give both, or a token.")
    access = Access(url, user, password, _secret(token_file, "VALIDATOR_ARCHIVE_TOKEN"), ca_file)
    wanted = control_ids if controls or control_ids else None
    items = job.pull(access, data, out, wanted, dry_run=dry_run, progress=console_progress())
    rows, counts = [_row(item) for item in items], Counter(item.outcome for item in items)
    if as_json:
        print_json({"counts": counts, "scans": rows})
    else:
        print_table([name.upper() for name in COLUMNS], [[row[name] or "" for name in COLUMNS] for row in rows])
    click.echo(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()) + ".", err=as_json)
    return Exit.BAD_INPUT if not dry_run and (counts["ambiguous"] or counts["failed"]) else Exit.OK


def _secret(file: Path | None, variable: str) -> str | None:
    """Neither is a flag, since a command line is seen by others and is logged."""
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file else os.environ.get(variable, "")
    return text.strip() or None


def _row(item: "Item") -> dict[str, str | None]:
    return {
        "slide_id": item.slide_id,
        "scanner": item.scanner,
        "date": " ".join(str(part) for part in item.moment if part) if item.moment else None,
        "outcome": item.outcome,
        "note": item.note or None,
        "series": item.scan.series if item.scan else None,
        "folder": str(item.folder) if item.folder else None,
    }
