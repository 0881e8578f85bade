"""What comes out of extraction. Every reader process imports this, so the heavier parts are imported on use."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from validator.errors import InputError, Problem, ScanError

if TYPE_CHECKING:
    from validator.encoders import EncoderChoice
    from validator.features import Bag
    from validator.results.site import EncoderRecord, Exclusion
    from validator.slides import Survey
    from validator.study import Scan


@dataclass(frozen=True)
class Extracted:
    """`bags` are by encoder slug; `sha256` is of the slide's content; `blurred_share` is of all its tissue tiles."""

    bags: dict[str, Bag]
    sha256: str
    blurred_share: float
    reused: bool


@dataclass(frozen=True)
class Extraction:
    """`encoders` and `floors` (cosine distances) are by slug."""

    outcomes: dict[Scan, Extracted | ScanError]
    encoders: dict[str, EncoderRecord]
    floors: dict[str, float]
    device: str

    @property
    def work(self) -> dict[str, int]:
        reused = [outcome.reused for outcome in self.outcomes.values() if isinstance(outcome, Extracted)]
        return {"slides_extracted": reused.count(False), "slides_reused": reused.count(True)}

    def features(
        self, encoder: EncoderChoice, surveys: Mapping[Scan, Survey | ScanError], imported: Features
    ) -> Features:
        """`surveys` include the refused slides; `imported` is a training cohort that came as features."""
        outcomes = {**surveys, **self.outcomes}
        done = {scan: outcome for scan, outcome in outcomes.items() if isinstance(outcome, Extracted)}
        record = self.encoders.get(encoder.slug)
        return Features(
            bags={scan: outcome.bags[encoder.slug] for scan, outcome in done.items()} | imported.bags,
            failures={scan: error for scan, error in outcomes.items() if isinstance(error, ScanError)}
            | imported.failures,
            digests={scan: outcome.sha256 for scan, outcome in done.items()} | imported.digests,
            surveys={scan: one for scan, one in surveys.items() if scan in done and not isinstance(one, ScanError)},
            encoder=replace(encoder, precision=record.precision) if record else encoder,
            record=record,
            floor=self.floors.get(encoder.slug),
        )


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

    @classmethod
    def imported(cls, files: Mapping[Scan, Bag | ScanError], floor: float | None) -> Features:
        bags = {scan: bag for scan, bag in files.items() if not isinstance(bag, ScanError)}
        failures = {scan: error for scan, error in files.items() if isinstance(error, ScanError)}
        return cls(bags, failures, {scan: bag.sha256 for scan, bag in bags.items()}, floor=floor)

    def without(self, scans: Collection[Scan]) -> Features:
        dropped = set(scans)
        return replace(
            self,
            bags={scan: one for scan, one in self.bags.items() if scan not in dropped},
            failures={scan: one for scan, one in self.failures.items() if scan not in dropped},
            digests={scan: one for scan, one in self.digests.items() if scan not in dropped},
            surveys={scan: one for scan, one in self.surveys.items() if scan not in dropped},
        )

    @property
    def site(self) -> dict[tuple[str, str], Scan]:
        """The analysed scans outside the training cohort, by scanner and slide id."""
        return {(scan.scanner, scan.slide_id): scan for scan in self.bags if scan.scanner is not None}

    @property
    def refusals(self) -> tuple[Exclusion, ...]:
        """The failures as the results record them, with slide ids for cases."""
        from validator.results.site import Exclusion

        return tuple(
            Exclusion(case=scan.slide_id, scanner=scan.scanner, reason=error.cause)
            for scan, error in self.failures.items()
        )

    @property
    def problems(self) -> tuple[Problem, ...]:
        """The failures as the operator is told them."""
        return tuple(Problem.from_error(error, scan.scanner) for scan, error in self.failures.items())

    @property
    def precision(self) -> str | None:
        """The encoder's, where the files state it."""
        return next(filter(None, (bag.precision for bag in self.bags.values())), None)

    def refuse_if_empty(self, root: Path) -> None:
        if self.site:
            return
        if first := next(iter(self.failures.values()), None):
            raise InputError(
                first.source, f"No scan of the study can be used. This is the first: {first.cause}", first.fix
            )
        raise InputError(root, "Every case is excluded.", 'Check "exclusions" in study.yaml.')
