"""The order of the stages of `validator qc`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from validator.acceptance.control_status import QC_RULES, statuses
from validator.errors import InputError
from validator.extraction.cache import Cache
from validator.model.model import closed_product, encoder_model
from validator.pipeline.control_scans import Embedded, embed_controls
from validator.pipeline.inputs import RunSettings
from validator.pipeline.issue import Unsealed, issue, new_name, open_register
from validator.profile import load_profile
from validator.provenance import Logbook
from validator.qc.events import chart_events, declared_events
from validator.qc.periods import EMBEDDING, Measured, unusable
from validator.qc.pixels import PIXELS, pixel_values
from validator.qc.roster import rosters
from validator.qc.scores import table_outputs
from validator.register.controls import changes_since, maintained, previous_checks
from validator.report import check_renderer
from validator.report.control import render
from validator.results.audit import InputHash
from validator.results.control import WORST_FIRST, ControlSeries, QcRecord
from validator.results.model import ModelRecord
from validator.runtime.files import sha256_file, sha256_json
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import inputs_watched, refuse_changed_inputs
from validator.signing import load_key
from validator.signing.record_kinds import QC
from validator.study.controls import Controls, read_controls
from validator.study.model import watch_scans
from validator.study.problems import Problems
from validator.study.pseudonyms import Pseudonyms
from validator.wording import listed, quoted

NO_PROFILE = "embedding-only"  # for its defaults: it has no tasks, and none of its criteria is used


@dataclass(frozen=True)
class ControlRun:
    folder: Path
    record: QcRecord
    slide_ids: dict[str, str]  # by pseudonym, for the operator alone


def quality_control(settings: RunSettings, progress: Progress = SILENT) -> ControlRun:
    """Chart every visit so far, and seal the record. `settings.profile` may be empty."""
    with inputs_watched(settings.cache), ExitStack() as held:
        return _charted(settings, progress, held)


def _charted(settings: RunSettings, progress: Progress, held: ExitStack) -> ControlRun:
    register = open_register(settings.out)
    loaded, problems, logbook = load_profile(settings.profile or NO_PROFILE), Problems(), Logbook()
    controls = read_controls(settings.data, problems)
    events = declared_events(controls)
    stated = table_outputs(controls, loaded.profile, problems, guessing=loaded.profile.scores.range == (0, 1))
    for problem in problems.all():
        progress.note(f"warning: {problem.file}: {problem.reason}")
    check_renderer()
    key = load_key(settings.key, settings.timestamp_url)
    slide_ids = {slide_id for _, slide_id in controls.received} | {one.by for one in controls.config.events if one.by}
    names = Pseudonyms(settings.private, slide_ids, [scan.path.name for scan in controls.scans.values()])

    watch_scans(controls.scans.values())
    held.enter_context(Cache(settings.cache).in_use(settings.out / "qc"))
    embedded = embed_controls(controls, loaded, settings, logbook, progress)
    profile, features = embedded.profile, embedded.features
    both = [replace(one, title=f"{one.title} (scores.csv)") for one in stated] if embedded.outputs else stated
    outputs = {f"score-{number}": one for number, one in enumerate([*embedded.outputs, *both], 1)}
    if idle := profile.qc.allowance.keys() - {one.task for one in outputs.values()}:
        fix = f"The tasks with scores are {quoted(dict.fromkeys(one.task for one in outputs.values())) or 'none'}."
        raise InputError(f"{settings.profile}, qc.allowance", f"There are no scores for {quoted(idle)}.", fix)
    measured = Measured(controls, features, outputs, unusable(controls, features, stated), names)
    baseline = profile.qc.baseline_visits
    laid_out = {scanner: list(rosters(scanner, controls, own, baseline)) for scanner, own in events.items()}
    firsts = {scan: first for own in laid_out.values() for one in own for scan, first in measured.firsts(one).items()}
    pixels = pixel_values(firsts, features, profile.tiling, settings.machine, progress) if features.surveys else {}

    measures = {name: one.measure(profile) for name, one in outputs.items()}
    measures |= ({"embedding": EMBEDDING} if controls.scans else {}) | (PIXELS if pixels else {})
    under_test, scanners = _model_record(controls, embedded, settings, names), {}
    stated_report = controls.config.maintains and names.withhold(controls.config.maintains)
    for scanner, own in laid_out.items():
        periods = tuple(measured.period(roster, pixels, baseline) for roster in own)
        visits = statuses(periods, measures, baseline)
        scanners[scanner] = ControlSeries(
            status=visits[-1].status,
            visits=visits,
            periods=periods,
            events=chart_events(scanner, events[scanner], controls, features, names),
            maintains=maintained(register, under_test, scanner, stated_report),
        )
    report_id, now = new_name(QC)
    config, state = controls.config, register.state(under_test)
    model, model_sha256 = _model(controls, embedded, settings)
    record = QcRecord(
        rules=QC_RULES,
        report_id=report_id,
        created=now,
        verdict=min((series.status for series in scanners.values()), key=WORST_FIRST.index),
        site=config.site.name and names.withhold(config.site.name),
        operator=config.operator and names.withhold(config.operator),
        generated=config.generated,
        input=controls.kind if controls.scans and controls.kind else "scores",
        model=names.withhold(model),
        model_sha256=model_sha256,
        precision=next(filter(None, (bag.precision for bag in features.bags.values())), None),
        profile=profile.name if settings.profile else None,
        settings=profile.qc,
        measures=measures,
        scanners=scanners,
        model_record=under_test,
        in_register=state,
        seal=key.record,
        provenance=logbook.provenance(0, profile.sha256, tuple(_hashes(controls, embedded, names))),
    )
    notes = list(state.faults)
    for previous, its_scanners in previous_checks(register, under_test, scanners):
        notes += changes_since(previous, record, its_scanners)
    notes += _cautions(controls, embedded, record, problems)
    record = record.model_copy(update={"notes": tuple(dict.fromkeys(notes))})

    refuse_changed_inputs()
    progress.note("Writing and sealing the record")
    sheet = render(record, {QC.file: record.to_json()}, settings.paper)
    names.write_table(settings.private / record.report_id / "pseudonyms.csv")
    (folder,) = issue(settings.out, key, Unsealed.printed(QC, record, sheet))
    return ControlRun(folder, record, {names[slide_id]: slide_id for slide_id in slide_ids})


def _model_record(controls: Controls, embedded: Embedded, settings: RunSettings, names: Pseudonyms) -> ModelRecord:
    config, bag = controls.config, next(iter(embedded.features.bags.values()), None)
    if bag is None or (controls.table and not embedded.heads):
        return closed_product(config, names, ())
    source, stated = embedded.features.encoder or bag, next(iter(settings.encoders), config.encoder)
    return encoder_model(config, names, embedded.heads, embedded.profile.tiling, embedded.heads, source, stated)


def _model(controls: Controls, embedded: Embedded, settings: RunSettings) -> tuple[str, str]:
    """Return the model in words, and a hash of all that is known of it."""
    config, features = controls.config, embedded.features
    parts, known = [], []
    if bag := next(iter(features.bags.values()), None):
        name = bag.encoder_name or next(iter(settings.encoders), config.encoder)
        parts.append(name or f"unnamed features of width {bag.width}")
        known = [bag.fingerprint, bag.tiling and bag.tiling.model_dump()]
    if embedded.heads:
        parts.append(f"heads for {listed(embedded.heads)}")
    if controls.table:
        parts.append(" ".join(filter(None, (config.product, config.product_version))) or "the scores of scores.csv")
    return "; ".join(parts), sha256_json([parts, known, [head.weights_sha256 for head in embedded.heads.values()]])


def _hashes(controls: Controls, embedded: Embedded, names: Pseudonyms) -> Iterator[InputHash]:
    if controls.table:
        yield InputHash(role="scores", sha256=sha256_file(controls.table.path))
    role = "slide" if controls.kind == "slides" else "features"
    for (occasion, slide_id), scan in controls.scans.items():
        if digest := embedded.features.digests.get(scan):
            yield InputHash(role=role, scanner=str(occasion), case=names[slide_id], sha256=digest)


def _cautions(controls: Controls, embedded: Embedded, record: QcRecord, problems: Problems) -> Iterator[str]:
    config, scanners = controls.config, record.scanners
    if controls.scans and not embedded.heads and not controls.table:
        yield 'No score is charted, since study.yaml names no "head".'
    if absent := [name for name, one in config.scanners.items() if name not in scanners and not one.repeat_of]:
        yield f"study.yaml lists {listed(absent)}, with no control scans."
    if corrected := [name for name in scanners if config.scanner(name).correction]:
        yield f"The charts of {listed(corrected)} are of the scans as they are, without the correction."
    if problems.all():
        yield "There were warnings about the data folder. They name files, so they were only printed."
