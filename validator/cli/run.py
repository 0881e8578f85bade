"""The commands that take a whole study: run, demo, extract and lock."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from validator.cli import options
from validator.cli.output import Exit, console_progress, print_json, print_problems
from validator.errors import InputError, Problem

if TYPE_CHECKING:
    from validator.pipeline.inputs import RunSettings
    from validator.pipeline.reports import Report

_EXITS = {"fail": Exit.FAIL, "inconclusive": Exit.INCONCLUSIVE, "pass": Exit.OK}


@click.command()
@options.profile
@options.data
@options.out
@options.encoder
@options.weights
@options.reference
@options.corrections
@options.device
@options.precision
@options.workers
@options.scheduler
@options.seed
@options.key
@options.timestamp_url
@options.paper
@options.as_json
def run(as_json: bool, **flags: Any) -> Exit:
    """Judge each scanner and write a sealed report."""
    options.require_mounts(flags["data"])
    from validator.pipeline import validate
    from validator.pipeline.inputs import RunSettings, is_verification

    if is_verification(flags["data"]):
        return _verify_short(RunSettings(**flags), as_json)
    reports = validate.run(RunSettings(**flags), console_progress())
    return _EXITS[_announce(reports, flags["out"], as_json)]


@click.command()
@options.out
@options.weights
@options.corrections
@options.device
@options.precision
@options.workers
@options.paper
@options.as_json
def demo(as_json: bool, **flags: Any) -> None:
    """Generate a study of three scanners and run it."""
    from validator.demo import write_study
    from validator.pipeline import validate
    from validator.pipeline.inputs import RunSettings
    from validator.preflight import check_out

    progress, data = console_progress(), flags["out"] / "generated-study"
    check_out(flags["out"])
    write_study(data, progress=progress)
    reports = validate.run(RunSettings(profile="breast-er", data=data, **flags), progress)
    _announce(reports, flags["out"], as_json)


@click.command()
@click.option("--profile", default="embedding-only", metavar="NAME|FILE", help="For tiling other than the usual.")
@options.data
@options.out
@options.encoder
@options.weights
@options.reference
@options.device
@options.precision
@options.workers
@options.scheduler
@options.seed
@options.as_json
def extract(as_json: bool, **flags: Any) -> Exit:
    """Write features only, to OUT/ENCODER, which is itself a data folder."""
    options.require_mounts(flags["data"])
    from validator.pipeline.extract import export
    from validator.pipeline.inputs import RunSettings

    try:
        done = export(RunSettings(**flags), console_progress())
    except InputError as error:
        if as_json:
            print_json({"problems": [asdict(Problem.from_error(error))]})
        raise
    print_problems(done.problems)
    if as_json:
        print_json(done.model_dump())
    else:
        click.echo(f"{done.extracted} slides extracted, {done.reused} from the cache, {len(done.problems)} refused.")
        click.echo("\n".join(f"Features: {folder}" for folder in done.folders))
    return Exit.BAD_INPUT if done.problems else Exit.OK


@click.command()
@options.profile
@options.data
@options.out
@options.encoder
@options.weights
@options.reference
@options.precision
@options.seed
@options.key
@options.timestamp_url
@options.paper
@options.as_json
def lock(as_json: bool, **flags: Any) -> None:
    """Seal the profile, cases, encoder and seed, best before any slide is scanned."""
    options.require_mounts(flags["data"])
    from validator.pipeline.inputs import RunSettings
    from validator.pipeline.lock import lock as seal_protocol

    folder = seal_protocol(RunSettings(**flags), console_progress())
    if as_json:
        print_json({"lock_id": folder.name, "folder": folder})
    else:
        click.echo(f"Locked: {folder}\nThe plan is its report.pdf. Have it approved before the scanning.")


def _verify_short(settings: "RunSettings", as_json: bool) -> Exit:
    from validator.pipeline.short import verify_short

    done = verify_short(settings, console_progress())
    lines = [f"Short verification against {done.record.verifies}"]
    for name, scanner in done.record.scanners.items():
        unmet = ", ".join(dict.fromkeys(rule.name for rule in scanner.rules if rule.outcome != "pass"))
        then = f"Not met: {unmet}. Only a full validation can clear it." if unmet else "It awaits the director."
        lines.append(f"{scanner.verdict.upper()} on {name}. {then}")
    click.echo("\n".join([*lines, f"Report: {done.folder / 'report.pdf'}"]), err=as_json)
    if as_json:
        print_json(done.record.model_dump(mode="json"))
    return _EXITS[done.record.verdict]


def _announce(reports: list["Report"], out: Path, as_json: bool) -> str:
    """Print the verdicts and where the reports are, and return the worst verdict."""
    from validator.results import verdict

    worst = verdict.worst(report.results.verdict for report in reports)
    for report in reports:
        click.echo("\n".join(_summary(report)), err=as_json)
    documents = [json.loads(report.results.to_json()) for report in reports] if as_json else []
    if len(reports) == 1:
        if as_json:
            print_json(documents[0])
        return worst
    from validator.cli.compare import summary
    from validator.report.compare import compare_reports

    path = None
    try:
        comparison = compare_reports([report.folder for report in reports], out)
    except (InputError, OSError) as error:  # the reports are finished, and their verdict is the exit code
        click.echo(f'warning: No comparison was written. "validator compare" makes it later. {error}', err=True)
    else:
        path = comparison.path
        click.echo("\n".join(["", *summary(comparison)]), err=as_json)
    if as_json:
        print_json({"verdict": worst, "runs": documents, "comparison": path})
    return worst


def _summary(report: "Report") -> list[str]:
    from validator.report import verdict_lines

    review = [f"Review: {report.review}"] if report.review else []
    return ["", *verdict_lines(report.results), *review, f"Report: {report.folder / 'report.pdf'}"]
