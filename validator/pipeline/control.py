"""The order of the stages of `validator qc`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from validator.acceptance.control_status import QC_RULES, worst_status
from validator.errors import InputError
from validator.extraction.cache import Cache
from validator.laboratory import read_laboratory
from validator.pipeline.control_model import UnderTest, model_under_test
from validator.pipeline.control_series import Charted, series_of
from validator.pipeline.events import declared_events, enter_events, shown_changes
from validator.pipeline.inputs import RunSettings
from validator.pipeline.issue import Unsealed, issue, new_name, open_register
from validator.provenance import Logbook
from validator.qc.copies import sealed_visits
from validator.qc.events import Dated, chart_events, dated_events
from validator.qc.periods import Measured, Stretch, unusable
from validator.qc.pixels import pixel_values
from validator.qc.roster import roster_of
from validator.qc.routine import chart_routine, read_slides
from validator.qc.scores import Scored, table_scores
from validator.qc.validation import Validated
from validator.register.controls import changes_since, charted_before, control_state, previous_checks
from validator.register.grid import refuse_respelled_scanners
from validator.register.store import Register
from validator.report import check_renderer
from validator.report.control import render
from validator.results.audit import InputHash
from validator.results.control import ControlSeries, Period, QcRecord, Routine
from validator.results.event import Event
from validator.runtime.files import sha256_file
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import inputs_watched, refuse_changed_inputs
from validator.signing import load_key
from validator.signing.record_kinds import QC
from validator.study import Scan
from validator.study.controls import Controls, Occasion, read_controls
from validator.study.model import watch_scans
from validator.study.patients import identifiers_in
from validator.study.problems import Problems
from validator.study.pseudonyms import Pseudonyms
from validator.wording import listed, quoted


@dataclass(frozen=True)
class ControlRun:
    folder: Path
    record: QcRecord
    slide_ids: dict[str, str]  # by pseudonym, for the operator alone


def quality_control(settings: RunSettings, progress: Progress = SILENT) -> ControlRun:
    """Chart every visit and week so far, and seal the record. `settings.profile` may be empty."""
    with inputs_watched(settings.cache), ExitStack() as held:
        return _charted(settings, progress, held)


def _charted(settings: RunSettings, progress: Progress, held: ExitStack) -> ControlRun:
    register, problems, logbook = open_register(settings.out), Problems(), Logbook()
    laboratory = read_laboratory(settings.out)
    controls = read_controls(settings.data, laboratory.usual_names, problems)
    refuse_respelled_scanners(register, controls.scanners)
    check_renderer()
    key, config = load_key(settings.seal_key, settings.timestamp_url), controls.config
    slide_ids = {slide_id for _, slide_id in controls.received}
    slide_ids |= {name for event in config.events for name in (event.control, event.by) if name}
    names = Pseudonyms(settings.private, slide_ids, _other_names(controls))

    watch_scans(controls.scans.values())
    held.enter_context(Cache(settings.cache).in_use(settings.out / "qc"))
    tested = model_under_test(register, controls, names, settings, logbook, progress)
    names.learn(survey.description.barcode for survey in tested.embedded.features.surveys.values())
    declared = list(declared_events(config, controls.root, controls.scanners, names))
    previous = previous_checks(register, tested.model, controls.scanners)
    events = dated_events(controls, lambda slide_id: _was_control(names[slide_id], previous))
    measured = _measured(controls, tested, names, problems)
    periods = _periods(register, measured, tested, previous, events, settings, progress)
    routine = _routine(register, controls, tested, problems)
    for problem in problems.all():
        progress.note(f"warning: {problem.file}: {problem.reason}")
    register = enter_events(register, key, [*declared, *_shown_changes(register, measured)])

    report_id, now = new_name(QC)
    scanners = {}
    for name in controls.scanners:
        marked = chart_events(name, events[name], register, names)
        charted = Charted(
            name, periods[name], marked, routine.drifted(name) if routine else None, tested.interval(name)
        )
        scanners[name] = series_of(charted, register, tested.model, report_id, now)
    state = register.state(tested.model)
    notes = [*state.faults, *_history(register, tested, previous, scanners), *_cautions(controls, tested, problems)]
    record = QcRecord(
        rules=QC_RULES,
        report_id=report_id,
        created=now,
        day=now.astimezone().date(),
        verdict=worst_status(series.status for series in scanners.values()),
        site=config.site.name or laboratory.site.name,
        operator=config.operator,
        generated=config.generated,
        input=controls.kind if controls.scans and controls.kind else "scores",
        model_record=tested.model,
        precision=tested.precision,
        scanners=scanners,
        routine=routine,
        notes=tuple(dict.fromkeys(notes)),
        in_register=state,
        seal=key.record,
        provenance=logbook.provenance(0, tested.profile.sha256, tuple(_hashes(measured))),
    )

    refuse_changed_inputs()
    progress.note("Writing and sealing the record")
    record = names.withheld(record)
    sheet = render(record, {QC.file: record.to_json()}, settings.paper)
    names.write_table(settings.private / record.report_id / "pseudonyms.csv")
    (folder,) = issue(settings.out, key, Unsealed.printed(QC, record, sheet))
    return ControlRun(folder, record, {names[slide_id]: slide_id for slide_id in slide_ids})


def _other_names(controls: Controls) -> Iterator[str]:
    yield from (scan.path.name for scan in controls.scans.values())
    for table in filter(None, (controls.table, controls.routine)):
        yield from identifiers_in(table)


def _was_control(pseudonym: str, previous: Mapping[str, QcRecord]) -> bool:
    periods = [period for name, record in previous.items() for period in record.scanners[name].periods]
    return any(pseudonym in (*period.controls, *period.visits[-1].missing) for period in periods)


def _measured(controls: Controls, tested: UnderTest, names: Pseudonyms, problems: Problems) -> Measured:
    embedded, profile = tested.embedded, tested.profile
    stated = table_scores(controls, profile, problems)
    scored = [*embedded.scored, *(map(_as_stated, stated) if embedded.scored else stated)]
    idle = profile.qc.allowance.keys() - {one.name for one in scored}
    if idle and controls.received and not tested.validations:
        fix = f"The tasks with scores are {quoted(dict.fromkeys(one.name for one in scored)) or 'none'}."
        raise InputError(f"{profile.name}, qc.allowance", f"There are no scores for {quoted(idle)}.", fix)
    return Measured(controls, embedded.features, scored, unusable(controls, embedded.features, stated), names, profile)


def _as_stated(scored: Scored) -> Scored:
    title = f"{scored.task.title or scored.name} (scores.csv)"
    return replace(scored, task=scored.task.model_copy(update={"title": title}))


def _periods(
    register: Register,
    measured: Measured,
    tested: UnderTest,
    previous: Mapping[str, QcRecord],
    events: Mapping[str, Sequence[Dated]],
    settings: RunSettings,
    progress: Progress,
) -> dict[str, list[Period]]:
    """Return each scanner's visits, divided by the validation that they follow."""
    controls, features = measured.controls, measured.features
    stretches: dict[str, list[Stretch]] = {name: [] for name in controls.scanners}
    records = charted_before(register, tested.model)
    for name, own in stretches.items():
        sealed = sealed_visits(records, name)
        visits: dict[str | None, list[Occasion]] = {}
        for occasion in (one for one in controls.occasions if one.scanner == name):
            before = [one.entry.record_id for one in tested.anchors[name] if one.precedes(occasion.moment)]
            visits.setdefault(before[-1] if before else None, []).append(occasion)
        earlier = {one.validation: one for one in previous[name].scanners[name].periods} if name in previous else {}
        withdrawn = frozenset(measured.names[one.event.control] for one in events[name] if one.event.control)
        for report_id, occasions in visits.items():
            results = tested.validations.get(report_id or "")
            validated = Validated(register, results, name) if results else None
            roster = roster_of(occasions, controls, events[name])
            own.append(Stretch(measured, roster, report_id, validated, earlier.get(report_id), withdrawn, sealed))
    firsts: dict[Scan, Scan] = {}
    for own in stretches.values():
        for stretch in own:
            firsts |= stretch.firsts()
    tiling = tested.embedded.profile.tiling
    pixels = pixel_values(firsts, features, tiling, settings.machine, progress) if features.surveys else {}
    return {name: [stretch.period(pixels) for stretch in own] for name, own in stretches.items()}


def _routine(register: Register, controls: Controls, tested: UnderTest, problems: Problems) -> Routine | None:
    if not controls.routine:
        return None
    states = {name: control_state(register.entries, tested.model, name, date.today()) for name in controls.scanners}
    restarts = {name: state.routine_from for name, state in states.items() if state.routine_from}
    slides = read_slides(controls, tested.profile, problems)
    return chart_routine(slides, controls.scanners, restarts, compared=not controls.config.separate_patients)


def _shown_changes(register: Register, measured: Measured) -> Iterator[Event]:
    surveys = measured.features.surveys
    for name in measured.controls.scanners:
        own = [(key[0].day, scan) for key, scan in measured.controls.scans.items() if key[0].scanner == name]
        yield from shown_changes(
            register, name, [(day, surveys[scan].description) for day, scan in own if scan in surveys]
        )


def _hashes(measured: Measured) -> Iterator[InputHash]:
    controls = measured.controls
    for role, table in (("scores", controls.table), ("routine", controls.routine)):
        for path in table.files if table else ():
            yield InputHash(role=role, sha256=sha256_file(path))
    role = "slide" if controls.kind == "slides" else "features"
    for (occasion, slide_id), scan in controls.scans.items():
        digest = measured.features.digests.get(scan)
        if digest:
            yield InputHash(role=role, scanner=str(occasion), case=measured.names[slide_id], sha256=digest)


def _history(
    register: Register, tested: UnderTest, previous: Mapping[str, QcRecord], scanners: Mapping[str, ControlSeries]
) -> Iterator[str]:
    for name, record in previous.items():
        yield from changes_since(record, name, scanners[name].visits)
        if record.precision and tested.precision and record.precision != tested.precision:
            yield f"{record.report_id} was in {record.precision}. Every visit was embedded anew in this precision."
    absent = {name for entry in register.of_kind("qc", tested.model) for name in entry.controls} - scanners.keys()
    for name in sorted(absent):
        if control_state(register.entries, tested.model, name, date.today()).open_alarms:
            yield f"{name} is not in these data, and its alarm is still open."


def _cautions(controls: Controls, tested: UnderTest, problems: Problems) -> Iterator[str]:
    config = controls.config
    yield from tested.notes
    if controls.scans and not tested.embedded.heads and not controls.table:
        yield 'No score is charted, since study.yaml names no "head".'
    absent = [name for name, one in config.scanners.items() if name not in controls.scanners and not one.repeat_of]
    if absent:
        yield f"study.yaml lists {listed(absent)}, with no control scans."
    corrected = [name for name in controls.scanners if config.scanner(name).correction]
    if corrected and controls.scans:
        yield f"The scans of {listed(corrected)} are charted without any correction of their colours or features."
    if problems.all():
        yield "There were warnings about the data folder. They name files, so they were only printed."
