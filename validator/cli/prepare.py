"""`init` and `check`: getting a data folder ready for a run."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from validator.cli import options
from validator.cli.output import Exit, console_progress, print_json, print_problems, print_table
from validator.errors import InputError, Problem

if TYPE_CHECKING:
    from validator.init import Draft
    from validator.preflight import Checked, StudySummary


@click.command()
@options.data
@options.out
@options.as_json
def init(data: Path, out: Path, as_json: bool) -> Exit:
    """Draft manifest.csv and study.yaml for a folder of scans.

    The drafts go to --out, and nothing is overwritten. Check them, then put them into the data folder.
    """
    from validator.init import draft_study

    draft = draft_study(data, out, progress=console_progress())
    print_problems(draft.problems)
    for question in draft.questions:
        click.echo(f"question: {question.file}: {question.reason}", err=True)
    if as_json:
        print_json(draft.model_dump())
    else:
        _print_draft(draft, data)
    return Exit.BAD_INPUT if any(problem.severity == "error" for problem in draft.problems) else Exit.OK


def _print_draft(draft: "Draft", data: Path) -> None:
    if draft.proposals:
        slides, scanners = {one.slide_id for one in draft.proposals}, {one.scanner for one in draft.proposals}
        click.echo(f"Files: {len(draft.proposals):,}. Slides: {len(slides):,}. Scanners: {len(scanners - {''})}.")
    for note in draft.notes:
        click.echo(note)
    click.echo(f"Wrote {' and '.join(map(str, draft.written))}.")
    in_rows = sum(bool(one.question) for one in draft.proposals)
    if in_rows:
        click.echo(f"Rows with a question in the column to_settle: {in_rows}. A run refuses them until it is empty.")
    if len(draft.questions) > in_rows:
        click.echo("study.yaml has questions under to_settle. A run refuses it until they are deleted.")
    click.echo(f'Check what was written, put it into {data}, and run "validator check".')


@click.command()
@click.option("--profile", metavar="NAME|FILE", help="The protocol and its limits. [default: by the kind of input]")
@options.data
@options.out
@options.encoder
@options.weights
@options.reference
@options.key
@options.timestamp_url
@options.device
@options.precision
@options.workers
@options.as_json
def check(profile: str | None, as_json: bool, **flags: object) -> Exit:
    """List every problem with a study, without extracting anything.

    Exits 2 if anything was refused. Without --profile, tasks and their labels are not examined.
    """
    from validator.pipeline.check import check as check_all
    from validator.pipeline.inputs import RunSettings, is_verification
    from validator.pipeline.short import check_short
    from validator.preflight import Checked, default_profile
    from validator.preflight.result import CheckResult

    try:
        settings = RunSettings(profile=profile or default_profile(Path(str(flags["data"]))), **flags)  # type: ignore[arg-type]
        checked = (check_short if is_verification(settings.data) else check_all)(settings, console_progress())
    except InputError as error:
        checked = Checked(None, (Problem.from_error(error),))
    if as_json:
        print_problems(checked.problems)
        print_json(CheckResult.of(checked).model_dump())
    else:
        _print_checked(checked)
    return Exit.BAD_INPUT if checked.refused else Exit.OK


def _print_checked(checked: "Checked") -> None:
    from validator.preflight.readiness import NO_PASS, no_pass

    told_last = no_pass(checked.study, checked.summary) if checked.study and checked.summary else None
    print_problems(problem for problem in checked.problems if problem != told_last)
    if checked.summary:
        _print_summary(checked.summary)
    for note in checked.notes:
        click.echo(note)
    if checked.summary and checked.summary.obstacles:
        click.echo("\n  ".join([NO_PASS, *checked.summary.obstacles]))
    elif not checked.errors:
        click.echo("Nothing in the data rules out a pass.")
    if checked.errors:
        click.echo(f"The study cannot be run. Errors to correct: {len(checked.errors)}.")


def _print_summary(summary: "StudySummary") -> None:
    click.echo(
        f"Input: {summary.input}. Cases: {summary.cases:,}. Patients: {summary.patients:,}. "
        f"Usable on every scanner: {summary.on_every_scanner:,}.\n"
    )
    rows = []
    for name, one in summary.scanners.items():
        counts = (one.usable, one.missing, one.refused, one.declared_exclusions, one.tiles)
        mpp = " to ".join(dict.fromkeys(f"{value:.3f}" for value in one.mpp)) if one.mpp else "-"
        rows.append([name, one.role, *("-" if count is None else f"{count:,}" for count in counts), mpp])
    print_table(["Scanner", "Role", "Usable", "Missing", "Refused", "Declared out", "Tiles", "µm/px"], rows)
    click.echo()
    for title, tasks in (("Labels", summary.labels), ("Training labels", summary.training_labels)):
        for task, per_class in tasks.items():
            click.echo(f"{title} for {task}: {', '.join(f'{name}: {count:,}' for name, count in per_class.items())}")
