"""Putting a run's results together, and issuing them as a sealed report."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from validator.correction import Corrected
from validator.correction.overlap import fitted_cohort
from validator.errors import Problem
from validator.extraction import Features
from validator.heads.predict import Predictions
from validator.pipeline import records
from validator.pipeline.history import StudyHistory
from validator.pipeline.issue import Unsealed, issue, new_name
from validator.pipeline.observe import Analysis
from validator.profile import profile_yaml
from validator.provenance import Logbook
from validator.register.selftests import cited_selftests
from validator.register.versions import since_last_version
from validator.report import render
from validator.results import Results
from validator.results.verdict import Judgement
from validator.review.page import write_review
from validator.review.pictures import Pictures, shared_pictures
from validator.runtime.files import written_whole
from validator.runtime.watch import refuse_changed_inputs
from validator.signing import SigningKey
from validator.signing.record_kinds import REPORT


@dataclass(frozen=True)
class Report:
    """A sealed report folder, and the results in it. `review` is the private page of its cases."""

    folder: Path
    results: Results
    review: Path | None = None


class Draft(NamedTuple):
    """All of one report, before anything is written."""

    results: Results
    analysis: Analysis
    problems: list[Problem]
    pictures: Pictures


class Issuer:
    def __init__(self, history: StudyHistory, key: SigningKey) -> None:
        self.history, self.inputs, self.names, self.key = history, history.inputs, history.names, key
        self.logbook = Logbook()

    def results(
        self,
        every: Features,
        predictions: Predictions,
        analysis: Analysis,
        judgement: Judgement,
        problems: tuple[Problem, ...],
    ) -> Results:
        inputs, study, names = self.inputs, self.inputs.study, self.names
        features = every.without(study.set_aside)
        report_id, now = new_name(REPORT)
        equipment = records.equipment_of(study, features, names)
        cautions = sum(problem.severity == "warning" for problem in problems)
        tried = analysis.tried or Corrected()
        hashes = records.input_hashes(study, every, inputs.heads, names)
        provenance = self.logbook.provenance(inputs.settings.seed, inputs.profile.sha256, hashes)
        fingerprint = features.record.fingerprint if features.record else None
        return Results(
            report_id=report_id,
            created=now,
            **dict(analysis.evidence),
            **dict(judgement),
            exclusions=records.exclusions_of(study, features, names),
            without_scan=records.scores_without_scan(study, features, names),
            findings=records.findings_of(study, names),
            warnings=(
                *predictions.warnings,
                *analysis.warnings,
                *records.run_warnings(study, features, inputs.heads, cautions),
            ),
            study=records.study_record(study, equipment, names),
            equipment=equipment,
            profile=inputs.profile,
            profile_base=inputs.loaded.base,
            departures=inputs.loaded.departures,
            encoder=features.record,
            imported_features=records.imported_features(study, features, inputs.stated_encoder, inputs.heads),
            heads=predictions.heads,
            diagnoses=analysis.diagnoses,
            corrections=tried.corrections,
            fitted_cohort=fitted_cohort(study, names) if tried.fits else None,
            applied_corrections=analysis.applied,
            **vars(analysis.account),
            since_last_version=since_last_version(
                self.history.register, analysis.account.model, study.reference, analysis.figures.cases
            ),
            seal=self.key.record,
            selftests=cited_selftests(self.history.register, provenance, fingerprint),
            provenance=provenance,
            figures=analysis.figures,
            tissue_views=records.tissue_views(features, analysis.figures.cases, names),
        )

    def draft(
        self, results: Results, every: Features, analysis: Analysis, problems: tuple[Problem, ...], pictures: Pictures
    ) -> Draft:
        features = every.without(self.inputs.study.set_aside)
        timed = results.provenance.model_copy(update={"timings_s": dict(self.logbook.timings_s)})
        results = results.model_copy(update={"case_pictures": shared_pictures(results, pictures), "provenance": timed})
        return Draft(
            self.names.withheld(results), analysis, list(dict.fromkeys([*problems, *features.problems])), pictures
        )

    def issue(self, drafts: Sequence[Draft]) -> list[Report]:
        """Write everything else first, so that no report is finished unless the command succeeds."""
        settings, reviews, unsealed = self.inputs.settings, [], []
        refuse_changed_inputs()
        for results, analysis, problems, pictures in drafts:
            private = settings.private / results.report_id
            self._keep_private(results.report_id, problems)
            reviews.append(write_review(private, results, self.inputs.study, self.names, pictures))
            unsealed.append(self._rendered(results, (analysis.tried or Corrected()).files(results.report_id)))
        folders = issue(settings.out, self.key, *unsealed)
        return list(map(Report, folders, (draft.results for draft in drafts), reviews))

    def _keep_private(self, report_id: str, problems: list[Problem]) -> None:
        folder = self.inputs.settings.private / report_id
        self.names.write_table(folder / "pseudonyms.csv")
        listed = json.dumps([asdict(problem) for problem in problems], indent=1).encode()
        for name, content in {"cert.pem": self.key.certificate_pem, "problems.json": listed}.items():
            with written_whole(folder / name) as scratch:
                scratch.write_bytes(content)

    def _rendered(self, results: Results, other_files: dict[str, bytes]) -> Unsealed:
        settings = self.inputs.settings
        embedded = {"results.json": results.to_json(), "profile.yaml": profile_yaml(results.profile).encode()}
        rendered = render(results, attachments=embedded, paper=settings.paper)
        files = {"report.pdf": rendered.pdf, "report.html": rendered.html, "cases.csv": rendered.cases_csv}
        return Unsealed(REPORT, results, files | embedded | other_files, rendered.signature_boxes)
