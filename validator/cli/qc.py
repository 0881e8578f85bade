"""`qc`."""

from typing import TYPE_CHECKING, Any

import click

from validator.cli import options
from validator.cli.output import Exit, console_progress, print_json

if TYPE_CHECKING:
    from validator.pipeline.control import ControlRun

_EXITS = {"out_of_control": Exit.FAIL, "incomplete": Exit.INCONCLUSIVE, "baseline": Exit.INCONCLUSIVE}


@click.command()
@click.option("--profile", default="", metavar="NAME|FILE", help="For the tasks, the tiling and the qc settings.")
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
    """Chart control slides that are scanned again and again, and write a sealed record.

    DATA holds controls/SCANNER/DATE/ID.EXT, as slides or features, or scores.csv with a column date. The exit code is
    that of the worst scanner's latest visit: 0 in control or a warning, 3 out of control, 4 baseline or incomplete.
    """
    options.require_mounts(flags["data"])
    from validator.pipeline.control import quality_control
    from validator.pipeline.inputs import RunSettings

    done = quality_control(RunSettings(encoders=(encoder,) if encoder else (), **flags), console_progress())
    click.echo("\n".join(_summary(done)), err=as_json)
    if as_json:
        scanners = done.record.scanners.items()
        shown = {name: series.model_dump(mode="json", include={"status", "visits"}) for name, series in scanners}
        print_json({"scanners": shown, "folder": done.folder})
    return _EXITS.get(done.record.verdict, Exit.OK)


def _summary(done: "ControlRun") -> list[str]:
    """The operator is told the slides' own ids."""
    from validator.report.control import watched_scanners
    from validator.report.control_findings import shared_change
    from validator.study import replace_ids

    record, lines = done.record, [""]
    scanners = watched_scanners(record)
    for one in scanners:
        status, day = one.series.status, one.series.visits[-1].date
        due = "now" if status in ("out_of_control", "incomplete") else f"by {one.due}"
        if due != "now" and one.due < record.created.date():
            due += ", and is overdue"
        lines.append(f"{one.name}: {status.replace('_', ' ').upper()} on {day}. The next check is due {due}.")
        lines += [f"  {sentence}" for sentence in one.latest]
        earlier = [visit for period in one.series.periods for visit in period.visits][:-1]
        lines += [f"  Missing on {visit.date}: {', '.join(visit.missing)}." for visit in earlier if visit.missing][-5:]
    lines += filter(None, [shared_change(scanners, record.settings.interval_days), *record.notes])
    return [*(replace_ids(line, done.slide_ids) for line in lines), f"Record: {done.folder / 'report.pdf'}"]
