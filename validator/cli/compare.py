"""`compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from validator.cli import options
from validator.cli.output import Exit, print_json
from validator.cli.sign import trust_option

if TYPE_CHECKING:
    from validator.report.compare import Comparison

DRIFTS_SHOWN = 8


@click.command()
@click.argument("folders", type=options.PATH, nargs=-1, required=True, metavar="FOLDER...")
@options.out
@trust_option
@options.as_json
def compare(folders: tuple[Path, ...], out: Path, trust: tuple[Path, ...], as_json: bool) -> Exit:
    """Verify reports and set them side by side: several encoders, or whole studies over time.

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
    from validator.report.compare.page import drift_text
    from validator.wording import counted

    lines = [
        f"The small distances of {collapse.encoder} come from collapse. {collapse.explanation}"
        for encoders in comparison.encoder_comparisons
        for collapse in encoders.collapses
    ]
    lines += [f"{report.report_id} judges {name}." for report in comparison.reports for name in report.corrected]
    for step in (step for timeline in comparison.timelines for step in timeline.steps):
        found = f"{counted(len(step.drifts), 'change') if step.drifts else 'no change'} beyond sampling error"
        lines.append(f"{step.report_id}: {found if step.tested else 'not tested; it shares no measurement'}")
        lines += [f"  {drift_text(drift)}" for drift in step.drifts[:DRIFTS_SHOWN]]
        lines += [f"  Also changed: {sentence}" for sentence in step.changes]
    if comparison.timelines:
        lines.append(
            'This compares whole studies. For control slides use "validator qc", which sees far smaller changes.'
        )
    return [*lines, f"Comparison: {comparison.path}"]
