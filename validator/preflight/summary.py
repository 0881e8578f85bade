"""What a study holds, in counts."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from validator.errors import ScanError
from validator.features import Bag
from validator.slides import Survey
from validator.study import LEFT_OUT, Scan, Study


@dataclass(frozen=True)
class ScannerSummary:
    role: str
    usable: int
    missing: int
    refused: int
    declared_exclusions: int
    tiles: int | None
    mpp: tuple[float, float] | None  # the finest and the coarsest


@dataclass(frozen=True)
class StudySummary:
    input: str
    cases: int
    patients: int
    on_every_scanner: int
    scanners: dict[str, ScannerSummary]
    labels: dict[str, dict[str, int]]  # by task: slides per class, then those that are left out or unlabelled
    training_labels: dict[str, dict[str, int]]
    obstacles: tuple[str, ...]  # why the run cannot pass, whatever it measures

    @property
    def pass_possible(self) -> bool:
        return not self.obstacles


def summarise(
    study: Study,
    usable: Mapping[str, set[str]],
    surveys: Mapping[Scan, Survey],
    bags: Mapping[Scan, Bag | ScanError],
    obstacles: list[str],
) -> StudySummary:
    tiles: Counter[str | None] = Counter()
    for scan, outcome in (*surveys.items(), *bags.items()):
        tiles[scan.scanner] += 0 if isinstance(outcome, ScanError) else outcome.n_tiles
    losses = Counter((loss.scanner, loss.declared) for loss in study.exclusions)
    scanners = {}
    for name in study.scanners:
        mpps = [mpp for scan, survey in surveys.items() if scan.scanner == name for mpp in survey.description.mpp]
        scanners[name] = ScannerSummary(
            role="reference" if name == study.reference else "repeat" if name in study.repeats else "candidate",
            usable=len(usable[name]),
            missing=losses[name, False],
            refused=len(study.slide_ids) - len(usable[name]) - losses[name, False] - losses[name, True],
            declared_exclusions=losses[name, True],
            tiles=None if study.kind == "scores" else tiles[name],
            mpp=(min(mpps), max(mpps)) if mpps else None,
        )
    training = study.training
    return StudySummary(
        input=f"{study.kind} and scores" if study.scores_beside else study.kind,
        cases=len(study.slide_ids),
        patients=len(set(study.patients.values())),
        on_every_scanner=len(set.intersection(*usable.values())),
        scanners=scanners,
        labels=_label_counts(study, study.labels, study.slide_ids),
        training_labels=_label_counts(study, training.labels, training.patients) if training else {},
        obstacles=tuple(obstacles),
    )


def _label_counts(
    study: Study, labels: Mapping[str, Mapping[str, int]], slide_ids: Collection[str]
) -> dict[str, dict[str, int]]:
    counts = {}
    for name, task in study.tasks.items():
        found = Counter(labels[name].values())
        counts[name] = {title: found[at] for at, title in enumerate(task.classes)}
        if task.left_out:
            counts[name]["left out"] = found[LEFT_OUT]
        counts[name]["unlabelled"] = len(slide_ids) - found.total()
    return counts
