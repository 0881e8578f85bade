"""What the report says of the site, its scanners and its cases, with every id turned into a pseudonym."""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from validator.extraction import Features
from validator.heads.description import FrozenHead
from validator.results.audit import InputHash
from validator.results.figures import CaseRecord
from validator.results.site import Equipment, Exclusion, ImportedFeatures, StudyRecord, TissueView
from validator.results.verdict import Flag
from validator.runtime.files import sha256_file
from validator.slides import Description
from validator.study import Study
from validator.study.pseudonyms import Pseudonyms

TISSUE_VIEWS = 3
_PROSE = {"reason", "intended_use", "case_selection", "label_source", "reference_reason", "settings"}


def _scrubbed(declared: Mapping[str, str | None], names: Pseudonyms) -> dict[str, str]:
    return {key: (names.scrub if key in _PROSE else names.withhold)(text) for key, text in declared.items() if text}


def study_record(study: Study, equipment: dict[str, Equipment], names: Pseudonyms) -> StudyRecord:
    return StudyRecord(
        input=study.kind,
        generated=study.config.generated,
        recoded=tuple(_recoded(study)),
        patients=len(set(study.patients.values())),
        scans_received=sum(scanner.received for scanner in equipment.values()),
        **_scrubbed(study.config.declared, names),
    )


def _recoded(study: Study) -> Iterator[str]:
    """Giving a result the task's own word for it hides nothing. Merging two can hide a change between them."""
    for task, column in study.config.scores.columns.items():
        targets = Counter(column.values.values())
        for written, read in column.values.items():
            if read and written != read and (targets[read] > 1 or (written.isdigit() and read.isdigit())):
                yield f"{task} “{written}” as “{read}”"


def _outputs_without_condition(study: Study, name: str) -> int:
    """Count the results of a task with `only_if` on scans that are not positive. A quantity's zero is no result."""
    condition = study.tasks[name].only_if
    if condition not in study.scores or name not in study.scores:
        return 0
    kind, deciding = study.tasks[condition].output, study.scores[condition].probabilities
    given = [key for key, outputs in study.scores[name].probabilities.items() if any(outputs) and key in deciding]
    return sum(not kind.calls(np.array(deciding[key])) for key in given)


def equipment_of(study: Study, features: Features, names: Pseudonyms) -> dict[str, Equipment]:
    return {scanner: _equipment(study, features, scanner, names) for scanner in study.scanners}


def _equipment(study: Study, features: Features, scanner: str, names: Pseudonyms) -> Equipment:
    absent = {(scanner, loss.case) for loss in study.exclusions if loss.scanner == scanner and not loss.declared}
    bags = [bag for scan, bag in features.bags.items() if scan.scanner == scanner]
    tiles = sum(bag.n_tiles for bag in bags)
    blurred = [bag.header.blurred_share * bag.n_tiles / tiles for bag in bags if bag.header]
    surveys = [survey for scan, survey in features.surveys.items() if scan.scanner == scanner]
    described = [survey.description for survey in surveys]
    resolutions = [mpp for description in described for mpp in description.mpp]
    return Equipment(
        declared=_scrubbed(study.config.scanner(scanner).declared, names),
        from_files=_from_files(described),
        received=len(study.slide_ids) - len(absent - study.carried.reasons.keys()),
        mpp=(min(resolutions), max(resolutions)) if resolutions else None,
        mpp_overrides=sum(description.mpp_overridden for description in described),
        enlarged=sum(survey.enlarged for survey in surveys),
        with_icc_profile=sum(description.has_icc for description in described) if described else None,
        tiles=tiles or None,
        blurred_share=sum(blurred) if blurred else None,
        notes=dict(Counter(note for description in described for note in description.notes)),
    )


def _from_files(described: Sequence[Description]) -> dict[str, tuple[str, ...]]:
    found = {}
    for key in ("make", "model", "serial", "software", "scanned", "format", "compression"):
        if values := sorted({value for description in described if (value := getattr(description, key))}):
            found[key] = (f"{values[0]} to {values[-1]}",) if key == "scanned" and len(values) > 1 else tuple(values)
    return found


def exclusions_of(study: Study, features: Features, names: Pseudonyms) -> tuple[Exclusion, ...]:
    scrub = cache(names.scrub)  # Thousands of exclusions can share one reason.
    lost = [one.model_copy(update={"reason": scrub(one.reason)}) for one in study.exclusions]
    lost += () if study.scores_beside else features.refusals
    lost += [one for one in study.carried.refusals if one.scanner is None and study.training]
    named = (one.model_copy(update={"case": names[one.case]}) for one in lost)
    return tuple(sorted(named, key=lambda one: (one.scanner is None, one.case, one.scanner or "")))


def findings_of(study: Study, names: Pseudonyms) -> dict[str, str]:
    return {names[case]: names.scrub(" / ".join(map(str, own))) for case, own in study.config.findings.items()}


def scores_without_scan(study: Study, features: Features, names: Pseudonyms) -> tuple[Exclusion, ...]:
    """Such a score is judged all the same: otherwise deleting a slide would take its changed call out of the study."""
    scored = {key for table in study.scores.values() for key in table.probabilities} if study.scores_beside else set()
    reasons = study.carried.reasons | {(one.scanner, one.case): one.reason for one in features.refusals}
    found = (
        Exclusion(case=names[case], scanner=scanner, reason=reasons.get((scanner, case), "There is no scan."))
        for scanner, case in scored - features.site.keys()
    )
    return tuple(sorted(found, key=lambda one: (one.case, one.scanner)))


def pseudonymised(flags: Sequence[Flag], names: Pseudonyms) -> tuple[Flag, ...]:
    return tuple(
        flag.model_copy(
            update={
                "cases": tuple(names[slide_id] for slide_id in flag.cases),
                "finding": flag.finding and names.scrub(flag.finding),
            }
        )
        for flag in flags
    )


def tissue_views(features: Features, cases: Sequence[CaseRecord], names: Pseudonyms) -> tuple[TissueView, ...]:
    """Show the case that moved most between scanners, a typical one, and the one that moved least."""
    moved = sorted((case for case in cases if case.distance), key=lambda case: -max(case.distance.values()))
    steps = [step * (len(moved) - 1) // (TISSUE_VIEWS - 1) for step in range(TISSUE_VIEWS if moved else 0)]
    return tuple(
        TissueView(
            case=case,
            scanner=scan.scanner,
            jpeg=base64.b64encode(survey.preview_jpeg).decode(),
            mask_png=base64.b64encode(survey.mask_png).decode(),
            width_mm=survey.width_mm,
        )
        for case in dict.fromkeys(moved[step].case for step in steps)
        for scan, survey in features.surveys.items()
        if scan.scanner is not None and names[scan.slide_id] == case
    )


def imported_features(
    study: Study, features: Features, stated_encoder: str | None, heads: Mapping[str, FrozenHead]
) -> ImportedFeatures | None:
    if study.kind != "features":
        return None
    bags = list(features.bags.values())
    made_for = [head.description.encoder.name for head in heads.values()]
    return ImportedFeatures(
        tools=tuple(sorted({bag.tool for bag in bags})),
        width=bags[0].width,
        encoder_name=next(filter(None, [*(bag.encoder_name for bag in bags), stated_encoder, *made_for]), None),
        precision=next(filter(None, (bag.precision for bag in bags)), None),
        slide_level=all(bag.n_tiles == 1 for bag in bags),
    )


def input_hashes(
    study: Study, features: Features, heads: Mapping[str, FrozenHead], names: Pseudonyms
) -> tuple[InputHash, ...]:
    small = study.tables | {f"head for {task}": head.path for task, head in heads.items()}
    kind = "slide" if study.kind == "slides" else "features"
    scans = [
        InputHash(
            role=kind if scan.scanner else "training", scanner=scan.scanner, case=names[scan.slide_id], sha256=sha
        )
        for scan, sha in features.digests.items()
    ]
    scans.sort(key=lambda item: (item.scanner is None, item.scanner or "", item.case or ""))
    return (*(InputHash(role=role, sha256=sha256_file(path)) for role, path in small.items()), *scans)


def run_warnings(
    study: Study, features: Features, heads: Mapping[str, FrozenHead], private_warnings: int
) -> Iterator[str]:
    tools = " and ".join(sorted({bag.tool for bag in features.bags.values()} - {"validator"}))
    if tools and features.encoder:
        yield f"The training features came from {tools}; only their width shows that they match this run's encoder."
    elif tools:
        yield (
            f"The features are in the layout of {tools}. Such tools can cut tiles by nominal magnification "
            "and not by measured resolution, so a difference in scale may be mixed into the scanner effect."
        )
    for name, task in study.tasks.items():
        if study.own_scores and "labels" in study.tables and not study.labels[name]:
            yield f"The table of labels has none for {task.title or name}, so the product's AUC was not examined."
        unjudged = _outputs_without_condition(study, name)
        if unjudged:
            yield f"{unjudged:,} results for {name} are not judged: their scans are not positive for {task.only_if}."
    if study.config.head and not heads:
        yield "study.yaml names a head, which this run did not use."
    if private_warnings:
        yield (
            f"The checks before the run gave {private_warnings} warning{'s' * (private_warnings > 1)}. Warnings name "
            "files, so they are kept by the laboratory, in problems.json in this run's private folder."
        )
