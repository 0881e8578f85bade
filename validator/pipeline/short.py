"""A short verification: `run` on a study that `verifies` an earlier one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from validator.acceptance.short import judge_series
from validator.correction.apply import corrected_bags, corrected_observations
from validator.correction.saved import check_heads, hashes_by_scanner
from validator.errors import InputError
from validator.extraction import Features
from validator.extraction.cache import Cache
from validator.heads.predict import Predictions, predict
from validator.measurement import Observations
from validator.measurement.arrays import observe
from validator.measurement.copies import same_scores
from validator.pipeline import records
from validator.pipeline.baseline import FULL_STUDY, MOST_EXCLUDED, PLACE, Baseline, Output, baseline_of
from validator.pipeline.check import cleared
from validator.pipeline.conduct import serials_of
from validator.pipeline.events import changes_in_headers, declared_events, enter_events
from validator.pipeline.extract import embed
from validator.pipeline.inputs import Inputs, RunSettings, read_inputs_to_verify
from validator.pipeline.issue import Unsealed, issue, new_name, open_register
from validator.pipeline.validate import head_settings
from validator.preflight import Checked, check_study
from validator.provenance import Logbook
from validator.register.intake import headers_of
from validator.register.selftests import cited_selftests
from validator.register.standing import Standing, row_of, run_of
from validator.register.status import unpassed_verifications
from validator.register.store import Register
from validator.report import check_renderer
from validator.report.sheet import render_sheet
from validator.results.audit import DIGITS, Heads, Trace
from validator.results.event import When
from validator.results.model import ModelRecord
from validator.results.short import Rescan, Series, ShortVerification, VerifiedScanner
from validator.results.verdict import worst
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import inputs_watched
from validator.signing import SigningKey, load_key
from validator.signing.record_kinds import REPORT, VERIFICATION
from validator.study import Study, read_config
from validator.study.days import declared_days, scan_dates
from validator.study.model import Moment
from validator.study.pseudonyms import Pseudonyms, pseudonyms_of
from validator.wording import counted, listed, quoted


@dataclass(frozen=True)
class Verified:
    folder: Path
    record: ShortVerification


def verify_short(settings: RunSettings, progress: Progress = SILENT) -> Verified:
    with inputs_watched(settings.cache), Cache(settings.cache).in_use(settings.out / "reports"):
        register, logbook = open_register(settings.out), Logbook()
        inputs, baseline, checked = _prepared(settings, register, progress)
        check_renderer()
        key = load_key(settings.seal_key, settings.timestamp_url)
        study, names = inputs.study, pseudonyms_of(inputs.study, settings.private)
        names.learn(survey.description.barcode for survey in checked.readable.values())
        told = declared_events(study.config, study.root, baseline.results.scanners, names)
        register = enter_events(register, key, told)
        register = enter_events(register, key, changes_in_headers(register, study, checked.readable))
        _refuse_scanners(inputs, baseline, register, checked)

        (features,) = embed(inputs, checked, logbook, progress)
        bags = corrected_bags(features.bags, inputs.corrections)
        predictions = predict(study, bags, features.encoder, head_settings(inputs), progress)
        check_heads(inputs.corrections, predictions.heads)
        rescans = _Rescans(inputs, baseline, register, names, features, predictions)
        record = names.withheld(rescans.record(key, logbook))

        names.write_table(settings.private / record.report_id / "pseudonyms.csv")
        attached = {VERIFICATION.file: record.to_json()}
        sheet = render_sheet("verification.html", record, {}, attached, settings.paper)
        (folder,) = issue(settings.out, key, Unsealed.printed(VERIFICATION, record, sheet))
    return Verified(folder, record)


def check_short(settings: RunSettings, progress: Progress = SILENT) -> Checked:
    """Make the checks that precede the work. Nothing is written."""
    register = Register(settings.out)
    register.require_secret()
    inputs, baseline, checked = _prepared(settings, register, progress, dry_run=True)
    _refuse_scanners(inputs, baseline, register, checked)
    note = f"It is a short verification of {baseline.entry.record_id}, on {counted(len(baseline.cases), 'slide')}."
    return Checked(None, checked.problems, notes=(note,))


def _prepared(
    settings: RunSettings, register: Register, progress: Progress, dry_run: bool = False
) -> tuple[Inputs, Baseline, Checked]:
    config = read_config(settings.data)
    baseline = baseline_of(register, str(config.verifies), config.exclusions)
    inputs = read_inputs_to_verify(settings)
    study = inputs.study
    if len(inputs.encoders) > 1:
        raise InputError("--encoder", "A short verification is of one model.", "Name the validated encoder alone.")
    _refuse_other_protocol(inputs, baseline)
    _refuse_exclusions(study, baseline, set(config.exclusions))
    opened = check_study(study, (), inputs.profile, replace(inputs.machine, dry_run=dry_run), progress)
    for flag in opened.flags:
        if not flag.finding:
            cause = f"There is doubt about which file is which: {flag.description}"
            raise InputError(study.root, cause, "Put the files right, or give a finding for it in study.yaml.")
    refusals = [problem for problem in opened.problems if problem.severity != "warning"]
    checked = cleared(inputs, replace(opened, problems=(*study.warnings, *refusals)), progress)
    needed = [baseline.slide_ids[case] for case in baseline.cases]
    for scanner in study.scanners:
        _refuse_absent(scanner, [slide_id for slide_id in needed if (scanner, slide_id) not in study.scanned])
    return inputs, baseline, checked


def _refuse_other_protocol(inputs: Inputs, baseline: Baseline) -> None:
    study, results = inputs.study, baseline.results
    same_profile = f"Give that validation's own profile: --profile reports/{results.report_id}/profile.yaml"
    classes = {name: task.classes for name, task in study.tasks.items()}
    if classes != {name: task.classes for name, task in results.tasks.items()}:
        cause = f"Its tasks or their classes are not those of the validation, which had {quoted(results.tasks)}."
        raise InputError(study.root, cause, same_profile)
    if study.own_scores and inputs.profile.scores.range != results.profile.scores.range:
        raise InputError("--profile", "Its scale of scores is not that of the validation.", same_profile)
    if any(table.calls_only for table in study.scores.values()):
        raise InputError(study.root, "It has bare calls, of which thirty cannot show a shift.", FULL_STUDY)
    for name, task in study.tasks.items():
        validated = results.tasks[name].threshold
        is_stated = study.config.threshold is not None or inputs.loaded.states_threshold(name)
        if is_stated and abs(task.threshold - validated) > 1e-9:
            raise InputError(PLACE, f"The threshold for {name} is not the one that was validated.", FULL_STUDY)


def _refuse_exclusions(study: Study, baseline: Baseline, excluded: set[str]) -> None:
    """Only glass that could not be scanned gives way to the next slide."""
    passed_over = excluded & set(_first_choice(baseline))
    scanned = sorted(passed_over & {slide_id for _, slide_id in study.scanned})
    if scanned:
        cause = f"It excludes {quoted(scanned)}, of which there is a scan or a row. Every result counts."
        raise InputError("study.yaml, exclusions", cause, "Remove the exclusion.")
    if len(passed_over) > MOST_EXCLUDED:
        cause = f"It excludes {len(passed_over)} of the slides to rescan, and at most {MOST_EXCLUDED} may be replaced."
        raise InputError("study.yaml, exclusions", cause, FULL_STUDY)


def _first_choice(baseline: Baseline) -> list[str]:
    return [baseline.slide_ids[case] for case in replace(baseline, excluded=()).cases]


def _refuse_absent(scanner: str, slide_ids: list[str]) -> None:
    if slide_ids:
        cause = f"{scanner} has no result for {counted(len(slide_ids), 'slide')} to be rescanned: {quoted(slide_ids)}."
        fix = 'Rescan all that "validator select" lists. Name broken glass under "exclusions", and select again.'
        raise InputError(PLACE, cause, fix)


def _refuse_scanners(inputs: Inputs, baseline: Baseline, register: Register, checked: Checked) -> None:
    report, run, serials = baseline.entry, run_of(baseline.entry), serials_of(inputs.study, checked.readable)
    corrections = hashes_by_scanner(inputs.corrections)
    for name in inputs.study.scanners:
        standing = Standing(register, report.models[0], name)
        validated_serials = set(run.serials.get(name, ()))
        unpassed = unpassed_verifications(standing, report)
        if name not in (*baseline.passed, run.reference):
            cause = f'"{name}" did not pass in {report.record_id}. What passed there is {quoted(baseline.passed)}.'
        elif any(one.event.kind == "device" for one in standing.changes_since(report)):
            cause = f'"{name}" is another device than the one that was validated, as the slides\' headers show.'
        elif validated_serials and serials[name] and validated_serials.isdisjoint(serials[name]):
            cause = f'"{name}" has another serial number than the device that was validated.'
        elif sorted(corrections.get(name, ())) != sorted(run.corrections.get(name, ())):
            cause = f'The corrections of "{name}" are not those that were validated.'
        elif unpassed:
            cause = (
                f'The short verification {unpassed[0].record_id} of "{name}" did not pass, and there is no second try.'
            )
        else:
            continue
        raise InputError(PLACE, cause, FULL_STUDY)


@dataclass(frozen=True)
class _Rescans:
    inputs: Inputs
    baseline: Baseline
    register: Register
    names: Pseudonyms
    features: Features
    predictions: Predictions

    def record(self, key: SigningKey, logbook: Logbook) -> ShortVerification:
        inputs, study, names, model = self.inputs, self.inputs.study, self.names, self._model()
        hashes = records.input_hashes(study, self.features, inputs.heads, names)
        provenance = logbook.provenance(inputs.settings.seed, inputs.profile.sha256, hashes)
        cited = cited_selftests(self.register, provenance, model.parts.get("encoder"))
        failed = [name for one in cited for name in one.failed]
        if failed:
            cause = f"This installation failed its self-test ({listed(failed)}), so its scores prove nothing."
            raise InputError(self.register.out, cause, 'Mend the cause, and run "validator selftest" again.')

        first_scans = {name: self._first_scan(name) for name in study.scanners}
        scanners = {name: self._judged(name) for name in study.scanners}
        reasons = read_config(study.root).exclusions
        pseudonyms = {slide_id: case for case, slide_id in self.baseline.slide_ids.items()}
        scrub = Pseudonyms(inputs.settings.private, pseudonyms).scrub
        report_id, now = new_name(REPORT)
        return ShortVerification(
            report_id=report_id,
            created=now,
            verdict=worst(one.verdict for one in scanners.values()),
            verifies=self.baseline.entry.record_id,
            model=model,
            precision=self.features.precision,
            scanners=scanners,
            excluded={pseudonyms[one]: scrub(reasons[one]) for one in _first_choice(self.baseline) if one in reasons},
            site=study.config.site.name,
            operator=study.config.operator,
            generated=study.config.generated or self.baseline.results.study.generated,
            profile_name=self.baseline.results.profile.name,
            trace=self._trace.model_copy(update={"scanned_from": first_scans}),
            in_register=self.register.state(model),
            seal=key.record,
            provenance=provenance,
        )

    def _model(self) -> ModelRecord:
        """Return the validated model, once the rescans are shown to have been scored by it."""
        own_bags = [bag for scan, bag in self.features.bags.items() if scan.scanner]
        now = self.inputs.model(self.names, self.features.encoder or next(iter(own_bags), None))
        (validated,) = self.baseline.entry.models
        weights = [
            {one.task: one.weights_sha256 for one in own.heads} for own in (self.predictions, self.baseline.results)
        ]
        if row_of(now) != row_of(validated) or weights[0] != weights[1]:
            other = "other weights, tiling or heads" if now.title == validated.title else now.title
            cause = (
                f"The validation is of {validated.title}, and this study has {other}. A new model is validated anew."
            )
            raise InputError(PLACE, cause, f"Name the model as that study did. Or else: {FULL_STUDY}")
        return validated

    @cached_property
    def _given(self) -> Observations:
        study, features = self.inputs.study, self.features
        cases = [self.names[slide_id] for slide_id in study.slide_ids]
        surrogates = {head.task: head.held_out_auc for head in self.predictions.heads if head.surrogate}
        return observe(study, cases, features.bags, {}, features.digests, self.predictions.scores, surrogates)

    def _outputs(self, observations: Observations, task: str, scanner: str) -> dict[str, Heads | None]:
        """Return the chosen slides' outputs, by the validation's pseudonyms."""
        scores, places = observations.tasks[task], {case: at for at, case in enumerate(self.inputs.study.slide_ids)}
        heads = scores.probabilities[scanner]
        heads = heads.mean(axis=0, keepdims=True) if scores.surrogate else heads
        own = {case: heads[:, places[self.baseline.slide_ids[case]]] for case in self.baseline.cases}
        return {case: tuple(map(tuple, one.tolist())) for case, one in own.items() if np.isfinite(one).all()}

    @cached_property
    def _trace(self) -> Trace:
        study, cases = self.inputs.study, tuple(self.baseline.cases)
        files: dict[str, dict[str, str]] = {}
        for scan, digest in self.features.digests.items():
            if scan.scanner:
                files.setdefault(scan.scanner, {})[self.names[scan.slide_id]] = digest[:DIGITS]
        results = {
            task: {name: self._outputs(self._given, task, name) for name in study.scanners} for task in study.tasks
        }
        return Trace(
            candidates=study.scanners,
            tasks=tuple(study.tasks),
            cases=cases,
            scanned=cases,
            scanners=study.scanners,
            results=results,
            files=files,
            own_scores=study.own_scores,
        )

    @cached_property
    def _moments(self) -> dict[tuple[str, str], Moment]:
        return scan_dates(self.inputs.study, self.features.surveys)

    def _first_scan(self, scanner: str) -> When:
        """A result that the register has seen keeps the date that it had then, whatever the tables now say."""
        study, entered = self.inputs.study, max(datetime.now(UTC), self.register.entries[-1].time)
        today = When.undated(entered)
        scans = [When(day=day, entered=entered) for day in declared_days(study.config.scanner(scanner).scanned).days]
        for case in self.baseline.cases:
            day, time = self._moments.get((scanner, self.baseline.slide_ids[case]), (today.day, None))
            scans.append(When(day=day, time=time, entered=entered) if day <= today.day else today)
        for entry in (*self.register.of_kind("report"), *self.register.of_kind("verification")):
            trace = run_of(entry).trace
            for name in trace.scanners:
                if not self._repeats(scanner, trace, name):
                    continue
                if entry.record_id == self.baseline.entry.record_id:
                    cause = (
                        f'Results of "{scanner}" are the very ones that the validation has of "{name}", and no rescans.'
                    )
                    raise InputError(study.root, cause, "Give only what was scanned anew, after the change.")
                scans.append(entry.scanned_from(name))
        return When.earliest(scans)

    def _repeats(self, scanner: str, before: Trace, name: str) -> bool:
        if not set(self._trace.files.get(scanner, {}).values()).isdisjoint(before.files.get(name, {}).values()):
            return True
        for task in self._trace.results:
            now, then = self._trace.outputs_of(task, scanner), before.outputs_of(task, name)
            shared = [case for case in now if np.shape(then.get(case) or ()) == np.shape(now[case] or ())]
            if shared and task not in before.calls_only:
                both = [np.array([own[case] for case in shared]).swapaxes(0, 1) for own in (then, now)]
                if same_scores(*both).any() or (len(shared) == len(now) and np.array_equal(both[0], both[1])):
                    return True
        return False

    def _judged(self, scanner: str) -> VerifiedScanner:
        series = [one for output in self.baseline.outputs for one in self._series(output, scanner)]
        rules = [rule for one in series for rule in judge_series(one)]
        equipment = records.equipment_of(self.inputs.study, self.features, self.names)[scanner]
        standing = Standing(self.register, self.baseline.entry.models[0], scanner)
        since = [one.event for one in standing.changes_since(self.baseline.entry)]
        return VerifiedScanner(
            verdict=worst(rule.outcome for rule in rules),
            rules=tuple(rules),
            series=tuple(series),
            headers=headers_of(equipment),
            changes=tuple(f"{one.date}, {one.kind}: {one.reason}" for one in since),
        )

    def _series(self, output: Output, scanner: str) -> Iterator[Series]:
        baseline, study, (task, column) = self.baseline, self.inputs.study, output
        chosen, stored = baseline.chosen[output], baseline.stored(output, scanner)
        outputs = self._outputs(corrected_observations(self._given, self.inputs.corrections), task, scanner)
        _refuse_absent(scanner, [baseline.slide_ids[case] for case in chosen if case not in outputs])
        heads, classes = len(stored[next(iter(chosen))]), baseline.results.tasks[task].classes
        now = {case: baseline.logits(task, [one[column] for one in outputs[case] or ()]) for case in chosen}
        for head in range(heads):
            details = [classes[column] if len(classes) > 2 else "", f"head {head + 1}" if heads > 1 else ""]
            yield Series(
                task=task,
                detail=", ".join(filter(None, details)) or None,
                unit=baseline.unit(task),
                allowance=baseline.allowance,
                validated_spread=baseline.validated_spread(output, scanner, head),
                declared_days=study.config.scan_days,
                rescans=tuple(
                    Rescan(
                        case=case,
                        near=near,
                        day=self._day(scanner, case),
                        stored=stored[case][head],
                        now=now[case][head],
                    )
                    for case, near in chosen.items()
                ),
            )

    def _day(self, scanner: str, case: str) -> date | None:
        moment = self._moments.get((scanner, self.baseline.slide_ids[case]))
        return moment[0] if moment else None
