"""`profiles` and `encoders`: what is built in."""

from pathlib import Path
from typing import Any

import click

from validator.cli import options
from validator.cli.output import Exit, print_json, print_table
from validator.encoders import Entry, built_in_entries, download_weights, find_encoder, find_entry, local_weights
from validator.encoders.entry import POOLINGS
from validator.encoders.weights import file_kind
from validator.errors import InputError
from validator.profile import built_in_names, load_profile, profile_yaml


@click.command()
@click.argument("name", required=False)
@options.as_json
def profiles(name: str | None, as_json: bool) -> None:
    """List the built-in profiles, or show one (by name or file) with all that it inherits."""
    if name:
        loaded = load_profile(name)
        if as_json:
            print_json(loaded.model_dump(mode="json"))
            return
        click.echo(profile_yaml(loaded.profile), nl=False)
        for change in loaded.departures:
            kind = "Relaxes" if change.relaxation else "Differs from"
            click.echo(f"# {kind} {loaded.base}: {change.key} is {change.now}, not {change.was}.")
        return
    found = [load_profile(known).profile for known in built_in_names()]
    if as_json:
        print_json({"profiles": [profile.model_dump(mode="json") for profile in found]})
    else:
        print_table(["NAME", "DESCRIPTION"], [[profile.name, profile.description] for profile in found])


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.weights
@click.option("--download", type=options.PATH, metavar="DIR", help="Put the named encoders' weights in this folder.")
@options.as_json
def encoders(names: tuple[str, ...], weights: Path | None, download: Path | None, as_json: bool) -> Exit:
    """List the encoders, show some in full, or download their weights.

    NAME is a listed name, timm:MODEL or a YAML file. A folder that --download filled can be carried to a host with no
    network and given there as --weights.
    """
    if download and not names:
        raise InputError(
            "--download", "No encoder is named.", "Name some: validator encoders uni phikon --download DIR"
        )
    if weights and not weights.exists():
        raise InputError(weights, "There is no such file or folder.", "Correct --weights.")
    entries = [find_entry(name) for name in names] or built_in_entries()
    if download:
        rows = [_downloaded(name, entry, download) for name, entry in zip(names, entries, strict=True)]
    else:
        rows = [_described(entry, weights, named=bool(names)) for entry in entries]
    if as_json:
        print_json({"encoders": rows})
    elif names:
        click.echo("\n\n".join(map(_in_full, rows)))
    else:
        print_table(["name", "width", "licence", "restricted", "weights"], [_in_brief(row) for row in rows])
        click.echo('\nSee one in full with "validator encoders NAME". timm:MODEL and YAML files work too.', err=True)
    return Exit.BAD_INPUT if download and any(row["problem"] for row in rows) else Exit.OK


def _described(entry: Entry, weights: Path | None, named: bool) -> dict[str, Any]:
    try:
        # In the whole list, a file that does not say whose it is must not count for every encoder.
        path = local_weights(entry, weights if named or (weights and weights.is_dir()) else None, loose=named)
        if path:
            file_kind(path)
    except InputError as error:
        return _row(entry, None, error)
    return _row(entry, path)


def _row(entry: Entry, path: Path | None, error: InputError | None = None) -> dict[str, Any]:
    return {
        "name": entry.name,
        "width": entry.width,
        "architecture": str(entry.architecture),
        "preprocessing": str(entry.input),
        "pooling": POOLINGS[entry.pooling],
        "gpu_precision": entry.precision,
        "licence": entry.licence.name,
        "restriction": entry.licence.restriction,
        "gated": entry.gated,
        "files": [f"{item.hub}/{item.file}" if item.hub else item.file for item in entry.weights],
        "weights_here": path is not None,
        "weights": path and str(path),
        "problem": error and f"{error.source}: {error.cause}",
    }


def _downloaded(name: str, entry: Entry, folder: Path) -> dict[str, Any]:
    click.echo(f"Fetching {entry.name}", err=True)
    try:
        choice = find_encoder(name, download_weights(entry, folder))
    except InputError as error:  # one gated model should not cost the others their download
        click.echo(f"error: {error}", err=True)
        return _row(entry, None, error)
    if choice.published is False:
        click.echo(f"warning: {choice.weights_path}: Its SHA-256 is not the published one.", err=True)
    found = _row(choice.entry, choice.weights_path)
    return found | {"weights_sha256": choice.weights_sha256, "published_weights": choice.published}


def _in_brief(row: dict[str, Any]) -> list[str]:
    absent = "unusable" if row["problem"] else "not here (gated)" if row["gated"] else "not here"
    restricted = "yes" if row["restriction"] else "no"
    return [row["name"], str(row["width"]), row["licence"], restricted, "here" if row["weights_here"] else absent]


def _in_full(row: dict[str, Any]) -> str:
    def text(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return ", ".join(value) if isinstance(value, list) else str(value)

    return "\n".join(f"{key.replace('_', ' '):<19}{text(value)}" for key, value in row.items() if value is not None)
