"""`selftest`."""

from pathlib import Path
from typing import Any

import click

from validator.cli import options
from validator.cli.output import Exit, console_progress, print_json


@click.command()
@options.out
@click.option("--encoder", metavar="NAME", help="Also try this encoder: a listed name, timm:MODEL or a YAML file.")
@options.weights
@click.option("--slide", type=options.PATH, help="A slide of your own, to show that the encoder is your model.")
@click.option("--features", type=options.PATH, help="The .h5 file that your own pipeline made of that slide.")
@options.device
@options.key
@options.timestamp_url
@options.paper
@options.as_json
def selftest(as_json: bool, encoder: str | None, slide: Path | None, features: Path | None, **flags: Any) -> Exit:
    """Check this installation against known answers, and write a sealed record that later reports cite.

    It needs no data. What it cannot try is skipped, and a failed check exits 3.
    """
    from validator.pipeline.inputs import RunSettings
    from validator.selftest import self_test

    settings = RunSettings(profile="", data=Path(), encoders=(encoder,) if encoder else (), **flags)
    folder, record = self_test(settings, slide, features, console_progress())
    counts = (f"{sum(one.outcome == each for one in record.checks)} {each}" for each in ("pass", "fail", "skipped"))
    click.echo(f"{record.verdict.upper()}: {', '.join(counts)}.\nRecord: {folder / 'report.pdf'}", err=as_json)
    if as_json:
        print_json({"folder": folder, "checks": [check.model_dump(exclude={"encoder"}) for check in record.checks]})
    return Exit.FAIL if record.verdict == "fail" else Exit.OK
