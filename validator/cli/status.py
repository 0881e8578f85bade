"""`status` and `event`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from validator.cli import options
from validator.cli.output import Exit, print_json, print_table
from validator.cli.sign import trust_option
from validator.errors import InputError

if TYPE_CHECKING:
    from validator.register.store import Register
    from validator.results.status import Cell, Grid

product_option = click.option("--product", metavar="NAME", help="The product, or else the encoder.")
version_option = click.option("--product-version", "version", metavar="VERSION", help='Its version, or "not stated".')


@click.command()
@options.out
@click.option("--on", metavar="DATE", help="Answer for this day, in OUT/status-DATE.html. [default: today]")
@click.option("--scanner", metavar="NAME", help="Exit 0 if the model is cleared on this scanner, and else 3.")
@product_option
@version_option
@trust_option
@click.option("--pack", type=options.PATH, metavar="DIR", help="Write a folder for an assessor, sealed with --key.")
@options.key
@options.timestamp_url
@options.as_json
def status(
    out: Path,
    on: str | None,
    scanner: str | None,
    product: str | None,
    version: str | None,
    trust: tuple[Path, ...],
    pack: Path | None,
    key: str | None,
    timestamp_url: str | None,
    as_json: bool,
) -> Exit:
    """Say which model is cleared on which scanner, and write OUT/status.html.

    Exits 5 if a record is missing or altered.
    """
    from validator.laboratory import read_laboratory, seal_key, trusted_certificates
    from validator.register.grid import gate, grid_of, narrowed, refuse_respelled_scanners
    from validator.register.status_page import PAGE, status_page
    from validator.runtime.files import written_whole

    for flag, value in {"--scanner": scanner, "--product": product, "--product-version": version}.items():
        if value is not None and not value.strip():
            raise InputError(flag, "It is empty.", "Give a name, or leave the flag out.")
    register, laboratory = _open(out), read_laboratory(out)
    refuse_respelled_scanners(register, ())
    whole = grid_of(register, _day(on) if on is not None else date.today(), trust or trusted_certificates(out))
    page = status_page(register, whole, laboratory.site.name)
    written = out / (PAGE if whole.on == date.today() else f"status-{whole.on}.html")
    with written_whole(written) as scratch:
        scratch.write_bytes(page)
    if pack:
        from validator.register.pack import write_pack
        from validator.signing import load_key

        write_pack(register, whole, page, pack, load_key(seal_key(out, key), timestamp_url))

    scanner = scanner and laboratory.usual_names.get(scanner, scanner)
    grid = narrowed(whole, scanner, product, version)
    asked = gate(grid) if scanner and not grid.problems else None
    if as_json:
        print_json(grid.model_dump(mode="json") | {"page": written, "pack": pack})
    else:
        _print_grid(grid, asked)
        click.echo("\n".join([f"Page: {written}", *([f"Pack: {pack}"] if pack else [])]))
    for problem in grid.problems:
        click.echo(f"error: {problem}", err=True)
    if grid.problems:
        fix = 'Restore it from a backup. For one that cannot be restored, see "validator event lost".'
        click.echo(f"fix:   {fix}", err=True)
        return Exit.NOT_VERIFIED
    is_cleared = asked is not None and asked.status == "cleared"
    return Exit.OK if is_cleared or not scanner else Exit.FAIL


@click.command()
@click.argument("kind", type=click.Choice(["firmware", "service", "withdrawn", "lost", "other"], case_sensitive=False))
@click.option("--scanner", metavar="NAME", help="The scanner that it happened to.")
@click.option("--reason", required=True, metavar="TEXT", help="What happened. Name no patient or slide.")
@click.option("--date", "when", metavar="DATE", help="The day on which it happened, with a time if you like.")
@product_option
@version_option
@click.option("--record", metavar="ID", help="The record that was lost.")
@options.out
@options.key
@options.timestamp_url
@options.as_json
def event(out: Path, key: str | None, timestamp_url: str | None, as_json: bool, **told: Any) -> None:
    """Seal a change of a scanner, a withdrawal, the loss of a record, or a note."""
    from validator.laboratory import seal_key
    from validator.pipeline.events import seal_event, told_event
    from validator.signing import load_key

    register = _open(out)
    happened = told_event(register, **told)
    folder = seal_event(register, load_key(seal_key(out, key), timestamp_url), happened)
    if as_json:
        print_json({"record": folder.name, "folder": folder, "event": happened.model_dump(mode="json")})
    else:
        click.echo(f'Sealed: {folder}\n"validator status" says what follows from it.')


def _open(out: Path) -> "Register":
    """A mistyped folder would otherwise get a register of its own, in which nothing has ever happened."""
    from validator.laboratory import FILE
    from validator.register.store import Register

    if (out / "pack.json").exists():
        raise InputError(out, "It is an assessor's pack, which nothing is added to.", f"Run: validator verify {out}")
    is_empty = out.is_dir() and not any(out.iterdir())
    if not is_empty and not any((out / name).exists() for name in ("register", "private", "reports", "qc", FILE)):
        raise InputError(out, "It is not an output folder.", "Give the --out of the laboratory's studies.")
    return Register.open(out)


def _day(typed: str) -> date:
    try:
        return date.fromisoformat(typed)
    except ValueError:
        from validator.study.dates import read_dates

        return read_dates({typed: "--on"})[typed]


def _print_grid(grid: "Grid", asked: "Cell | None") -> None:
    from validator.register.status_page import by_urgency, rows_of

    if not grid.cells:
        click.echo(f"Nothing is cleared on {grid.on}: no validation matches.")
        return
    scanners = list(dict.fromkeys(cell.scanner for cell in grid.cells))
    rows = [[title, *(cell.word if cell else "-" for cell in cells)] for title, cells in rows_of(grid, scanners)]
    print_table([f"On {grid.on}", *scanners], rows)
    for cell in [asked] if asked else by_urgency(grid):
        click.echo(f"\n{cell.title}: {cell.word.upper()}")
        for line in (cell.reason, *map(str, cell.wrongly_cleared), *cell.next.splitlines()):
            click.echo(f"  {line}")
    click.echo()
