"""`qc`."""

from typing import TYPE_CHECKING, Any

import click

from validator.cli import options
from validator.cli.output import Exit, console_progress, print_json

if TYPE_CHECKING:
    from validator.pipeline.control import ControlRun
    from validator.results.control import QcRecord


@click.command()
@click.option("--profile", default="", metavar="NAME|FILE", help="For the tasks and limits, with no validation.")
@options.data
@options.out
@click.option("--encoder", metavar="NAME", help="A listed name, timm:MODEL or a YAML file. Overrides study.yaml.")
@options.weights
@options.device
@options.precision
@options.workers
@options.key
@options.timestamp_url
@options.paper
@options.as_json
def qc(as_json: bool, encoder: str | None, **flags: Any) -> Exit:
    """Chart control slides against their validated results, and routine scores by week. Write a sealed record.

    DATA holds controls/SCANNER/DATE/ID.EXT, or scores.csv with a column date, or routine.csv with scanner and date. The
    worst scanner gives the exit code: 0 in control, 3 out of control, 4 overdue, drifted or not judged.
    """
    options.require_mounts(flags["data"])
    from validator.pipeline.control import quality_control
    from validator.pipeline.inputs import RunSettings

    done = quality_control(RunSettings(encoders=(encoder,) if encoder else (), **flags), console_progress())
    click.echo("\n".join(_summary(done)), err=as_json)
    record = done.record
    if as_json:
        fields = {"status", "visits", "due", "alarms", "clearance"}
        shown = {name: series.model_dump(mode="json", include=fields) for name, series in record.scanners.items()}
        routine = record.routine.scanners if record.routine else {}
        watched = {
            name: {"status": one.status, "drifted": record.scanners[name].summary.drifted}
            for name, one in routine.items()
        }
        print_json({"scanners": shown, "routine": watched, "folder": done.folder})
    return _exit(record)


def _exit(record: "QcRecord") -> Exit:
    """With no control visit at all, only steady routine scores say that anything is well."""
    from validator.results.control import GOOD

    if record.verdict == "routine_only" and record.routine:
        judged = any(one.status != "too_few" for one in record.routine.scanners.values())
        return Exit.OK if judged else Exit.INCONCLUSIVE
    if record.verdict == "out_of_control":
        return Exit.FAIL
    return Exit.OK if record.verdict in GOOD else Exit.INCONCLUSIVE


def _summary(done: "ControlRun") -> list[str]:
    """The operator is told the slides' own ids."""
    from validator.report.control_findings import shared_change, watched_scanners
    from validator.study import replace_ids

    record, lines = done.record, [""]
    scanners = watched_scanners(record)
    for one in scanners:
        answer, status = one.answer, one.series.status.replace("_", " ").upper()
        since = f", since {answer.since}" if answer.since else ""
        lines.append(f"{one.name}: {answer.headline}{since}. Controls: {status}. Next check: {one.next_check.lower()}.")
        said = dict.fromkeys(filter(None, [*answer.why, *one.latest, *one.routine, one.anchor]))
        lines += [f"  {sentence}" for sentence in said]
        earlier = [visit for period in one.series.periods for visit in period.visits][:-1]
        lines += [f"  Missing on {visit}: {', '.join(visit.missing)}." for visit in earlier if visit.missing][-5:]
        lines += [f"  To do: {sentence}" for sentence in answer.todo]
    lines += filter(None, [shared_change(scanners), *record.notes])
    return [*(replace_ids(line, done.slide_ids) for line in lines), f"Record: {done.folder / 'report.pdf'}"]
