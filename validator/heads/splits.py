"""Stratified splits by patient. They depend on the seed, the ids and the labels alone, so all encoders share them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from validator.runtime.files import sha256_json

NO_CLASS = -1


@dataclass(frozen=True)
class Split:
    """Patients. `scored` is the held-out fold under cross-validation, and empty otherwise."""

    training: frozenset[str]
    validation: frozenset[str]
    scored: frozenset[str] = frozenset()


def patient_strata(patients: Mapping[str, str], labels: Mapping[str, int]) -> dict[str, int]:
    """Give each patient the commonest class among their slides (the higher on a tie), or NO_CLASS."""
    counts: dict[str, Counter[int]] = {patient: Counter() for patient in patients.values()}
    for slide_id, patient in patients.items():
        if labels.get(slide_id, NO_CLASS) >= 0:
            counts[patient][labels[slide_id]] += 1
    return {
        patient: max(((count, label) for label, count in seen.items()), default=(0, NO_CLASS))[1]
        for patient, seen in counts.items()
    }


def _shuffled_strata(strata: Mapping[str, int], *salt: object) -> dict[int, list[str]]:
    groups = defaultdict(list)
    for patient in sorted(strata, key=lambda patient: sha256_json([*salt, patient])):
        groups[strata[patient]].append(patient)
    return dict(sorted(groups.items()))


def holdout_split(strata: Mapping[str, int], share: float, *salt: object) -> Split:
    """Set `share` of each class aside for early stopping: at least one patient, and never a class's only one."""
    training: set[str] = set()
    validation: set[str] = set()
    for label, group in _shuffled_strata(strata, "holdout", *salt).items():
        if label != NO_CLASS:
            held = min(max(round(share * len(group)), 1), len(group) - 1)
            validation.update(group[:held])
            training.update(group[held:])
    return Split(frozenset(training), frozenset(validation))


def fold_splits(strata: Mapping[str, int], folds: int, share: float, *salt: object) -> list[Split]:
    """Score every patient once, unlabelled ones too. Early stopping uses a part of the other folds."""
    dealt = [patient for group in _shuffled_strata(strata, "folds", *salt).values() for patient in group]
    splits = []
    for fold in range(min(folds, len(dealt))):
        scored = frozenset(dealt[fold::folds])
        rest = {patient: label for patient, label in strata.items() if patient not in scored}
        inner = holdout_split(rest, share, *salt, fold)
        splits.append(Split(inner.training, inner.validation, scored))
    return splits
