"""The `profiles` command."""

import click

from validator.cli import options
from validator.cli.output import print_json, print_table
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
