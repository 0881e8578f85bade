"""From checked files to one set of bags per encoder."""

from dataclasses import dataclass, field

from validator.encoders import EncoderChoice
from validator.errors import ScanError
from validator.features import Bag
from validator.pipeline.inputs import Plan
from validator.preflight import Checked
from validator.provenance import Logbook
from validator.results.site import EncoderRecord, Exclusion
from validator.runtime.progress import Progress
from validator.slides import Survey
from validator.study import Scan


@dataclass(frozen=True)
class Features:
    """One encoder's view of a study. Imported features have no encoder, and a table of scores has no bags either."""

    bags: dict[Scan, Bag]
    failures: dict[Scan, ScanError]
    digests: dict[Scan, str]  # of the slide, or of the imported features
    surveys: dict[Scan, Survey] = field(default_factory=dict)  # of the scans that have a bag
    encoder: EncoderChoice | None = None
    record: EncoderRecord | None = None
    floor: float | None = None

    @property
    def site(self) -> dict[tuple[str, str], Scan]:
        """The analysed scans outside the training cohort, by scanner and slide id."""
        return {(scan.scanner, scan.slide_id): scan for scan in self.bags if scan.scanner is not None}

    @property
    def refusals(self) -> tuple[Exclusion, ...]:
        """The failures as the results record them, with slide ids for cases."""
        return tuple(
            Exclusion(case=scan.slide_id, scanner=scan.scanner, reason=error.cause)
            for scan, error in self.failures.items()
        )


def embed(plan: Plan, checked: Checked, logbook: Logbook, progress: Progress) -> list[Features]:
    bags = {scan: bag for scan, bag in checked.bags.items() if isinstance(bag, Bag)}
    failures = {scan: error for scan, error in checked.bags.items() if isinstance(error, ScanError)}
    imported = Features(
        bags, failures, {scan: bag.sha256 for scan, bag in bags.items()}, floor=plan.study.carried.numerical_floor
    )
    return _extract(plan, checked.surveys, imported, logbook, progress) if plan.encoders else [imported]


def _extract(
    plan: Plan, surveyed: dict[Scan, Survey | ScanError], imported: Features, logbook: Logbook, progress: Progress
) -> list[Features]:
    """`imported` holds the training cohort, where that came as features."""
    from validator.extraction import Extracted, extract

    settings = plan.settings
    surveys = {scan: survey for scan, survey in surveyed.items() if isinstance(survey, Survey)}
    extraction = extract(
        surveys,
        plan.encoders,
        plan.profile.tiling,
        settings.cache,
        device=settings.device,
        workers=settings.workers,
        scheduler=settings.scheduler,
        progress=progress,
    )
    outcomes = surveyed | extraction.outcomes
    done = {scan: outcome for scan, outcome in outcomes.items() if isinstance(outcome, Extracted)}
    failures = {scan: outcome for scan, outcome in outcomes.items() if isinstance(outcome, ScanError)}
    for scan, error in failures.items():
        if scan in surveys:
            progress.note(f"excluded: {error.source}: {error.cause}")
    reused = sum(outcome.reused for outcome in done.values())
    logbook.device = extraction.device
    logbook.work |= {"slides_extracted": len(done) - reused, "slides_reused": reused}
    return [
        Features(
            bags={scan: outcome.bags[encoder.slug] for scan, outcome in done.items()} | imported.bags,
            failures=failures | imported.failures,
            digests={scan: outcome.sha256 for scan, outcome in done.items()} | imported.digests,
            surveys={scan: surveys[scan] for scan in done},
            encoder=encoder,
            record=extraction.encoders.get(encoder.slug),
            floor=extraction.floors.get(encoder.slug),
        )
        for encoder in plan.encoders
    ]
