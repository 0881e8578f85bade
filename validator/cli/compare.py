"""`compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from validator.cli import options
from validator.cli.output import Exit, print_json
from validator.cli.sign import trust_option

if TYPE_CHECKING:
    from validator.report.compare import Comparison


@click.command()
@click.argument("folders", type=options.PATH, nargs=-1, required=True, metavar="FOLDER...")
@options.out
@trust_option
@options.as_json
def compare(folders: tuple[Path, ...], out: Path, trust: tuple[Path, ...], as_json: bool) -> Exit:
    """Verify the reports of several encoders on one study, and set them side by side.

    The page is written under OUT/comparisons, or to --out itself if that ends in .html.
    """
    from validator.report.compare import UnverifiedReports, compare_reports

    try:
        comparison = compare_reports(folders, out, trust=trust)
    except UnverifiedReports as error:
        for verification in error.verifications:
            for problem in verification.problems:
                click.echo(f"error: {verification.path}: {problem}", err=True)
        if as_json:
            print_json({"not_verified": [verification.to_dict() for verification in error.verifications]})
        return Exit.NOT_VERIFIED
    if as_json:
        print_json(comparison.model_dump(mode="json"))
    else:
        click.echo("\n".join(summary(comparison)))
    return Exit.OK


def summary(comparison: "Comparison") -> list[str]:
    lines = [
        f"The small distances of {collapse.encoder} come from collapse. {collapse.explanation}"
        for encoders in comparison.encoder_comparisons
        for collapse in encoders.collapses
    ]
    lines += [f"{report.report_id} judges {name}." for report in comparison.reports for name in report.corrected]
    if comparison.left_out:
        lines.append(comparison.left_out)
    return [*lines, f"Comparison: {comparison.path}"]
